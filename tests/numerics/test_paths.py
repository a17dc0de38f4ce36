"""Every type on every path through the engine: the definition, and the promises about bits."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gemmkit
from gemmkit._plan import forcing
from support.cases import FLOATING, KERNEL_KINDS, KINDS, Case
from support.compare import assert_same_bits, assert_within_bound
from support.memory import between_guard_pages
from support.paths import cases
from support.systems import SMALL_STACK

WORKERS = (2, 3, 7, 16)


@pytest.mark.parametrize("kind", KINDS)
def test_plain_product_follows_the_definition(kind):
    for case in cases(kind):
        case.check(threads=1)


@pytest.mark.parametrize("kind", [name for name in KINDS if KINDS[name].function != "matmul"])
def test_scalars_and_epilogue_follow_the_definition(kind):
    for index, case in enumerate(cases(kind, edge="start")):
        case.use_every_option(("col", "row")[index % 2]).check(threads=3)


@pytest.mark.parametrize("kind", FLOATING)
def test_error_is_within_the_documented_bound(kind):
    alpha, beta = (0.7 - 0.2j, 0.4 + 1.3j) if KINDS[kind].is_complex else (0.7, -1.3)
    for case in cases(kind, alpha=alpha, beta=beta):
        plan = case.plan()
        roundings = min(plan.k, plan.kc) + 2 * -(-plan.k // max(plan.kc, 1)) + 4
        assert_within_bound(case.run(), case.a, case.weights, case.old_c, roundings, alpha, beta)


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("kind", KERNEL_KINDS)
def test_bits_do_not_depend_on_the_workers(kind, fused):
    for case in cases(kind):
        if fused:
            case.use_every_option()
        alone = case.run(threads=1)
        for threads in WORKERS:
            plan = case.plan(threads=threads)
            assert plan.workers > 1 or plan.route == "scale", plan
            assert_same_bits(case.run(threads=threads), alone, f"{case.description} {plan}")


@pytest.mark.parametrize("kind", ["f32", "f64", "c64"])
def test_bits_do_not_depend_on_addresses(kind):
    for at_end, at_start in zip(cases(kind, edge="end"), cases(kind, edge="start"), strict=True):
        assert_same_bits(at_end.run(), at_start.run(), at_end.description)


@pytest.mark.parametrize("kind", KERNEL_KINDS)
def test_a_stack_of_64_kib_is_enough(kind):
    packed = "" if KINDS[kind].function == "matmul" else "a"
    every = [*cases(kind), *(case.use_every_option() for case in cases(kind, packed=packed))]
    expected = [case.run(threads=1) for case in every]
    before = threading.stack_size(SMALL_STACK)
    try:
        with ThreadPoolExecutor(1) as executor:
            results = list(executor.map(lambda case: case.run(threads=2), every))
    finally:
        threading.stack_size(before)
    for case, result, wanted in zip(every, results, expected, strict=True):
        assert_same_bits(result, wanted, case.description)


@pytest.mark.parametrize("kind", ["f32", "f64"])
def test_every_tile_follows_the_definition(kind):
    """Each height, with rows that end within a vector, at its end and just after it."""
    forced = {"route": "direct", "form": "chain", "transposed": 0}
    for m in range(1, 18):
        for turn, n in enumerate((1, 3, 4, 5, 8, 9, 16, 17, 31, 33, 48, 49, 64), m):
            # Every remainder of the unrolled loop meets every way of storing.
            alpha, beta = [(1, 0), (0.3, 0), (0.3, -1.1)][turn % 3]
            Case(kind, (m, 3 + turn % 7, n), forced=forced, alpha=alpha, beta=beta).check()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("cols", [2, 3, 4])
def test_dots_on_a_narrow_b_have_the_bits_of_those_on_its_packed_columns(dtype, cols):
    rng = np.random.default_rng(cols)
    for m, k in ((1, 2), (1, 37), (2, 64), (1, 3001), (2, 70_001)):
        a = rng.standard_normal((m, k)).astype(dtype)
        size = k * cols * a.itemsize
        b = between_guard_pages(size)[-size:].view(dtype).reshape(k, cols)
        b[...] = rng.standard_normal(b.shape)
        results = []
        for packs in (0, 1):
            with forcing(form="dot", transposed=0, pack_rhs=packs):
                results.append(gemmkit.gemm(a, b, threads=2))
        assert_same_bits(*results)
        np.testing.assert_allclose(results[0], a.astype(float) @ b, atol=k * np.finfo(dtype).eps)


@pytest.mark.parametrize("kind", ["f32", "f64", "f16", "bf16"])
def test_every_stream_kernel_follows_the_definition(kind):
    """Each number of rows, over a B whose rows start anywhere in a vector or all at one place."""
    most = 18 if gemmkit.info()["isa"] in ("avx2", "avxvnni") else 2
    forced = {"route": "skinny", "form": "chain", "transposed": 0, "streams_rhs": 1}
    for m in range(1, most + 1):
        for k, n in ((7, 5), (19, 61), (275, 96)):
            Case(kind, (m, k, n), forced=forced, alpha=0.3, beta=m % 2 * -1.1).check(threads=2)


@pytest.mark.parametrize("kind", ["f32", "f64", "c64", "int32"])
@pytest.mark.parametrize("prefetches", [0, 1])  # With a prefetch of A, a run is not plain.
def test_rows_of_c_may_end_at_any_lane(kind, prefetches):
    forced = {"route": "small_k", "form": "chain", "transposed": 0, "prefetch_lhs": prefetches}
    for n in range(1, 35):
        Case(kind, (29, 3, n), forced=forced | {"prefetch_c": n % 2}).check()


def test_workers_hold_one_packed_b_between_them():
    case = next(cases("f32", only=["blocked_shared_rhs"]))
    assert case.plan(threads=2).scratch_bytes == case.plan(threads=3).scratch_bytes >= case.b.nbytes


def test_the_paths_reach_what_they_are_named_for():
    def plan_of(name):
        return next(cases("f32", only=[name])).plan(threads=3)

    assert plan_of("direct").scratch_bytes == 0
    assert plan_of("stack_of_squares").fixed_size
    assert plan_of("stack_broadcast").stack == 6
    assert (plan_of("stack_folded").stack, plan_of("stack_folded").m) == (1, 18)
    assert plan_of("skinny").depth_step < plan_of("skinny").kc
    assert plan_of("blocked_packed_lhs").shared_lhs
    assert plan_of("direct_transposing").transposes_rhs
    assert next(cases("f16", only=["gemv_transposing"], strict=True)).plan().transposes_rhs
    assert plan_of("stack_prefetched").prefetch_lhs
    assert plan_of("gemv_stream").streams_rhs
    assert next(cases("u8_i8", only=["gemv_stream"])).plan().streams_rhs
    blocked = plan_of("blocked_packed_rhs")
    assert blocked.pack_rhs
    assert (blocked.mc < blocked.m, blocked.nc < blocked.n, blocked.kc < blocked.k) == (True,) * 3
