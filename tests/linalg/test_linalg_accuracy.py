"""gemmkit.linalg meets the bounds of LAPACK's tests, in lanes and by recursion."""

import math

import numpy as np
import pytest

from gemmkit import linalg
from support import hard_matrices as hard
from support.hard_matrices import adjoint, assert_orthonormal, assert_ratio, norm, widened

pytestmark = pytest.mark.parametrize("dtype", "dDfF")

SIDES = (1, 2, 3, 5, 8, 9, 17, 32, 33, 70)
RECTANGLES = ((1, 4), (4, 1), (3, 2), (2, 7), (20, 9), (9, 20), (60, 3), (40, 64))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("n", [*SIDES, 130])
def test_solutions_and_inverses(n, dtype, rng):
    a = hard.regular(rng, n, dtype)
    scale = hard.unit_scale(a)
    for sides in (1, 3, 40):
        b = (a @ hard.noise(rng, (n, sides), dtype) / n).astype(dtype)
        x = linalg.solve(a, b)
        assert_ratio((a * scale) @ x - b * scale, norm(a * scale) * norm(x), 1, dtype, 30)
    x = linalg.inv(a) / scale
    assert_ratio((a * scale) @ x - np.eye(n), norm(a * scale) * norm(x), n, dtype, 30)


@pytest.mark.parametrize("n", SIDES)
def test_determinants(n, dtype, rng):
    a = hard.noise(rng, (11, n, n), dtype) / (4 * n) + np.eye(n, dtype=dtype)[rng.permutation(n)]
    tolerance = 30 * n * np.finfo(dtype).eps
    expected = np.linalg.det(*widened(a))
    np.testing.assert_allclose(linalg.det(a), expected, rtol=tolerance)
    limit = np.finfo(dtype).maxexp - 30
    for exponent in (0, -limit, limit):
        sign, log = linalg.slogdet(a * 2.0**exponent)
        np.testing.assert_allclose(sign, expected / abs(expected), rtol=tolerance)
        exact = np.log(abs(expected)) + n * exponent * math.log(2)
        np.testing.assert_allclose(log, exact, rtol=4 * np.finfo(dtype).eps, atol=tolerance)


