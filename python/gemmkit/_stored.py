"""Operands as pickles and files hold them: little-endian, row by row, and checked when read."""

import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from gemmkit._arrays import Array, Sizes
from gemmkit._dtypes import DType
from gemmkit._extras import import_extra

VERSION = 2  # Format 1 has no offsets, unsigned codes or int8 activations.
_READ_BYTES = 1 << 24  # Ctrl-C is heard between reads.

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


def little_endian(array: Array) -> Array:
    return array if sys.byteorder == "little" else array.byteswap()


def to_bytes(array: Array) -> bytes:
    return little_endian(array).tobytes()


def from_bytes(data: bytes | memoryview, dtype_name: str, shape: tuple[int, ...]) -> Array:
    dtype = dtype_named(dtype_name)
    expected = math.prod(shape) * dtype.itemsize
    if len(data) != expected:
        raise _damaged(f"it has {len(data)} bytes where {expected} belong")
    return little_endian(np.frombuffer(data, dtype).reshape(shape))


def dtype_named(name: str) -> DType:
    if name == "bfloat16":
        import_extra("ml_dtypes", "bfloat16")  # Teaches NumPy the name.
    return np.dtype(name)


def bytes_of(array: Array) -> memoryview:
    """Return the memory of a contiguous array."""
    return array.reshape(-1).view(np.uint8).data


def read_array(file: BinaryIO, kind: ArrayType) -> Array:
    """Read the file's next bytes straight into a new array."""
    array = np.empty(*kind)
    memory = bytes_of(array)
    for first in range(0, len(memory), _READ_BYTES):
        piece = memory[first : first + _READ_BYTES]
        if file.readinto(piece) != len(piece):  # type: ignore[attr-defined]
            raise ValueError("The file was cut short while it was read.")
    return array


def shard_path(folder: Path, name: str) -> Path:
    path = folder / name
    if not os.path.isfile(path):
        raise ValueError(f"Its shard {name!r:.150} is missing.")
    return path
