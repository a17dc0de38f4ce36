"""gemmkit.linalg takes NumPy's arguments, and gives its shapes, types, errors and warnings."""

import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__
from numpy.lib.stride_tricks import as_strided

import gemmkit as gk
from gemmkit import linalg
from gemmkit._dropin import openblas
from support.hard_matrices import adjoint, noise

UNARY = ("inv", "det", "slogdet", "cholesky", "qr", "eigh", "eigvalsh", "svd", "svdvals")
CALLS = [
    *((name, {}) for name in UNARY),
    ("cholesky", {"upper": True}),
    *(("qr", {"mode": mode}) for mode in ("complete", "r", "raw")),
    ("eigh", {"UPLO": "u"}),
    ("eigvalsh", {"UPLO": "U"}),
    ("svd", {"full_matrices": False}),
    ("svd", {"compute_uv": False}),
    ("svd", {"hermitian": True}),
    ("svd", {"hermitian": True, "compute_uv": False}),
]
SMALL = [[4, 1, 0], [1, 3, 1], [0, 1, 5]]


def definite(shape, dtype="d"):
    a = noise(np.random.default_rng(0), shape, dtype)
    return a @ adjoint(a) + np.eye(shape[-1], dtype=dtype)


def outcome(function, *args, **keywords):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*args, **keywords)
        except ValueError as error:
            result = error
        except TypeError as error:  # A ufunc raises a private subclass.
            result = TypeError(error)
    return result, [str(warning.message).partition(" in ")[0] for warning in caught]


def assert_like_numpy(name, *args, **keywords):
    """Vectors are compared by their sizes, since NumPy leaves their signs open."""
    ours, our_warnings = outcome(getattr(linalg, name), *args, **keywords)
    theirs, their_warnings = outcome(getattr(np.linalg, name), *args, **keywords)
    assert (type(ours), our_warnings) == (type(theirs), their_warnings)
    if isinstance(theirs, np.linalg.LinAlgError):
        assert str(ours) == str(theirs)
    if isinstance(theirs, Exception):
        return
    for x, y in zip(*(r if isinstance(r, tuple) else [r] for r in (ours, theirs)), strict=True):
        assert (type(x), x.dtype, x.shape) == (type(y), y.dtype, y.shape)
        compare = abs if name in ("eigh", "svd") else np.asarray
        np.testing.assert_allclose(compare(x), compare(y), rtol=1e-5, atol=1e-6)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(("name", "keywords"), CALLS)
def test_every_kind_of_argument(name, keywords):
    arguments = [
        SMALL,
        *(np.array(SMALL, dtype) for dtype in ("i1", "u8", "f", ">f", ">d", "F", ">D", "e", "O")),
        np.eye(1, dtype=bool),
        np.matrix(SMALL, float),
        definite((2, 1, 3, 4, 4)),
        # If these were Hermitian, rounding would choose the sign of R's last element.
        definite((5, 3, 2, 2), "D").swapaxes(0, 1)[::-1] + 0.01j,
        np.broadcast_to(definite((3, 3)), (9, 3, 3)),
        definite((3, 40, 40), "F") + 0.01j,
        definite((70, 70)),
        *(np.ones(shape) for shape in [(), (3,), (0, 0), (0, 3, 3), (2, 0, 0), (0, 2), (2, 0)]),
        np.array(SMALL[:2], "f"),
        np.array(SMALL[:2], "D").T,
    ]
    for a in arguments:
        assert_like_numpy(name, a, **keywords)


@pytest.mark.parametrize("n", [3, 40])
def test_solve_broadcasts_and_promotes(n):
    stacks = [(), (1,), (4,), (2, 1), (0,), (3,)]
    for a in (definite((*stack, n, n)) for stack in stacks[:5]):
        sides = [(), (n,), (n + 1,), (n, 0), (n + 1, 1), *((*stack, n, 2) for stack in stacks)]
        for shape in sides:
            assert_like_numpy("solve", a, noise(np.random.default_rng(1), shape, "d"))
    for first in "fdFD":
        for second in "bfdFDe":
            assert_like_numpy("solve", definite((n, n), first), np.ones(n, second))


@pytest.mark.parametrize("n", [4, 50])
def test_only_the_named_triangle_is_used(n):
    a = definite((3, n, n), "D")
    spoiled = np.where(np.tri(n, dtype=bool), a + 5j * np.eye(n), np.nan)
    assert np.array_equal(linalg.cholesky(spoiled), linalg.cholesky(a))
    assert np.array_equal(linalg.eigh(spoiled).eigenvectors, linalg.eigh(a).eigenvectors)
    assert np.array_equal(
        linalg.cholesky(adjoint(spoiled), upper=True), adjoint(linalg.cholesky(a))
    )
    assert np.array_equal(linalg.eigvalsh(adjoint(spoiled), "U"), linalg.eigvalsh(a))


