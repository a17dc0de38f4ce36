"""The factorisations of `np.linalg`, fast on stacks of small matrices and reproducible.

Each takes NumPy's arguments and gives its results and errors. `threads` and `strict` are as for
every product.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.linalg import LinAlgError as LinAlgError
from numpy.linalg._linalg import SVDResult

from gemmkit import _native
from gemmkit._arrays import Array
from gemmkit._broadcast import broadcast
from gemmkit._dropin.openblas import is_lapack_pinned
from gemmkit._memory import check_in_bounds
from gemmkit._settings import get_strict
from gemmkit._values import check_call_options

__all__ = [
    "cholesky",
    "det",
    "eigh",
    "eigvalsh",
    "inv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
]

# The functions and their variants, as csrc/bindings/api/linalg.h numbers them.
_SOLVE, _INV, _DET, _SLOGDET, _CHOLESKY, _QR, _EIGH, _EIGVALSH, _SVD, _SVDVALS = range(10)
_PLAIN, _UPPER, _COMPLETE, _R, _RAW = range(5)
_QR_MODES = {"reduced": _PLAIN, "complete": _COMPLETE, "r": _R, "raw": _RAW}


def solve(a: Any, b: Any, *, threads: int | None = None, strict: bool | None = None) -> Any:
    """Solve `a @ x = b`. A `b` of one dimension is a vector; any other is a stack of matrices."""
    x = _native.linalg(_SOLVE, _PLAIN, a, b, threads, strict)
    if x is NotImplemented:
        x = _wrap(b, _convert_and_run(_SOLVE, _PLAIN, np.linalg.solve, (a, b), threads, strict))
    return x


def inv(a: Any, *, threads: int | None = None, strict: bool | None = None) -> Any:
    """Return the inverse of each matrix."""
    x = _native.linalg(_INV, _PLAIN, a, None, threads, strict)
    if x is NotImplemented:
        x = _wrap(a, _convert_and_run(_INV, _PLAIN, np.linalg.inv, (a,), threads, strict))
    return x


def det(a: Any, *, threads: int | None = None, strict: bool | None = None) -> Any:
    """Return the determinant of each matrix."""
    return _run(_DET, _PLAIN, np.linalg.det, a, threads, strict)


def slogdet(a: Any, *, threads: int | None = None, strict: bool | None = None) -> Any:
    """Return the `sign` of each determinant, and the logarithm of its size, `logabsdet`."""
    return _run(_SLOGDET, _PLAIN, np.linalg.slogdet, a, threads, strict)


def cholesky(
    a: Any, /, *, upper: bool = False, threads: int | None = None, strict: bool | None = None
) -> Any:
    """Return L with `a = L @ L.conj().mT`, from the lower triangle of `a`.

    With `upper`, return U with `a = U.conj().mT @ U`, from the upper triangle.
    """
    variant = _UPPER if upper else _PLAIN
    return _wrap(a, _run(_CHOLESKY, variant, np.linalg.cholesky, a, threads, strict))


def qr(
    a: Any,
    mode: Literal["reduced", "complete", "r", "raw"] = "reduced",
    *,
    threads: int | None = None,
    strict: bool | None = None,
) -> Any:
    """Return `Q` and `R` with `a = Q @ R`, with the signs that LAPACK gives them.

    The mode "complete" makes Q square, "r" returns R alone, and "raw" the reflectors and their
    factors.
    """
    if not isinstance(mode, str) or mode not in _QR_MODES:
        raise ValueError(f"Unrecognized mode '{mode}'")

    def by_numpy(x: Array) -> Any:
        result = np.linalg.qr(x, mode)
        return (result[0].mT, result[1]) if mode == "raw" else result

    result = _run(_QR, _QR_MODES[mode], by_numpy, a, threads, strict)
    if mode == "raw":
        return _wrap(a, result[0].mT), result[1]
    return _wrap(a, result) if mode == "r" else _wrap_fields(a, result, "Q", "R")


def eigh(
    a: Any,
    UPLO: Literal["L", "U", "l", "u"] = "L",
    *,
    threads: int | None = None,
    strict: bool | None = None,
) -> Any:
    """Return the ascending `eigenvalues` of each Hermitian matrix, and its `eigenvectors`.

    The first of each vector's largest elements is real and positive. A matrix with a side above
    64 goes to NumPy, and has NumPy's signs; in strict mode it raises ValueError.
    """
    result = _run(_EIGH, _triangle(UPLO), lambda x: np.linalg.eigh(x, UPLO), a, threads, strict)
    return _wrap_fields(a, result, "eigenvectors")


def eigvalsh(
    a: Any,
    UPLO: Literal["L", "U", "l", "u"] = "L",
    *,
    threads: int | None = None,
    strict: bool | None = None,
) -> Any:
    """Return the eigenvalues that `eigh` would."""
    return _run(
        _EIGVALSH, _triangle(UPLO), lambda x: np.linalg.eigvalsh(x, UPLO), a, threads, strict
    )


def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    *,
    threads: int | None = None,
    strict: bool | None = None,
) -> Any:
    """Return `U`, the descending singular values `S`, and `Vh`; or without `compute_uv`, only S.

    The first of the largest elements of each column of U is real and positive. If `a`, U or Vh
    has more than 64 x 64 elements, the call goes to NumPy, and has NumPy's signs; in strict mode
    it raises ValueError.
    """
    if hermitian:
        return _hermitian_svd(a, compute_uv, threads, strict)
    if not compute_uv:
        return svdvals(a, threads=threads, strict=strict)
    variant = _COMPLETE if full_matrices else _PLAIN
    result = _run(_SVD, variant, lambda x: np.linalg.svd(x, full_matrices), a, threads, strict)
    return _wrap_fields(a, result, "U", "Vh")


def svdvals(x: Any, /, *, threads: int | None = None, strict: bool | None = None) -> Any:
    """Return the singular values that `svd` would."""
    return _run(_SVDVALS, _PLAIN, np.linalg.svdvals, x, threads, strict)


def _hermitian_svd(a: Any, compute_uv: bool, threads: int | None, strict: bool | None) -> Any:
    if not compute_uv:
        return -np.sort(-abs(eigvalsh(a, threads=threads, strict=strict)))
    values, vectors = eigh(np.asarray(a), threads=threads, strict=strict)
    order = np.argsort(-abs(values), kind="stable")  # The other kinds order ties by the CPU.
    values = np.take_along_axis(values, order, -1)
    u = np.take_along_axis(vectors, order[..., None, :], -1)
    vh = np.where(values[..., None, :] < 0, -u, u).conj().mT
    return SVDResult(_wrap(a, u), abs(values), _wrap(a, vh))


def _triangle(uplo: str) -> int:
    if uplo.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    return _UPPER if uplo.upper() == "U" else _PLAIN


def _run(
    function: int,
    variant: int,
    by_numpy: Callable[..., Any],
    a: Any,
    threads: int | None,
    strict: bool | None,
) -> Any:
    result = _native.linalg(function, variant, a, None, threads, strict)
    if result is NotImplemented:
        result = _convert_and_run(function, variant, by_numpy, (a,), threads, strict)
    return result


def _convert_and_run(
    function: int,
    variant: int,
    by_numpy: Callable[..., Any],
    operands: tuple[Any, ...],
    threads: int | None,
    strict: bool | None,
) -> Any:
    """Handle what the extension declined. NumPy gets empty arrays and a large eigh or svd."""
    options = check_call_options(threads, strict)
    arrays = [np.asarray(operand) for operand in operands]
    for name, array in zip("ab", arrays, strict=False):
        check_in_bounds(name, array)
    _check_matrices(arrays[0], is_square=function not in (_QR, _SVD, _SVDVALS))
    dtype = _common_type(arrays)
    if function == _SOLVE:
        _check_sides(*arrays)
    if any(array.size == 0 for array in arrays):
        return by_numpy(*arrays)
    # NumPy's qr alone converts objects and strings.
    casting: Literal["unsafe", "same_kind"] = "unsafe" if function == _QR else "same_kind"
    arrays = [array.astype(dtype, casting=casting, copy=False) for array in arrays]
    a, b = arrays[0], arrays[-1]
    result = _native.linalg(function, variant, a, b, options["threads"], options["strict"])
    if result is not NotImplemented:
        return result
    if (get_strict() if strict is None else strict) and not is_lapack_pinned():
        raise ValueError(
            f"A {a.shape[-2]} x {a.shape[-1]} matrix is too large for a strict eigh or svd: it and "
            "its vectors may each have 64 x 64 elements. Pass strict=False to use NumPy's LAPACK, "
            "or pin that with `python -m gemmkit run --strict`."
        )
    return by_numpy(a)


def _check_matrices(a: Array, *, is_square: bool) -> None:
    if a.ndim < 2:
        raise LinAlgError(
            f"{a.ndim}-dimensional array given. Array must be at least two-dimensional"
        )
    if is_square and a.shape[-2] != a.shape[-1]:
        raise LinAlgError("Last 2 dimensions of the array must be square")


def _check_sides(a: Array, b: Array) -> None:
    if b.ndim == 0 or b.shape[-min(b.ndim, 2)] != a.shape[-1]:
        raise ValueError(
            f"b has shape {b.shape}, but for an a of shape {a.shape} it must be "
            f"({a.shape[-1]},) or (..., {a.shape[-1]}, k)."
        )
    if broadcast(a.shape[:-2], b.shape[:-2]) is None:
        raise ValueError(f"The leading dimensions of a {a.shape} and b {b.shape} must broadcast.")


def _common_type(arrays: list[Array]) -> np.dtype[Any]:
    """Return the type of the results, in which integers count as float64."""
    for array in arrays:
        if array.dtype.kind in "fc" and array.dtype.char not in "fdFD":
            raise TypeError(f"array type {array.dtype.name} is unsupported in linalg")
    return np.result_type(*(x.dtype.char if x.dtype.char in "fdFD" else "d" for x in arrays))


def _wrap(like: Any, result: Array) -> Any:
    """Give a result the class of an argument, such as np.matrix."""
    if type(like) is np.ndarray or not hasattr(like, "__array_wrap__"):
        return result
    return like.__array_wrap__(result)


def _wrap_fields(like: Any, result: Any, *names: str) -> Any:
    if type(like) is np.ndarray:
        return result
    return result._replace(**{name: _wrap(like, getattr(result, name)) for name in names})
