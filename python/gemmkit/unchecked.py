"""Products on raw addresses. Nothing is checked: a mistake corrupts memory."""

import numpy as np
from numpy.typing import DTypeLike

from gemmkit import _native
from gemmkit._dtypes import FLOATS, check_dtype
from gemmkit._values import check_call_options

__all__ = ["gemm"]


def gemm(
    m: int,
    n: int,
    k: int,
    alpha: complex,
    a_ptr: int,
    rsa: int,
    csa: int,
    b_ptr: int,
    rsb: int,
    csb: int,
    beta: complex,
    c_ptr: int,
    rsc: int,
    csc: int,
    *,
    dtype: DTypeLike,
    threads: int | None = None,
    strict: bool | None = None,
    workspace: _native.Workspace | None = None,
) -> None:
    """Compute `C = alpha * A @ B + beta * C` for an (m, k) A and a (k, n) B of type `dtype`.

    Each matrix is the address of its first element, then its row and column strides in elements.
    The caller guarantees that the memory is valid and that C overlaps neither itself nor an input.
    """
    dtype = np.dtype(dtype)
    arguments = (m, n, k, alpha, a_ptr, rsa, csa, b_ptr, rsb, csb, beta, c_ptr, rsc, csc, dtype)
    options = check_call_options(threads, strict, workspace)
    if _native.run_unchecked(*arguments, options) is NotImplemented:
        check_dtype("Each matrix", dtype, FLOATS)
