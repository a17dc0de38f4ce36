"""Anything that holds a strided array, seen as a plain ndarray without a copy."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gemmkit import _native
from gemmkit._dlpack import from_dlpack, is_immutable
from gemmkit._values import type_name

Array: TypeAlias = NDArray[Any]
Factor: TypeAlias = Array | _native.PackedStorage
Sizes: TypeAlias = tuple[int, ...]


def is_masked(value: object) -> bool:
    # There are no masked arrays until numpy.ma is imported, which is slow.
    return isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def _is_tensor(value: object) -> bool:
    return not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__")


def as_array(name: str, value: Any) -> Array:
    """Return an ndarray that shares the memory of `value`, or raise TypeError."""
    if is_masked(value):
        raise TypeError(f"{name} is a masked array, and its mask would be ignored.")
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if _is_tensor(value):
        return from_dlpack(name, value)
    try:
        buffer = memoryview(value)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be an array, not {type_name(value)}.") from None
    return np.asarray(buffer)


def as_output(name: str, value: Any) -> Array:
    """Like `as_array`, but the array is read-only if `value` may not be written."""
    array = as_array(name, value)
    if _is_tensor(value) and array.flags.writeable and is_immutable(value, array):
        array.flags.writeable = False
    return array


def unpacked(operand: Any) -> Any:
    is_packed = isinstance(operand, _native.PackedStorage)
    return operand.unpack() if is_packed else operand


def to_array(name: str, value: Any) -> Array:
    """Like np.asarray, but a tensor is never copied, and bytes are numbers and not a string."""
    is_bytes = isinstance(value, bytes) and not isinstance(value, np.bytes_)
    return as_array(name, value) if is_bytes or _is_tensor(value) else np.asarray(value)
