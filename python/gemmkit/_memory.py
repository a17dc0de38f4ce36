"""Where arrays lie in memory: bounds, aliasing and overlap."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gemmkit import _native
from gemmkit._arrays import Array, as_output, to_array
from gemmkit._values import LARGEST_INDEX, check_integer

# Deciding overlap is NP-complete. This many steps take some milliseconds, and settle any two
# arrays that slicing can make.
_MAX_OVERLAP_STEPS = 200_000


def _reach(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """Return the offsets of the lowest and the highest element from the first."""
    spans = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(span for span in spans if span < 0), sum(span for span in spans if span > 0)


def _shortfall(before: int, after: int, unit: str) -> str:
    count, where = (before, "before the start") if before > 0 else (after, "past the end")
    return f"reaches {count} {unit}{'s' * (count != 1)} {where} of its buffer"


def check_in_bounds(name: str, array: Array) -> None:
    """Raise ValueError if a view reaches outside the memory that it was made from."""
    if _native.is_in_bounds(array):
        return
    problem = "reaches outside the address space"
    if bounds := _native.buffer_bounds(array):
        address = array.__array_interface__["data"][0]
        lowest, highest = _reach(array.shape, array.strides)
        before, after = bounds[0] - address - lowest, address + highest + array.itemsize - bounds[1]
        problem = _shortfall(before, after, "byte")
    raise ValueError(f"{name} of shape {array.shape} and strides {array.strides} {problem}.")


def checked_array(name: str, value: object) -> Array:
    """Convert an operand as `to_array` does, and check its bounds."""
    array = to_array(name, value)
    check_in_bounds(name, array)
    return array


def shares_memory(x: Array, y: Array) -> bool | None:
    """Tell whether two arrays have a byte in common, or None if it would take too long."""
    try:
        return np.shares_memory(x, y, _MAX_OVERLAP_STEPS)  # type: ignore[arg-type]
    except (np.exceptions.TooHardError, OverflowError):
        return None


def aliases_itself(array: Array) -> bool | None:
    """Tell whether two elements have a byte in common, or None if it would take too long."""
    if array.flags.forc:
        return False
    # Two elements first differ along some axis. Shift both so that one has index 0 up to there.
    verdict: bool | None = False
    while array.ndim:
        shared = shares_memory(array[:1], array[1:])
        if shared:
            return True
        if shared is None:
            verdict = None
        array = array[0, ...]
    return verdict


def check_writable(name: str, array: Array) -> None:
    """Raise ValueError unless every element can be given a value of its own."""
    aliased = aliases_itself(array)
    if aliased is not False:
        raise ValueError(
            f"{name} of shape {array.shape} and strides {array.strides} "
            f"{'has' if aliased else 'may have'} elements that share memory with each other."
        )
    # Unlike `flags.writeable`, this does not warn about a result of np.broadcast_arrays.
    if array.__array_interface__["data"][1]:
        raise ValueError(f"{name} is read-only.")


def check_disjoint(written_name: str, written: Array, other_name: str, other: Array) -> None:
    shared = shares_memory(written, other)
    if shared is not False:
        raise ValueError(
            f"{written_name} {'shares' if shared else 'may share'} memory with {other_name}."
        )


def view(buffer: Any, shape: Sequence[int], strides: Sequence[int], *, offset: int = 0) -> Array:
    """Return a matrix, or a stack of them, over a flat array, checked to stay inside it.

    Element (i, j) is `buffer[offset + i * strides[0] + j * strides[1]]`. Strides count elements
    and may be negative or zero. Nothing is copied.
    """
    flat = as_output("buffer", buffer)
    if flat.ndim != 1 or not flat.flags.c_contiguous:
        raise ValueError(
            "buffer must be one-dimensional and contiguous, "
            f"but it has shape {flat.shape} and strides {flat.strides}."
        )
    if flat.dtype.hasobject:
        raise TypeError("buffer must hold numbers, not Python objects.")
    check_in_bounds("buffer", flat)
    shape = tuple(check_integer("Each size", size, 0) for size in shape)
    strides = tuple(check_integer("Each stride", stride) for stride in strides)
    offset = check_integer("offset", offset)
    if len(shape) != len(strides):
        raise ValueError(f"shape {shape} and strides {strides} must have the same length.")

    what = f"A view of shape {shape} and strides {strides} at offset {offset}"
    if math.prod(filter(None, shape)) * flat.itemsize > LARGEST_INDEX:
        raise ValueError(f"{what} is too large: its size in bytes overflows 64 bits.")
    if 0 in shape:
        return flat[:0].reshape(shape)
    lowest, highest = _reach(shape, strides)
    before, after = -(offset + lowest), offset + highest + 1 - flat.size
    if before > 0 or after > 0:
        raise ValueError(f"{what} {_shortfall(before, after, 'element')}.")
    byte_strides = [
        stride * flat.itemsize * (size > 1) for size, stride in zip(shape, strides, strict=True)
    ]
    return np.ndarray(shape, flat.dtype, flat, offset * flat.itemsize, byte_strides)
