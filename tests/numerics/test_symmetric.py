"""A matrix times its own transpose."""

import numpy as np
import pytest

import gemmkit
from support.cases import EAGER, Case
from support.compare import assert_same_bits

ROUTES = ["direct", "skinny", "deep_k", "blocked"]


def own_transpose(kind, size, k, layout="rows", stack=(), **options):
    case = Case(kind, (size, k, size), (layout, "rows", "rows"), stacks=(stack, stack), **options)
    case.b = case.a.swapaxes(-1, -2)
    return case


@pytest.mark.parametrize("layout", ["rows", "cols", "spread"])
@pytest.mark.parametrize("kind", ["f32", "f64", "f16", "bf16", "c64", "c128", "int32", "u8_u8"])
def test_result_is_exactly_symmetric(kind, layout):
    for size, k in ((2, 9), (5, 3000), (17, 100), (67, 70), (130, 3)):
        c = own_transpose(kind, size, k, layout).run()
        assert_same_bits(c, c.T, f"{size} x {k}")


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("kind", ["f32", "f64", "c64", "int32"])
def test_half_the_work_gives_the_whole_result(kind, route):
    for size, threads, layout in ((64, 1, "rows"), (81, 3, "cols"), (133, 7, "rows")):
        forced = {"route": route, "form": "chain", "transposed": 0, "kc": 40, "mc": 30, "nc": 1}
        case = own_transpose(kind, size, 67, layout, forced=forced, knobs=EAGER)
        assert case.check(threads=threads).symmetric


def test_random_schedules_of_a_symmetric_product():
    rng = np.random.default_rng(0)
    for turn in range(40):
        forced = {"route": ROUTES[turn % 4], "form": "chain", "transposed": 0}
        limits = {"kc": 90, "depth_step": 90, "mc": 150, "nc": 150, "pack_lhs": 2}
        forced |= {name: rng.integers(most) for name, most in limits.items() if rng.random() < 0.6}
        stack = (3,) if turn % 5 == 0 else ()
        size = int(rng.integers(64, 150))
        case = own_transpose("f32", size, 65, "cols", stack, forced=forced, knobs=EAGER, alpha=0.3)
        assert case.check(threads=int(rng.integers(1, 9))).symmetric


def test_strict_mode_halves_the_work_too():
    assert own_transpose("f32", 64, 260).check(strict=True).symmetric


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("f32", {"beta": 0.5}),
        ("c64", {"conj_b": True}),
        ("f32", {"bias": np.ones(70, "f").cumsum()}),
    ],
)
def test_what_is_not_symmetric_is_not_mirrored(kind, options):
    assert not own_transpose(kind, 70, 70, **options).check().symmetric


def test_another_view_of_the_same_memory_is_not_mirrored():
    case = own_transpose("f32", 70, 70)
    case.b = case.a
    assert not case.check().symmetric


def test_a_times_its_conjugate_transpose_is_exactly_hermitian():
    a = Case("c64", (37, 600, 1)).a
    c = gemmkit.gemm(a, a.T, conj_b=True)
    assert np.array_equal(c, c.conj().T)


def test_a_stack_in_which_only_some_products_are_symmetric():
    a = Case("f32", (64, 64, 1), stacks=((2, 2), ())).a
    mirrored = a.swapaxes(-1, -2)
    for b in (mirrored[:1], mirrored[:, :1], mirrored[0, 0], mirrored.swapaxes(0, 1)):
        assert_same_bits(gemmkit.gemm(a, b, strict=True), gemmkit.gemm(a, b.copy(), strict=True))


def test_a_kept_plan_never_mirrors_the_product_of_two_matrices():
    a, other = (Case("f32", (70, 70, 1), seed=seed).a for seed in (0, 1))
    halving, whole = gemmkit.plan(a, a.T, strict=True), gemmkit.plan(a, other.T, strict=True)
    assert (halving.symmetric, whole.symmetric) == (True, False)
    assert_same_bits(halving(other, other.T), whole(other, other.T.copy("F")))
    with pytest.raises(ValueError, match="transpose of a"):
        halving(a, other.T)
