"""The bits of gemmkit.linalg depend on no layout, thread count or neighbour in the stack."""

import numpy as np
import pytest

import gemmkit as gk
from gemmkit import linalg
from support.compare import assert_same_bits
from support.hard_matrices import adjoint, general, hermitian_part, noise
from support.layouts import EDGES, INPUT_LAYOUTS, Placed

FACTORISATIONS = ("solve", "inv", "det", "slogdet", "cholesky", "qr")
SPECTRAL = ("eigh", "eigvalsh", "svd", "svdvals")
CASES = [
    *((name, n) for name in (*FACTORISATIONS, *SPECTRAL) for n in (3, 10)),
    *((name, 67) for name in FACTORISATIONS),
]


def results(name, a, **options):
    with np.errstate(all="ignore"):
        result = getattr(linalg, name)(*([a, a] if name == "solve" else [a]), **options)
    return result if isinstance(result, tuple) else (result,)


def assert_same_results(actual, expected, context=""):
    for x, y in zip(actual, expected, strict=True):
        assert_same_bits(x, y, context)


def easy_stack(count, n, dtype):
    a = noise(np.random.default_rng(n), (count, n, n), dtype)
    return hermitian_part(a @ adjoint(a)) + np.eye(n, dtype=dtype)


@pytest.mark.parametrize("dtype", "dDfF")
@pytest.mark.parametrize(("name", "n"), CASES)
def test_any_layout(name, n, dtype):
    a = easy_stack(11 if n < 32 else 2, n, dtype)
    for number, layout in enumerate(INPUT_LAYOUTS):
        placed = Placed(a, layout, EDGES[number % 2])
        if layout in ("one_row", "one_col", "sliding") and name in ("solve", "inv", "cholesky"):
            continue  # Such a matrix has no inverse or factor to compare.
        values = placed.array.copy()
        actual = results(name, placed.array, strict=True)
        assert_same_results(actual, results(name, values, strict=True), layout)
        assert_same_bits(placed.take(), values)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(("name", "n"), CASES)
def test_any_thread_count(name, n, strict):
    with gk.tuning.override(parallel_threshold=0, par_mnk_per_worker=1):
        for a in (easy_stack(37 if n < 32 else 3, n, "d"), easy_stack(1, n, "D")):
            alone = results(name, a, threads=1, strict=strict)
            assert_same_results(results(name, a, threads=3, strict=strict), alone)


@pytest.mark.parametrize("dtype", "dD")
@pytest.mark.parametrize(("name", "n"), CASES)
def test_any_neighbours(name, n, dtype):
    """The hard matrices take different numbers of sweeps, and the last two are not finite."""
    if name in ("solve", "inv", "cholesky") or n > 32:
        a = easy_stack(11 if n < 32 else 4, n, dtype)
    else:
        a = general(np.random.default_rng(0), n, n, dtype)
    a[-1, -1, -1] = np.inf
    a[-2, 0, 0] = np.inf if name in SPECTRAL else np.nan
    together = results(name, a, strict=True)
    for i, matrix in enumerate(a):
        alone = results(name, matrix, strict=True)
        assert_same_results([x[i] for x in together], alone, f"matrix {i}")