@pytest.mark.parametrize("n", [8, 48])
def test_no_partial_product_of_a_determinant_overflows(n, dtype):
    large = 2.0 ** (np.finfo(dtype).maxexp - 10)
    for halves in ([large, 1 / large], [1 / large, large]):
        assert linalg.det(np.diag(np.repeat(halves, n // 2)).astype(dtype)) == 1


def test_the_logarithm_is_within_two_units_over_the_whole_range(dtype, rng):
    info = np.finfo(dtype)
    x = np.ldexp(rng.uniform(1, 2, 3000), rng.integers(info.minexp - 20, info.maxexp - 1, 3000))
    x = np.concatenate([x, 1 + np.geomspace(1e-15, 1, 99), 1 - np.geomspace(1e-15, 0.5, 99)])
    x = x.astype(info.dtype)
    log = linalg.slogdet(x.astype(dtype)[:, None, None]).logabsdet
    np.testing.assert_array_max_ulp(log, np.log(x.astype(float)).astype(info.dtype), 2)


@pytest.mark.parametrize("n", [*SIDES, 150])
def test_cholesky(n, dtype, rng):
    a = hard.definite(rng, n, dtype)
    scale = hard.unit_scale(a)
    for lower in (linalg.cholesky(a), adjoint(linalg.cholesky(a, upper=True))):
        assert not np.triu(lower, 1).any()
        diagonal = np.diagonal(lower, axis1=1, axis2=2)
        assert (diagonal.real > 0).all() and not diagonal.imag.any()
        assert_ratio((lower * scale) @ adjoint(lower) - a * scale, norm(a * scale), n, dtype, 30)


@pytest.mark.parametrize(("m", "n"), [*zip(SIDES, SIDES, strict=True), *RECTANGLES, (150, 37)])
def test_qr(m, n, dtype, rng):
    a = hard.general(rng, m, n, dtype)
    scale = hard.unit_scale(a)
    for mode in ("reduced", "complete"):
        q, r = linalg.qr(a, mode)
        assert not np.tril(r, -1).any()
        assert_orthonormal(q, 30)
        assert_ratio(q @ (r * scale) - a * scale, norm(a * scale), m, dtype, 30)


@pytest.mark.parametrize(("m", "n"), [(1, 1), (4, 4), (7, 3), (3, 7), (50, 40), (280, 300)])
def test_qr_has_lapacks_signs_and_reflectors(m, n, dtype, rng):
    a = hard.noise(rng, (m, n), dtype)
    tolerance = 1e-5 if dtype in "fF" else 1e-10
    for mode in ("reduced", "complete", "raw", "r"):
        for ours, theirs in zip(linalg.qr(a, mode), np.linalg.qr(a, mode), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=tolerance, strict=True)


def assert_leaders_are_positive(columns):
    size = abs(*widened(columns))
    place = (size >= size.max(axis=-2, keepdims=True) * (1 - 1e-6)).argmax(axis=-2, keepdims=True)
    leaders = np.take_along_axis(columns, place, -2)
    assert (leaders.real > 0).all() and not leaders.imag.any()


@pytest.mark.parametrize("n", [*SIDES[:-1], 21, 64])
def test_eigh(n, dtype, rng):
    a = hard.hermitian(rng, n, dtype)
    scale = hard.unit_scale(a)
    for triangle in "LU":
        values, vectors = linalg.eigh(a, triangle)
        assert (np.diff(values) >= 0).all()
        assert np.array_equal(values, linalg.eigvalsh(a, triangle))
        assert_orthonormal(vectors, 50)
        product = vectors * (values[:, None] * scale) @ adjoint(vectors)
        assert_ratio(product - a * scale, norm(a * scale), n, dtype, 50)
        if dtype in "dD":  # Rounding to single precision can move a size across the bound.
            assert_leaders_are_positive(vectors)


@pytest.mark.parametrize(("m", "n"), [*((n, n) for n in SIDES[:-1]), *RECTANGLES])
def test_svd(m, n, dtype, rng):
    a = hard.general(rng, m, n, dtype)
    scale, k = hard.unit_scale(a), min(m, n)
    for is_full in (False, True):
        u, values, vh = linalg.svd(a, is_full)
        assert (np.diff(values) <= 0).all() and not np.signbit(values).any()
        assert np.array_equal(values, linalg.svdvals(a))
        assert_orthonormal(u, 50)
        assert_orthonormal(vh.mT, 50)
        product = u[..., :k] * (values[:, None] * scale) @ vh[:, :k]
        assert_ratio(product - a * scale, norm(a * scale), max(m, n), dtype, 50)
        if dtype in "dD":
            assert_leaders_are_positive(u)
            assert_leaders_are_positive(vh[:, k:].mT)


@pytest.mark.parametrize("n", [2, 5, 12])
def test_small_values_of_graded_matrices_keep_their_digits(n, dtype, rng):
    """Their product is the determinant, which is exact to a few units for these."""
    grades = np.geomspace(1, 1e-15, n)
    tolerance = 100 * n * float(np.finfo(dtype).eps)
    for order in (grades, grades[::-1]):
        bidiagonal = (np.diag(order) + np.diag(order[1:] * rng.uniform(1, 2, n - 1), 1)).astype(
            dtype
        )
        (values,) = widened(linalg.svdvals(bidiagonal))
        assert np.prod(values / abs(np.diag(bidiagonal))) == pytest.approx(1, abs=tolerance)
        core = 4 * np.eye(n) + np.eye(n, k=1) + np.eye(n, k=-1)
        (values,) = widened(linalg.eigvalsh((order[:, None] * core * order).astype(dtype)))
        assert np.prod(values / order**2) == pytest.approx(np.linalg.det(core), rel=tolerance)


def test_the_ends_of_the_range(dtype):
    info = np.finfo(dtype)
    a = np.array([[3, 4], [4, -3]], dtype)
    for unit in (info.smallest_subnormal, info.max / 16):
        np.testing.assert_allclose(linalg.eigvalsh(a * unit) / unit, [-5, 5], rtol=4 * info.eps)
        np.testing.assert_allclose(linalg.svdvals(a * unit) / unit, [5, 5], rtol=4 * info.eps)
        np.testing.assert_allclose(linalg.qr(a * unit).Q[:, 0], [-0.6, -0.8], rtol=4 * info.eps)
        pivots = np.diag([4, 2]).astype(dtype) * unit
        assert np.array_equal(linalg.solve(pivots, pivots), np.eye(2))
