"""Integer products are exact on every kernel, and requantisation rounds as documented."""

import itertools

import numpy as np
import pytest

import gemmkit
from support.cases import KINDS, Case, random_values
from support.compare import assert_same_bits
from support.definition import ROUNDINGS, float_mode
from support.paths import cases

PAIRINGS = [name for name, kind in KINDS.items() if kind.function == "gemm_i8"]
INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]


def extremes(dtype):
    return np.iinfo(dtype).min, np.iinfo(dtype).max


@pytest.mark.parametrize("packed", ["", "a", "b"])
@pytest.mark.parametrize("kind", PAIRINGS)
def test_long_runs_of_extremes_do_not_saturate(kind, packed):
    for x, y in itertools.product(extremes(KINDS[kind].a), extremes(KINDS[kind].b)):
        for case in cases(kind, only=["direct", "gemv", "deep_k", "blocked"], packed=packed):
            case.a[...], case.b[...] = x, y
            vars(case).pop("operands")
            assert (case.run() == x * y * case.a.shape[1]).all(), f"{x} {y} {case.description}"


def test_int32_sums_wrap():
    k = 70_000
    a, b = np.full((2, k), 255, np.uint8), np.full((k, 3), 255, np.uint8)
    assert (gemmkit.gemm_i8(a, b) == 255 * 255 * k - 2**32).all()


def test_extreme_alpha_and_beta_wrap():
    for case in cases("u8_i8", only=["direct", "deep_k"]):
        for alpha, beta in itertools.product((0, 1, -1, *extremes(np.int32)), repeat=2):
            case.options.update(alpha=alpha, beta=beta)
            case.check(threads=2)


@pytest.mark.parametrize("packed", ["", "a", "b", "ab"])
@pytest.mark.parametrize("a_type", ["int8", "uint8"])
@pytest.mark.parametrize("b_type", ["int8", "uint8"])
def test_extreme_zero_points(a_type, b_type, packed):
    rng = np.random.default_rng(0)
    a, b = random_values(rng, (9, 45), a_type), random_values(rng, (45, 70), b_type)
    lhs = gemmkit.pack_lhs(a) if "a" in packed else a
    rhs = gemmkit.pack_rhs(b) if "b" in packed else b
    for za, zb in itertools.product((*extremes(a_type), 1, 127), (*extremes(b_type), 1, 127)):
        c = gemmkit.gemm_i8_requant(
            lhs, rhs, scale=1, a_zero_point=za, b_zero_point=zb, dtype=np.float32
        )
        assert_same_bits(c, ((a.astype(int) - za) @ (b.astype(int) - zb)).astype(np.float32))


def requantize(sums, **options):
    """The bias carries the sums, so that they can be any int32."""
    a, b = np.zeros((1, 1), np.int8), np.zeros((1, len(sums)), np.int8)
    return gemmkit.gemm_i8_requant(a, b, bias=np.array(sums, np.int32), **options)[0].tolist()


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_ties_go_to_even_before_the_zero_point_is_added(rounding):
    with float_mode(rounding):
        plain = requantize([-5, -3, -1, 1, 3, 5], scale=0.5)
        moved = requantize([-5, -3, -1, 1, 3, 5], scale=0.5, zero_point=1)
    assert plain == [-2, -2, 0, 0, 2, 2]
    assert moved == [-1, -1, 1, 1, 3, 3]


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_requantized_results_clamp(dtype):
    low, high = extremes(dtype)
    sums = [-(2**31), -256, 0, 256, 2**31 - 1]
    for zero_point, scale in itertools.product((low, 3, high), (1, 1e38)):
        options = {"zero_point": zero_point, "dtype": dtype}
        assert requantize(sums, scale=scale, **options) == [low, low, zero_point, high, high]
        assert requantize(sums, scale=-scale, **options) == [high, high, zero_point, low, low]


def test_the_sum_is_rounded_to_float32_before_it_is_scaled():
    assert requantize([2**24 + 1], scale=3, dtype=np.float32) == [3 * 2**24]


@pytest.mark.parametrize("a_type", ["bool", *INTEGERS])
def test_matmul_of_integers_wraps_as_numpy_does(a_type):
    rng = np.random.default_rng(1)

    def values(shape, dtype):
        return rng.random(shape) < 0.1 if dtype == "bool" else random_values(rng, shape, dtype)

    for b_type, (m, k, n) in itertools.product(["bool", *INTEGERS], [(9, 70, 35), (1, 600, 2)]):
        a, b = values((m, k), a_type), values((k, n), b_type)
        if np.result_type(a, b).kind != "f":
            assert_same_bits(gemmkit.matmul(a, b), a @ b, f"{a_type} by {b_type}")


@pytest.mark.parametrize("k", [256, 65536])
def test_a_count_of_true_products_does_not_wrap_to_false(k):
    case = Case("bool", (2, k, 3))
    case.a[...] = case.b[...] = True
    assert case.run().all()


def test_any_nonzero_byte_of_a_bool_is_true():
    a = np.array([[2, 128, 255, 0]] * 40, np.uint8).view(bool)
    b = np.tile(np.array([128, 2, 1, 7], np.uint8)[:, None], 70).view(bool)
    for lhs, rhs in ((a, b), (np.asfortranarray(a), np.asfortranarray(b))):
        assert (gemmkit.matmul(lhs, rhs).view(np.uint8) == 1).all()
        assert (gemmkit.matmul(lhs, np.ones((4, 70), np.int8)) == 3).all()
        assert (gemmkit.matmul(np.ones((40, 4), np.uint8), rhs) == 4).all()


@pytest.mark.parametrize("density", [0, 0.01, 0.1, 0.5, 1])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
def test_bool_products_that_stop_at_the_first_true_term(density, orders):
    rng = np.random.default_rng(0)
    for stack, m, k, n in ((1, 1, 5003, 1), (1, 70, 301, 1), (3, 2, 900, 19), (1, 200, 3001, 170)):
        # Any byte but 0 is true. One row and one column have at most their last term.
        a, b = (
            ((rng.random(shape) < density) * rng.choice(np.uint8([1, 2, 128]), shape)).view(bool)
            for shape in ((stack, m, k), (stack, k, n))
        )
        a[-1, -1, :-1] = b[-1, :-1, -1] = False
        a, b = (
            x if order == "C" else np.ascontiguousarray(x.mT).mT
            for x, order in zip((a, b), orders, strict=True)
        )
        expected = (a.view(np.uint8) > 0).astype("f") @ (b.view(np.uint8) > 0).astype("f") > 0
        out = np.full(expected.shape, 7, np.uint8).view(bool)
        gemmkit.matmul(a, b, out, threads=2)
        assert np.array_equal(out.view(np.uint8), expected)
