"""The knob fast_math. tests/native/conformance/composites.cpp runs the schemes at small sizes."""

import numpy as np
import pytest
from api_helpers import normal, repeated

import gemmkit as gk
from support.compare import assert_same_bits
from support.systems import needs_no_matrix_unit, not_under

pytestmark = [
    needs_no_matrix_unit,
    not_under("qemu", "would take many minutes over products large enough"),
]


@pytest.fixture(autouse=True)
def fast_math():
    with gk.tuning.override(fast_math=1):
        yield


def scheme_of(size, dtype, **options):
    x = np.empty((size, size), dtype)  # Its pages are never touched.
    plan = gk.plan(x, np.empty_like(x), **options)
    return plan.strassen_levels, plan.three_products


def least_size(dtype):
    return next(size for size in range(101, 5000, 100) if any(scheme_of(size, dtype)))


def operands(dtype):
    size = least_size(dtype)
    parts = 1 + (np.dtype(dtype).kind == "c")
    return [
        normal(size, size * parts, seed=seed).view("F" if parts == 2 else "f") for seed in (0, 1)
    ]


def by_default(a, b):
    with gk.tuning.override(fast_math=0):
        return gk.gemm(a, b)


def test_only_large_products_outside_strict_mode_take_a_scheme():
    assert scheme_of(12_000, "f") == (2, False)
    assert scheme_of(12_000, "D") == (1, True)
    assert scheme_of(12_000, "f", strict=True) == scheme_of(40, "F") == (0, False)
    assert gk.plan(repeated(100_000, 60), repeated(60, 100_000)).strassen_levels == 0
    with gk.tuning.override(fast_math=0):
        assert scheme_of(12_000, "F") == (0, False)
        assert scheme_of(12_000, "q") == scheme_of(12_000, "q", strict=True) == (2, False)


@pytest.mark.parametrize("dtype", ["f", "F"])
def test_the_error_is_within_ten_times_the_default(dtype):
    a, b = operands(dtype)
    rows = slice(None, None, 97)
    exact = gk.matmul(a[rows].astype(np.result_type(a, float)), b)
    fast, usual = gk.gemm(a, b), by_default(a, b)
    assert not np.array_equal(fast, usual)
    assert abs(fast[rows] - exact).max() <= 10 * abs(usual[rows] - exact).max()


def test_the_bits_do_not_depend_on_the_threads_and_scratch_is_as_planned():
    a, b = operands("F")
    workspace = gk.Workspace()
    alone = gk.gemm(a, b.T, threads=1, workspace=workspace)
    assert workspace.nbytes >= gk.plan(a, b.T, threads=1).scratch_bytes
    for threads in (2, 5):
        assert_same_bits(gk.gemm(a, b.T, threads=threads), alone)


@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize(
    ("place", "factor"),
    [
        (np.s_[7], 1e-6),
        (np.s_[:, -1], 1e6),
        (np.s_[:, 3], 0),
        (np.s_[-1, -1], np.nan),
        (np.s_[0, 5], np.inf),
        (np.s_[:], 1e34),
    ],
)
def test_uneven_and_special_values_take_the_ordinary_route(which, place, factor):
    pair = operands("F")
    pair[which].view("f").reshape(*pair[0].shape, 2)[place] *= np.float32(factor)
    assert_same_bits(gk.gemm(*pair), by_default(*pair))


def test_integers_stay_exact_when_they_wrap():
    size = least_size("i")
    a, b = np.random.default_rng(0).integers(-(2**31), 2**31, (2, size, size), np.int32)
    assert np.array_equal(gk.matmul(a, b.T)[::211], a[::211] @ b.T)
