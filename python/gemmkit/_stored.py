"""The portable form of packed operands in pickles and files: little-endian, row by row."""

import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gemmkit._arrays import Array, Sizes
from gemmkit._dtypes import DType
from gemmkit._extras import import_extra

VERSION = 2  # Format 1 has no offsets, unsigned codes or int8 activations.

Check = Callable[[Any], bool]


class ArrayType(NamedTuple):
    shape: Sizes
    dtype: DType

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def _damaged(cause: str) -> ValueError:
    return ValueError(f"This stored operand is damaged: {cause}.")


def is_size(value: object) -> bool:
    return type(value) is int and 0 <= value <= sys.maxsize


def is_bytes(value: object) -> bool:
    return isinstance(value, bytes | memoryview)


def is_among(*choices: object) -> Check:
    return lambda value: any(type(value) is type(x) and value == x for x in choices)


def _is_shape(value: object) -> bool:
    # NumPy limits the bytes along an axis even of an empty array, and an element may take 16.
    return (
        isinstance(value, tuple)
        and len(value) == 2
        and all(is_size(side) and is_size(16 * side) for side in value)
    )


def check_state(state: Any, **checks: Check) -> None:
    """Raise ValueError unless it has a known version, a shape, and a valid value for each check."""
    if not isinstance(state, dict) or not is_size(state.get("version")):
        raise _damaged("it states no format")
    if not 1 <= state["version"] <= VERSION:
        raise ValueError(
            f"This packed operand was stored in format {state['version']}, "
            f"but this gemmkit reads only formats 1 to {VERSION}."
        )
    for name, is_valid in {"shape": _is_shape, **checks}.items():
        if not is_valid(state.get(name)):
            raise _damaged(f"it has no valid {name}")


def _little_endian(array: Array) -> Array:
    return array if sys.byteorder == "little" else array.byteswap()


def to_bytes(array: Array) -> bytes:
    return _little_endian(array).tobytes()


def from_bytes(data: bytes | memoryview, dtype_name: str, shape: tuple[int, ...]) -> Array:
    dtype = dtype_named(dtype_name)
    expected = math.prod(shape) * dtype.itemsize
    if len(data) != expected:
        raise _damaged(f"it has {len(data)} bytes where {expected} belong")
    return _little_endian(np.frombuffer(data, dtype).reshape(shape))


def dtype_named(name: str) -> DType:
    if name == "bfloat16":
        import_extra("ml_dtypes", "bfloat16")  # Teaches NumPy the name.
    return np.dtype(name)