@pytest.mark.parametrize("dtype", "dDf")
@pytest.mark.parametrize("n", [1, 3, 20, 50])
def test_a_singular_or_indefinite_matrix_anywhere(n, dtype):
    for place, column in ((0, 0), (8, n // 2), (10, n - 1)):
        a = definite((11, n, n), dtype) / (3 * n)
        a[place, :, column] = 0
        for name in ("inv", "det", "slogdet", "cholesky"):
            assert_like_numpy(name, a)
        assert_like_numpy("solve", a, np.ones(n))
        assert linalg.slogdet(a[place]) == (0, -np.inf)


@pytest.mark.parametrize("dtype", "dD")
def test_two_equal_rows_of_a_small_matrix_are_always_singular(dtype):
    a = noise(np.random.default_rng(0), (500, 6, 6), dtype)
    a[:, 4] = a[:, 1]
    assert not linalg.det(a).any()


@pytest.mark.parametrize("n", [4, 40])
@pytest.mark.parametrize("name", UNARY)
def test_a_nan_fails_where_it_does_in_numpy_and_is_never_lost(name, n):
    a = definite((9, n, n))
    a[3, n - 1, 1] = np.nan
    result, _ = outcome(getattr(linalg, name), a)
    if name in ("eigh", "eigvalsh", "svd", "svdvals"):
        assert isinstance(result, linalg.LinAlgError) and "did not converge" in str(result)
    else:
        last = result[-1] if isinstance(result, tuple) else result
        assert np.isnan(last).reshape(9, -1).any(axis=1).tolist() == [i == 3 for i in range(9)]


@pytest.mark.parametrize("n", [3, 40])
def test_overflow_warns_as_in_numpy(n):
    assert_like_numpy("det", np.eye(n) * 1e200)
    assert_like_numpy("slogdet", np.eye(n) * 1e200)
    assert_like_numpy("inv", np.eye(n, dtype="f") * np.float32(1e-44))
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        linalg.det(np.eye(n) * 1e200)
    with np.errstate(all="raise"):
        assert linalg.det(np.diag([0] + [1e200] * (n - 1))) == 0


def test_a_large_eigh_or_svd_is_numpys_and_never_strict():
    a = definite((65, 65))
    for name in ("eigh", "eigvalsh", "svd", "svdvals"):
        np.testing.assert_equal(getattr(linalg, name)(a), getattr(np.linalg, name)(a))
        with pytest.raises(ValueError, match="65 x 65 matrix is too large"):
            getattr(linalg, name)(a, strict=True)
        with gk.strict(), pytest.raises(ValueError, match="too large"):
            getattr(linalg, name)(a)
    assert linalg.svd(np.ones((1000, 4)), False, strict=True).U.shape == (1000, 4)


@pytest.mark.skipif(
    not (__cpu_features__.get("AVX2") and openblas.can_choose_kernels()),
    reason="pinning needs AVX2, and a NumPy with OpenBLAS",
)
def test_a_pinned_lapack_may_serve_strict_mode():
    code = "import gemmkit, numpy; print(gemmkit.linalg.eigvalsh(numpy.eye(65), strict=True).sum())"
    command = [sys.executable, "-m", "gemmkit", "run", "--strict", "-c", code]
    assert subprocess.check_output(command, text=True) == "65.0\n"


def test_bad_options_and_views_are_named():
    a = np.eye(3)
    with pytest.raises(ValueError, match="threads"):
        linalg.inv(a, threads=0)
    with pytest.raises(TypeError, match="strict"):
        linalg.eigh(a, strict="yes")
    with pytest.raises(ValueError, match="Unrecognized mode 'thin'"):
        linalg.qr(a, "thin")
    with pytest.raises(ValueError, match="UPLO"):
        linalg.eigh(a, "X")
    with pytest.raises(ValueError, match=r"a of shape \(9, 9\)"):
        linalg.det(as_strided(a, (9, 9), (72, 8)))
    assert np.array_equal(linalg.inv(a, threads=np.int64(2), strict=np.True_), a)


def test_a_matrix_that_no_memory_could_copy():
    with pytest.raises(MemoryError):
        linalg.det(np.broadcast_to(1.0, (10**9, 10**9)))


def test_results_are_numpys_named_tuples():
    result = linalg.svd(definite((2, 3, 3)))
    np.testing.assert_equal(pickle.loads(pickle.dumps(result))._asdict(), result._asdict())


def test_callers_on_several_threads():
    inputs = [definite(shape) for shape in [(3000, 4, 4), (20, 40, 40), (200, 200), (5, 5)]]
    expected = [linalg.inv(a) for a in inputs]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(linalg.inv, inputs * 5)), expected * 5)
