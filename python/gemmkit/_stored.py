"""The portable form of packed operands in pickles: little-endian, row by row."""

import importlib
import sys
from typing import Any

import numpy as np

from gemmkit._arrays import Array
from gemmkit._dtypes import DType

VERSION = 1


def check_version(state: dict[str, Any]) -> None:
    if state.get("version") != VERSION:
        raise ValueError(
            f"This packed operand was stored in format {state.get('version')}, "
            f"but this gemmkit reads only format {VERSION}."
        )


def _little_endian(array: Array) -> Array:
    return array if sys.byteorder == "little" else array.byteswap()


def to_bytes(array: Array) -> bytes:
    return _little_endian(array).tobytes()


def from_bytes(data: bytes, dtype_name: str, shape: tuple[int, int]) -> Array:
    dtype = dtype_named(dtype_name)
    expected = shape[0] * shape[1] * dtype.itemsize
    if len(data) != expected:
        raise ValueError(
            f"This stored operand is damaged: it has {len(data)} bytes where {expected} belong."
        )
    return _little_endian(np.frombuffer(data, dtype).reshape(shape))


def dtype_named(name: str) -> DType:
    if name == "bfloat16":
        importlib.import_module("ml_dtypes")  # Teaches NumPy the name.
    return np.dtype(name)
