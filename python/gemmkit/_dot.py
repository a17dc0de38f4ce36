"""numpy.dot and numpy.tensordot. csrc/bindings/api/dot.cpp computes them."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gemmkit import _native
from gemmkit._arrays import Array, Sizes, unpacked
from gemmkit._dtypes import DType, is_native
from gemmkit._matmul import matmul
from gemmkit._memory import checked_array
from gemmkit._native import Workspace
from gemmkit._packed import Packed
from gemmkit._ufunc import takes_over
from gemmkit._values import check_call_options, type_name


def dot(
    a: Any,
    b: Any,
    out: Any = None,
    *,
    threads: int | None = None,
    strict: bool | None = None,
    workspace: Workspace | None = None,
) -> Any:
    """Return the dot product of `a` and `b`, as `numpy.dot` defines it.

    It sums over the last axis of `a` and the second to last of `b`, or its only one. `out` must be
    C-contiguous and have exactly the type and shape of the result. An operand may also be packed.
    `threads`, `strict` and `workspace` are as in `gemm`.
    """
    result = _native.dot(a, b, out, threads, strict, workspace, False)
    if result is not NotImplemented:
        return result
    options = check_call_options(threads, strict, workspace)
    if any(takes_over(x, "__array_function__") for x in (a, b, out)):
        return np.dot(unpacked(a), unpacked(b), out)
    left, right = _as_operand("a", a), _as_operand("b", b)
    dtype = _common_type(left.dtype, right.dtype)
    if dtype is not None and left.shape and right.shape:
        shape = _result_shape(left.shape, right.shape)
        if out is not None:
            _check_out(out, shape, dtype)
        if len(right.shape) < 3 and (isinstance(left, Packed) or isinstance(right, Packed)):
            return _multiply_packed(left, right, out, shape, dtype, options)
    left, right = unpacked(left), unpacked(right)
    result = _native.dot(left, right, out, *options.values(), True)
    return np.dot(left, right, out) if result is NotImplemented else result


def _as_operand(name: str, value: Any) -> Array | Packed:
    """Convert as np.dot does, which keeps subclasses of ndarray and no other class."""
    if isinstance(value, Packed):
        return value
    array = checked_array(name, value)
    return value if isinstance(value, np.ndarray) else array


def _common_type(a: DType, b: DType) -> DType | None:
    """Return the type of the result, or None if there is no kernel for it."""
    try:
        dtype = np.promote_types(a, b)
    except TypeError:
        return None
    return dtype if is_native(dtype) else None


def _result_shape(a: Sizes, b: Sizes) -> Sizes:
    summed = max(len(b) - 2, 0)
    if a[-1] != b[summed]:
        raise ValueError(
            f"shapes {a} and {b} not aligned: {a[-1]} (dim {len(a) - 1}) != {b[summed]} "
            f"(dim {summed})"
        )
    return a[:-1] + b[:summed] + b[summed + 1 :]


def _check_out(out: Any, shape: Sizes, dtype: DType) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be an array, not {type_name(out)}.")
    if out.dtype != dtype or out.shape != shape or not out.flags.c_contiguous:
        raise ValueError(f"out must be a C-contiguous {dtype} array of shape {shape}.")
    if not out.flags.writeable:
        raise ValueError("out is read-only.")
    checked_array("out", out)


def _multiply_packed(
    a: Any, b: Any, out: Array | None, shape: Sizes, dtype: DType, options: dict[str, Any]
) -> Array:
    if out is None:
        model = b if isinstance(a, Packed) else a
        is_model = isinstance(model, np.ndarray)
        out = np.empty_like(model, dtype, "C", shape=shape) if is_model else np.empty(shape, dtype)
    a, b = (x if isinstance(x, Packed) else np.asarray(x) for x in (a, b))
    matmul(a, b, np.asarray(out).reshape(shape), casting="unsafe", **options)
    return out


def tensordot(
    a: Any,
    b: Any,
    axes: int | Sequence[int | Sequence[int]] = 2,
    *,
    threads: int | None = None,
    strict: bool | None = None,
    workspace: Workspace | None = None,
) -> Any:
    """Return the sum of products over the given axes, as `numpy.tensordot` defines it.

    `axes` is a count, for the last axes of `a` and the first of `b`, or a pair: the axes of `a`
    and those of `b`. `threads`, `strict` and `workspace` are as in `gemm`.
    """
    options = check_call_options(threads, strict, workspace)
    a, b = unpacked(a), unpacked(b)
    if takes_over(a, "__array_function__") or takes_over(b, "__array_function__"):
        return np.tensordot(a, b, axes)  # type: ignore[arg-type]
    a, b = checked_array("a", a), checked_array("b", b)
    pair: Any = axes
    if not np.iterable(axes):
        count = operator.index(pair)
        pair = range(-count, 0), range(count)
    a_axes, b_axes = pair
    a_summed = normalize_axis_tuple(a_axes, a.ndim, "axes")
    b_summed = normalize_axis_tuple(b_axes, b.ndim, "axes")
    a_sizes, b_sizes = [a.shape[i] for i in a_summed], [b.shape[i] for i in b_summed]
    if a_sizes != b_sizes:
        raise ValueError(f"shape-mismatch for sum: a has sizes {a_sizes} but b has {b_sizes}.")
    result = _native.tensordot(a, b, bytes(a_summed), bytes(b_summed), *options.values())
    if result is NotImplemented:
        return np.tensordot(a, b, (a_summed, b_summed))
    return np.asarray(result)
