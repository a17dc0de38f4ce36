"""What every NumPy ufunc does around its loop: overrides, `axes`, result layout and subclasses."""

import operator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gemmkit import _native
from gemmkit._arrays import Array, Sizes, is_masked
from gemmkit._dtypes import DType

_SCALAR_TYPES = (np.generic, int, float, complex, str, bytes)


def takes_over(operand: object, protocol: str = "__array_ufunc__") -> bool:
    """Tell whether an operand gives NumPy's products a meaning of its own."""
    if isinstance(operand, _native.PackedStorage):
        return False
    default = getattr(np.ndarray, protocol)
    return getattr(type(operand), protocol, default) is not default or is_masked(operand)


def single_output(out: Any) -> Any:
    if not isinstance(out, tuple):
        return out
    if len(out) != 1:
        raise ValueError(f"out must have exactly one entry if it is a tuple, not {len(out)}.")
    return out[0]


def core_axes(axes: Any, core_ranks: tuple[int, int, int]) -> list[Sizes]:
    """Check the `axes` argument, and return a tuple of axes for each of a, b and the result."""
    if not isinstance(axes, list):
        raise TypeError("axes should be a list.")
    if len(axes) != 3:
        raise ValueError("axes should be a list with an entry for each of a, b and the result.")
    checked = []
    for position, (entry, rank) in enumerate(zip(axes, core_ranks, strict=True)):
        items = tuple(map(operator.index, entry if isinstance(entry, tuple) else (entry,)))
        if len(items) != rank:
            raise np.exceptions.AxisError(
                f"matmul: operand {position} has {rank} core dimensions, "
                f"but its entry of axes has {len(items)}."
            )
        checked.append(items)
    return checked


def move_to_end(array: Array, axes: Sizes) -> Array:
    return np.moveaxis(array, axes, range(-len(axes), 0))


def resolve_order(order: Any, arrays: list[Array]) -> str:
    """Return "C", "F" or "K"."""
    if not isinstance(order, str | None):
        raise TypeError(f"order must be str, not {type(order).__name__}")
    letter = "K" if order is None else order.upper()
    if letter not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    if letter == "A":
        return "F" if all(array.flags.f_contiguous for array in arrays) else "C"
    return letter


def allocate(stack: Sizes, core: Sizes, dtype: DType, order: str, inputs: list[Array]) -> Array:
    """Allocate a result. For "K", each matrix is C-ordered and the stack follows the inputs."""
    shape = stack + core
    if order == "F":
        return np.empty(shape, dtype, "F")
    if len(stack) < 2 or order == "C" or 0 in shape:
        return np.empty(shape, dtype)
    axes = _outermost_first(stack, inputs)
    strides, step = [0] * len(shape), dtype.itemsize
    for axis in reversed([*axes, *range(len(stack), len(shape))]):
        strides[axis], step = step, step * shape[axis]
    return np.ndarray(shape, dtype, strides=strides)  # Unlike a transposed view, it owns its data.


def _outermost_first(stack: Sizes, inputs: list[Array]) -> list[int]:
    """Order the axes of the stack as NumPy's iterator does, by showing it a miniature."""
    miniatures = [
        as_strided(x, [min(size, 2) for size in x.shape[:-2]], x.strides[:-2]) for x in inputs
    ]
    probe = np.nditer([*miniatures, None], op_dtypes=[*(None for _ in inputs), "b"]).operands[-1]
    return sorted(range(len(stack)), key=lambda axis: -probe.strides[axis])


def wrap(result: Array, inputs: tuple[Any, Any], *, as_scalar: bool) -> Any:
    """Give a new result the class of the input with the highest `__array_priority__`."""
    candidates = [
        (getattr(x, "__array_priority__", 0.0), type(x) is not np.ndarray, -position)
        for position, x in enumerate(inputs)
        if hasattr(x, "__array_wrap__") and not isinstance(x, _SCALAR_TYPES)
    ]
    _, is_special, position = max(candidates, default=(0.0, False, 0))
    if not is_special:
        return result[()] if as_scalar else result
    wrapper = inputs[-position].__array_wrap__
    context = (np.matmul, inputs, 0)
    # Classes written for NumPy 1 take fewer arguments.
    for arguments in ((context, as_scalar), (context,)):
        try:
            return wrapper(result, *arguments)
        except TypeError:
            continue
    return wrapper(result)
