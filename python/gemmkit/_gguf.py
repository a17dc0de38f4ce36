"""ggml's blocks of quantised weights as codes, scales and offsets.

A decoder takes the bytes of one block in each row. Its codes have one row for each block too.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gemmkit import _stored
from gemmkit._arrays import Array
from gemmkit._extras import import_extra
from gemmkit._quantize import ActivationType, Quantized
from gemmkit._values import listed

_Parts = tuple[Array, Array, Array | None]
_PLAIN_TYPES = ("F16", "F32", "F64", "I8", "I16", "I32", "I64")


def _half(blocks: Array, first: int) -> Array:
    return blocks[:, first : first + 2].copy().view("<f2").astype(np.float32)


def _fields(packed: Array, run: int, bits: int) -> Array:
    """Each run of bytes has that many codes in its low bits, and the next ones above them."""
    runs = packed.reshape(len(packed), -1, 1, run)
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, np.newaxis]
    fields: Array = (runs >> shifts & (1 << bits) - 1).reshape(len(packed), -1)
    return fields


def _decode_q4_0(blocks: Array) -> _Parts:
    return _fields(blocks[:, 2:], 16, 4).view(np.int8) - 8, _half(blocks, 0), None


def _decode_q4_1(blocks: Array) -> _Parts:
    return _fields(blocks[:, 4:], 16, 4), _half(blocks, 0), _half(blocks, 2)


def _decode_q8_0(blocks: Array) -> _Parts:
    return blocks[:, 2:].view(np.int8), _half(blocks, 0), None


def _decode_q4_k(blocks: Array) -> _Parts:
    # Eight scales and eight minima of 6 bits. The last four of each borrow the others' top bits.
    scales, minima, rest = blocks[:, 4:8], blocks[:, 8:12], blocks[:, 12:16]
    scales = np.hstack([scales & 63, rest & 15 | scales >> 6 << 4])
    minima = np.hstack([minima & 63, rest >> 4 | minima >> 6 << 4])
    return _fields(blocks[:, 16:], 32, 4), _half(blocks, 0) * scales, -(_half(blocks, 2) * minima)


def _decode_q6_k(blocks: Array) -> _Parts:
    codes = _fields(blocks[:, :128], 64, 4) | _fields(blocks[:, 128:192], 32, 2) << 4
    return codes.view(np.int8) - 32, _half(blocks, 208) * blocks[:, 192:208].view(np.int8), None


class _BlockFormat(NamedTuple):
    block_bytes: int
    bits: int
    group: int
    decode: Callable[[Array], _Parts]


_FORMATS = {
    "Q4_0": _BlockFormat(18, 4, 32, _decode_q4_0),
    "Q4_1": _BlockFormat(20, 4, 32, _decode_q4_1),
    "Q8_0": _BlockFormat(34, 8, 32, _decode_q8_0),
    "Q4_K": _BlockFormat(144, 4, 32, _decode_q4_k),
    "Q6_K": _BlockFormat(210, 8, 16, _decode_q6_k),
}


def load(path: str, activations: ActivationType) -> dict[str, Any]:
    library = import_extra("gguf", "gguf")
    try:
        reader = library.GGUFReader(path)
    except (ValueError, LookupError, OverflowError, MemoryError) as error:
        raise ValueError(f"It is a damaged GGUF file ({error}).") from error
    if reader.byte_order != "I":
        raise ValueError("It is a GGUF file of the other byte order.")
    for tensor in reader.tensors:  # Before the long work.
        kind = tensor.tensor_type.name
        if kind not in (*_FORMATS, *_PLAIN_TYPES, "BF16"):
            raise ValueError(
                f"{tensor.name!r} has the type {kind}, "
                f"but a quantised one must be {listed(_FORMATS)}."
            )
        if kind in _FORMATS and tensor.data.ndim != 2:
            raise ValueError(f"{tensor.name!r} is quantised, but is not a matrix.")
    return {tensor.name: _convert(tensor, activations) for tensor in reader.tensors}


def _convert(tensor: Any, activations: ActivationType) -> Any:
    kind, data = tensor.tensor_type.name, np.asarray(tensor.data)
    if kind not in _FORMATS:
        return (data.view(_stored.dtype_named("bfloat16")) if kind == "BF16" else data).copy()
    block_bytes, bits, group, decode = _FORMATS[kind]
    with np.errstate(all="ignore"):
        parts = decode(data.reshape(-1, block_bytes))
    codes, scales, offsets = (x if x is None else x.reshape(len(data), -1).T for x in parts)
    try:
        return Quantized.from_codes(
            codes, scales, offsets, bits=bits, group=group, activations=activations
        )
    except ValueError as error:
        raise ValueError(f"{tensor.name!r} is damaged: {error}") from error
