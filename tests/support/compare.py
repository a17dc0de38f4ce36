"""Comparisons of results: bit for bit, or within a derived bound."""

import ml_dtypes
import numpy as np

from support.definition import accumulator_of


def _parts(array):
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def assert_same_bits(actual, expected, context=""):
    """Zeros of different sign differ. NaNs do not: their sign and payload are left open."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), context
    if actual.tobytes() == expected.tobytes():
        return
    x, y = _parts(actual), _parts(expected)
    unsigned = f"u{x.itemsize}"
    with np.errstate(invalid="ignore"):
        differs = (x.view(unsigned) != y.view(unsigned)) & ((x == x) | (y == y))
    if differs.any():
        first = tuple(map(int, np.argwhere(differs)[0]))
        raise AssertionError(
            f"{differs.sum()} of {differs.size} values differ; "
            f"{first} is {x[first]!r}, not {y[first]!r}. {context}"
        )


def assert_within_bound(result, a, b, old_c, roundings, alpha=1, beta=0):
    """Compare with a product in higher precision, given the most roundings that a term meets.

    After n roundings of relative size u, a term is off by at most n u / (1 - n u) of itself. The
    reference's own roundings are allowed for, and so is the last one to a half type.
    """
    accumulator = accumulator_of(result.dtype)
    is_single = np.finfo(accumulator).bits == 32
    wide = np.result_type(accumulator, np.float64 if is_single else np.longdouble)
    alpha, beta = (wide.type(accumulator.type(x)) for x in (alpha, beta))
    a, b, old_c = (np.ascontiguousarray(x, wide) for x in (a, b, old_c))
    reference = alpha * (a @ b) + beta * old_c

    def size(x):
        return abs(x.real) + abs(x.imag)

    drift = roundings * np.finfo(accumulator).eps / 2 + (2 * a.shape[-1] + 4) * np.finfo(wide).eps
    bound = drift / (1 - drift) * (size(alpha) * (size(a) @ size(b)) + size(beta) * size(old_c))
    if result.dtype != accumulator:
        half = ml_dtypes.finfo(result.dtype)
        bound += (abs(reference) + bound) * float(half.eps) / 2 + float(half.smallest_subnormal) / 2
    excess = size(result.astype(wide) - reference) - bound
    assert (excess <= 0).all(), f"{(~(excess <= 0)).sum()} errors pass the bound by {excess.max()}"
