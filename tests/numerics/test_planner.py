"""What the planner chooses by itself, what the knobs change, and how much memory it takes."""

import numpy as np
import pytest

import gemmkit
from gemmkit import _native
from gemmkit._plan import forcing
from gemmkit._settings import KNOBS
from support.cases import EAGER, KERNEL_KINDS, KINDS, Case
from support.compare import assert_same_bits
from support.memory import mapped_bytes
from support.paths import cases
from support.systems import needs_no_matrix_unit

TYPICAL_SHAPES = {
    "scale": (3, 0, 5),
    "direct": (20, 20, 20),
    "small_k": (700, 6, 700),
    "skinny": (12, 600, 900),
    "gemv": (1, 400, 1600),
    "deep_k": (4, 100_000, 4),
    "blocked": (230, 300, 270),
}


def unbacked(shape, dtype, order="C"):
    """An array to plan with. Its memory is never touched."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = mapped_bytes(size + 1)
    return np.ndarray(shape, dtype, memory, order=order)


def plan_for(shape, kind="f32", orders="CC", **options):
    (m, k, n), types = shape, KINDS[kind]
    a, b = unbacked((m, k), types.a, orders[0]), unbacked((k, n), types.b, orders[1])
    return gemmkit.plan(a, b, **options)


@pytest.mark.parametrize("route", _native.ROUTES)
@needs_no_matrix_unit
def test_each_route_is_chosen_for_its_shapes_and_ignores_the_thread_count(route):
    case = Case("f32", TYPICAL_SHAPES[route])
    alone = case.run(threads=1)
    for threads in (2, 3, 7, 16):
        plan = case.plan(threads=threads)
        assert plan.route == route
        assert (plan.workers > 1) == (route not in ("scale", "direct"))
        assert_same_bits(case.run(threads=threads), alone, repr(plan))
    case.check()


@pytest.mark.parametrize("shape", [(90, 4000, 90), (1, 700, 900), (2, 2100, 601)])
def test_deep_product_of_middling_size_ignores_the_thread_count(shape):
    case = Case("f32", shape)
    alone = case.run(threads=1)
    for threads in (2, 3, 7):
        assert_same_bits(case.run(threads=threads), alone)
    case.check()


@pytest.mark.parametrize("kind", ["f32", "f16", "c64", "requant_i8", "int32"])
def test_workers_share_out_the_depth_of_any_route_with_the_same_bits(kind):
    case = Case(kind, (101, 9000, 103), ("cols", "rows", "rows"), knobs=EAGER).use_every_option()
    for strict in (False, True):
        alone = case.run(threads=1, strict=strict)
        for threads in (2, 5, 64):
            assert_same_bits(case.run(threads=threads, strict=strict), alone)


@pytest.mark.parametrize(("side", "route"), [(100, "deep_k"), (130, "blocked")])
@needs_no_matrix_unit
def test_many_workers_do_not_each_read_all_of_a_deep_product(side, route):
    plan = plan_for((side, 500_000, side), orders="FC", threads=64)
    assert plan.route == route and plan.workers > 2 and plan.mc * plan.nc >= side * 48


@pytest.mark.parametrize("kind", ["f32", "f64", "bf16", "c64", "i8_i8"])
def test_arithmetic_does_not_depend_on_the_thread_count(kind):
    rng = np.random.default_rng(0)
    for shape in (2 ** rng.uniform(0, 13, (40, 3))).astype(int):
        orders = rng.choice(["C", "F"], 2)
        plans = [plan_for(shape, kind, orders, threads=threads) for threads in (1, 2, 64, 1024)]
        assert len({(plan.family, plan.form, plan.kc) for plan in plans}) == 1, plans


def plans_of_many_shapes():
    shapes = [
        *TYPICAL_SHAPES.values(),
        (3000, 3000, 3000),
        (5000, 5000, 5000),
        (3, 3000, 3000),
        (3, 9000, 9000),
        (100, 100, 100),
        (80,) * 3,
    ]
    plans = [
        plan_for(shape, "f32", orders, threads=4) for shape in shapes for orders in ("CC", "FC")
    ]
    packed = gemmkit.pack_rhs(np.zeros((1000, 1000), np.float32))
    return [*plans, gemmkit.plan(unbacked((3000, 1000), "f"), packed, threads=4)]


@pytest.mark.parametrize("name", KNOBS)
@needs_no_matrix_unit
def test_every_knob_changes_a_plan(name):
    knob, usual = KNOBS[name], plans_of_many_shapes()
    changed = []
    for value in (knob.lowest, knob.lowest + 1, knob.highest):
        with gemmkit.tuning.override(**{name: value}):
            changed += [
                (x, y) for x, y in zip(usual, plans_of_many_shapes(), strict=True) if x != y
            ]
    assert changed
    if not knob.changes_bits:
        for x, y in changed:
            assert (x.family, x.form, x.kc) == (y.family, y.form, y.kc)


@pytest.mark.parametrize("kind", [kind for kind in KERNEL_KINDS if kind[0] not in "qr"])
@pytest.mark.parametrize("strict", [False, True])
def test_scratch_does_not_grow_with_the_large_operand(kind, strict):
    """Each x stands for a dimension that grows; past the caches, scratch has a fixed ceiling."""
    most = 24 << 20
    patterns = [
        "x x x",
        "x 8 x",
        "1 x x",
        "x x 1",
        "12 x x",
        "x x 12",
        "x 600 x",
        "4 y 4",
        "90 y 90",
    ]
    patterns += ["y 4 4", "4 4 y", "1 y 1", "y 1 1", "y 600 3", "3 600 y"]
    for pattern in patterns:
        for orders in ("CC", "CF", "FC", "FF"):
            sizes = {"x": 200_000, "y": 100_000_000}
            shape = [sizes.get(word) or int(word) for word in pattern.split()]
            plan = plan_for(shape, kind, orders, threads=1, strict=strict)
            assert plan.scratch_bytes <= most, plan


def test_plan_of_a_product_with_more_than_2_to_the_31_elements():
    one = np.ones((), "bfloat16")
    plan = gemmkit.plan(
        np.broadcast_to(one, (50_000, 8)), np.broadcast_to(one, (8, 50_000)), threads=2
    )
    assert (plan.m, plan.n) == (50_000, 50_000)
    assert 0 < plan.mc <= 50_000
    assert 0 <= plan.scratch_bytes < 16 << 20


@pytest.mark.parametrize("kind", ["f32", "f16", "requant_i8", "q4"])
def test_a_repeated_call_allocates_nothing_and_takes_the_planned_scratch(kind):
    for case in cases(kind):
        case.run(threads=3)
        before = _native.allocation_count()
        case.run(threads=3)
        assert _native.allocation_count() == before, case.description
        workspace, planned = gemmkit.Workspace(), case.plan(threads=3).scratch_bytes
        case.run(threads=3, workspace=workspace)
        huge_page = (2 << 20) * (planned >= 256 << 10)
        assert planned <= workspace.nbytes <= max(2 * planned + (1 << 16), huge_page)
        assert (_native.allocation_count() > before) == (planned > 0)


@pytest.mark.parametrize("route", _native.ROUTES[1:])
@pytest.mark.parametrize("far", ["a", "a.T", "b", "b.T", "c", "c.T"])
def test_offsets_beyond_2_to_the_31_elements(route, far):
    step = 4 * (2**30 + 16)
    memory = mapped_bytes(2 * step + 12)
    operands = dict(zip("abc", np.arange(27, dtype=np.float32).reshape(3, 3, 3), strict=True))
    expected = operands["a"] @ operands["b"] + operands["c"]
    spread = np.ndarray((3, 3), np.float32, memory, 0, (4, step) if "T" in far else (step, 4))
    spread[...] = operands[far[0]]
    operands[far[0]] = spread
    with forcing(route=route):
        assert_same_bits(gemmkit.gemm(*operands.values(), beta=1), expected)


def test_each_product_of_a_batch_has_the_bits_of_its_own_call():
    shapes = [*TYPICAL_SHAPES.values()][:5] + [
        (1 + i % 9, 1 + 7 * i, 1 + i % 23) for i in range(60)
    ]
    kinds = ["f32", "f64", "f16", "c64"]
    batch = [
        Case(kinds[i % 4], shape, alpha=i % 3 - 0.5, beta=i % 2) for i, shape in enumerate(shapes)
    ]
    expected = [case.run(threads=1) for case in batch]
    for threads in (1, 2, 7):
        results = gemmkit.gemm_batched(
            [case.a for case in batch],
            [case.b for case in batch],
            [case.old_c.copy() for case in batch],
            alpha=[case.options["alpha"] for case in batch],
            beta=[case.options["beta"] for case in batch],
            threads=threads,
        )
        for case, result, wanted in zip(batch, results, expected, strict=True):
            assert_same_bits(result, wanted, case.description)


@needs_no_matrix_unit
def test_workers_beyond_the_cpus_are_only_for_long_products():
    cpus = _native.usable_cpus()
    assert plan_for((128, 128, 128), "f32", "CC", threads=1024).workers <= cpus
    assert plan_for((9000, 9000, 9000), "f32", "CC", threads=1024).workers == 1024
