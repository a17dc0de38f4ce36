"""numpy.dot and numpy.tensordot, which install() cannot reach."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gemmkit._arrays import Array, Sizes, to_array, unpacked
from gemmkit._dtypes import LOOP_TYPES, DType, is_native
from gemmkit._matmul import matmul
from gemmkit._packed import Packed
from gemmkit._ufunc import takes_over
from gemmkit._values import type_name

_LOOP_DTYPES = frozenset(map(np.dtype, LOOP_TYPES))


def dot(a: Any, b: Any, out: Any = None) -> Any:
    """Return the dot product of `a` and `b`, as `numpy.dot` defines it.

    It sums over the last axis of `a` and the second to last of `b`, or its only one. `out` must be
    C-contiguous and have exactly the type and shape of the result.
    """
    if (
        out is None
        and type(a) is type(b) is np.ndarray
        and 0 < a.ndim < 3
        and 0 < b.ndim < 3
        and a.dtype is b.dtype
        and a.dtype in _LOOP_DTYPES
    ):
        return matmul(a, b)
    if any(takes_over(x, "__array_function__") for x in (a, b, out)):
        return np.dot(unpacked(a), unpacked(b), out)
    left, right = _as_operand("a", a), _as_operand("b", b)
    dtype = _common_type(left.dtype, right.dtype)
    if dtype is None or not left.shape or not right.shape:
        return np.dot(unpacked(left), unpacked(right), out)

    summed = max(len(right.shape) - 2, 0)
    if left.shape[-1] != right.shape[summed]:
        raise ValueError(
            f"shapes {left.shape} and {right.shape} not aligned: {left.shape[-1]} "
            f"(dim {len(left.shape) - 1}) != {right.shape[summed]} (dim {summed})"
        )
    shape = left.shape[:-1] + right.shape[:summed] + right.shape[summed + 1 :]
    result = _allocate(left, right, shape, dtype) if out is None else _checked(out, shape, dtype)
    flat = np.asarray(result).reshape(shape)  # np.matrix adds an axis to a vector.
    left, right = (x if isinstance(x, Packed) else np.asarray(x) for x in (left, right))
    if isinstance(right, np.ndarray) and right.ndim > 2:
        right = _as_matrix(right, [summed], [axis for axis in range(right.ndim) if axis != summed])
        flat = flat.reshape(*left.shape[:-1], right.shape[1])
    matmul(left, right, flat, casting="unsafe")
    return result if result.ndim else flat[()]


def _as_operand(name: str, value: Any) -> Array | Packed:
    """Convert as np.dot does, which keeps subclasses of ndarray and no other class."""
    return value if isinstance(value, np.ndarray | Packed) else to_array(name, value)


def _allocate(a: Array | Packed, b: Array | Packed, shape: Sizes, dtype: DType) -> Array:
    """The result has the class of the operand of higher `__array_priority__`, or else that of a."""
    model = max(a, b, key=lambda x: getattr(x, "__array_priority__", 0.0))
    if isinstance(model, Packed):
        return np.empty(shape, dtype)
    return np.empty_like(model, dtype, "C", shape=shape)


def _common_type(a: DType, b: DType) -> DType | None:
    """Return the type of the result, or None if there is no kernel for it."""
    try:
        dtype = np.promote_types(a, b)
    except TypeError:
        return None
    return dtype if is_native(dtype) else None


def _checked(out: Any, shape: Sizes, dtype: DType) -> Array:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be an array, not {type_name(out)}.")
    if out.dtype != dtype or out.shape != shape or not out.flags.c_contiguous:
        raise ValueError(f"out must be a C-contiguous {dtype} array of shape {shape}.")
    return out


def _as_matrix(array: Array, row_axes: Sequence[int], column_axes: Sequence[int]) -> Array:
    """Merge axes into rows and columns, which copies only if their strides do not line up."""
    sizes = [math.prod(array.shape[axis] for axis in axes) for axes in (row_axes, column_axes)]
    return array.transpose(*row_axes, *column_axes).reshape(sizes)


def tensordot(a: Any, b: Any, axes: int | Sequence[int | Sequence[int]] = 2) -> Any:
    """Return the sum of products over the given axes, as `numpy.tensordot` defines it.

    `axes` is a count, for the last axes of `a` and the first of `b`, or a pair: the axes of `a`
    and those of `b`.
    """
    if any(takes_over(x, "__array_function__") for x in (a, b)):
        return np.tensordot(unpacked(a), unpacked(b), axes)  # type: ignore[arg-type]
    left, right = to_array("a", unpacked(a)), to_array("b", unpacked(b))
    pair: Any = axes
    if not np.iterable(axes):
        count = operator.index(pair)
        pair = range(-count, 0), range(count)
    a_axes, b_axes = pair
    a_summed = normalize_axis_tuple(a_axes, left.ndim, "axes")
    b_summed = normalize_axis_tuple(b_axes, right.ndim, "axes")
    a_sizes, b_sizes = [left.shape[i] for i in a_summed], [right.shape[i] for i in b_summed]
    if a_sizes != b_sizes:
        raise ValueError(f"shape-mismatch for sum: a has sizes {a_sizes} but b has {b_sizes}.")
    a_kept = [axis for axis in range(left.ndim) if axis not in a_summed]
    b_kept = [axis for axis in range(right.ndim) if axis not in b_summed]
    product = dot(_as_matrix(left, a_kept, a_summed), _as_matrix(right, b_summed, b_kept))
    return product.reshape([left.shape[i] for i in a_kept] + [right.shape[i] for i in b_kept])
