"""The tensors of a GGUF model, with every matrix ready for `x @ w`.

ggml stores a matrix with one row for each output, so `w` is the transpose of what is in the file.
"""

import math
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gemmkit import _stored
from gemmkit._arrays import Array, Sizes
from gemmkit._extras import import_extra
from gemmkit._ggml_blocks import BLOCK_TYPES, BlockType
from gemmkit._gguf_header import MAX_TENSORS, Header, TensorInfo, check_limit, damaged, read_header
from gemmkit._packed import pack_rhs
from gemmkit._quantize import ActivationType, Quantized
from gemmkit._text import located

# By their numbers in ggml.
_PLAIN_TYPES = {
    0: BlockType("float32", 1, 4),
    1: BlockType("float16", 1, 2),
    24: BlockType("int8", 1, 1),
    25: BlockType("int16", 1, 2),
    26: BlockType("int32", 1, 4),
    27: BlockType("int64", 1, 8),
    28: BlockType("float64", 1, 8),
    30: BlockType("bfloat16", 1, 2),
}
# Weights decoded at once: few enough for the temporaries to stay in the cache.
_SLAB_WEIGHTS = 1 << 18


def load(file: BinaryIO, path: Path, activations: ActivationType) -> dict[str, Any]:
    header = _checked_header(file)
    if header.settings.get("split.count", 1) in (0, 1):  # Merged shards leave a 0.
        _check_names(header.tensors)
        return _read_tensors(file, header, activations)
    shards = _shard_paths(path, header)
    tensors = []
    for number, shard in enumerate(shards):  # Find any fault before the long work.
        with shard.open("rb") as part, located(f"In {shard.name!r}"):
            tensors += _shard_header(part, number, header).tensors
    _check_names(tensors)
    expected = header.settings.get("split.tensors.count", len(tensors))
    if len(tensors) != expected:
        raise damaged(f"its shards have {len(tensors)} tensors where {expected} belong")
    loaded: dict[str, Any] = {}
    for number, shard in enumerate(shards):
        with shard.open("rb") as part, located(f"In {shard.name!r}"):
            loaded |= _read_tensors(part, _shard_header(part, number, header), activations)
    return loaded


def _shard_paths(path: Path, header: Header) -> list[Path]:
    count = header.settings["split.count"]
    ending = f"-{header.settings.get('split.no', 0) + 1:05}-of-{count:05}.gguf"
    if count < 0 or not path.name.endswith(ending):
        raise ValueError(
            f"It is one of {count} shards, and the others are found only if its name ends in "
            f"{ending}."
        )
    stem = path.name.removesuffix(ending)
    names = (f"{stem}-{number + 1:05}-of-{count:05}.gguf" for number in range(count))
    return [_stored.shard_path(path.parent, name) for name in names]


def _shard_header(file: BinaryIO, number: int, given: Header) -> Header:
    header = _checked_header(file)
    if header.settings.get("split.no") != number:
        raise ValueError(f"It is not shard {number + 1}, as its name says.")
    for key in ("split.count", "split.tensors.count"):
        if header.settings.get(key) != given.settings.get(key):
            raise ValueError(f"It belongs to another model: its {key} differs.")
    return header


def _check_names(tensors: list[TensorInfo]) -> None:
    seen = set()
    for tensor in tensors:
        if tensor.name in seen:
            raise damaged(f"{tensor.name!r:.80} is there twice")
        seen.add(tensor.name)


def _checked_header(file: BinaryIO) -> Header:
    """No two tensors may share bytes, so a small file cannot ask for much work or memory."""
    header = read_header(file)
    end = 0
    matrices = 0
    for tensor in sorted(header.tensors, key=lambda tensor: tensor.start):
        name = f"{tensor.name!r:.80}"
        kind = _type_of(tensor)
        # Writers differ on whether they swap the bytes of what NumPy has no type for.
        if header.is_big_endian and (kind.weights > 1 or kind.name == "bfloat16"):
            raise ValueError(f"{name} is {kind.name}, which is read only from little-endian files.")
        if math.prod(tensor.shape[-1:]) % kind.weights:
            raise damaged(f"the rows of {name} are not whole blocks of {kind.name}")
        if size := math.prod(tensor.shape) // kind.weights * kind.size:
            if tensor.start < end:
                raise damaged(f"{name} overlaps another tensor")
            end = tensor.start + size
            if end > header.file_size:
                raise damaged(f"{name} goes past its end, at {header.file_size} bytes")
            matrices += math.prod(tensor.shape[:-2]) if kind.decode else 1
        elif 8 * math.prod(filter(None, tensor.shape)) > sys.maxsize:
            raise damaged(f"{name} has a shape that no array can have")
    check_limit(matrices, MAX_TENSORS, "matrices")
    return header


def _type_of(tensor: TensorInfo) -> BlockType:
    number = tensor.type_number
    if known := _PLAIN_TYPES.get(number) or BLOCK_TYPES.get(number):
        return known
    library = import_extra("gguf", "gguf")  # It may be newer than gemmkit.
    name = f"number {number}"
    try:
        member = library.GGMLQuantizationType(number)
        name = member.name
        kind = BlockType(name, *library.GGML_QUANT_SIZES[member])
        _dequantize_by_library(name, np.zeros(kind.size, np.uint8))
    except (ValueError, NotImplementedError):
        raise ValueError(
            f"{tensor.name!r:.80} has the type {name}, "
            "which neither gemmkit nor this version of the gguf package can dequantise."
        ) from None
    return kind


def _dequantize_by_library(name: str, data: Array) -> Array:
    """Return the weights of these blocks as one row. The library is quickest on a single row."""
    library = import_extra("gguf", "gguf")
    weights: Array = library.dequantize(data.reshape(1, -1), library.GGMLQuantizationType[name])
    return weights


def _read_tensors(file: BinaryIO, header: Header, activations: ActivationType) -> dict[str, Any]:
    loaded = {}
    for tensor in header.tensors:
        file.seek(min(tensor.start, header.file_size))  # An empty one may be anywhere.
        kind = _type_of(tensor)
        with located(f"{tensor.name!r:.80} is damaged"), np.errstate(all="ignore"):
            if kind.decode and len(tensor.shape) > 1 and all(tensor.shape):
                loaded[tensor.name] = _read_stack(file, kind, tensor.shape, activations)
                continue
            if tensor.type_number in _PLAIN_TYPES:
                array = _read_plain(file, kind, tensor.shape, header.is_big_endian)
            else:
                array = _read_dequantized(file, kind, tensor.shape)
        loaded[tensor.name] = array.mT if array.ndim > 1 else array
    return loaded


def _read_plain(file: BinaryIO, kind: BlockType, shape: Sizes, is_big_endian: bool) -> Array:
    array = _stored.read_array(file, _stored.ArrayType(shape, _stored.dtype_named(kind.name)))
    return array if is_big_endian == (sys.byteorder == "big") else array.byteswap(inplace=True)


def _read_bytes(file: BinaryIO, *shape: int) -> Array:
    return _stored.read_array(file, _stored.ArrayType(shape, np.dtype(np.uint8)))


def _read_dequantized(file: BinaryIO, kind: BlockType, shape: Sizes) -> Array:
    array = np.empty(shape, np.float32)
    blocks = array.reshape(-1, kind.weights)
    step = _SLAB_WEIGHTS // kind.weights
    for first in range(0, len(blocks), step):
        some = blocks[first : first + step]
        if kind.decode:
            some[:] = _read_matrix(file, kind, some.shape, None).unpack().T
        else:
            data = _read_bytes(file, len(some), kind.size)
            some[:] = _dequantize_by_library(kind.name, data).reshape(some.shape)
    return array


def _read_stack(file: BinaryIO, kind: BlockType, shape: Sizes, activations: ActivationType) -> Any:
    if len(shape) == 2:
        return _read_matrix(file, kind, shape, activations)
    return [_read_stack(file, kind, shape[1:], activations) for _ in range(shape[0])]


def _read_matrix(
    file: BinaryIO, kind: BlockType, shape: Sizes, activations: ActivationType
) -> Quantized:
    width, depth = shape
    slabs = _decoded_slabs(file, kind, width, depth)
    codes, scales, offsets = next(slabs)
    group = depth // len(scales)
    weights = Quantized(
        codes, False, scales, kind.bits, group, offsets, activations is not None, -1, width
    )
    first = codes.shape[1]
    for codes, scales, offsets in slabs:
        weights._fill(first, codes.shape[1], codes, scales, offsets)
        first += codes.shape[1]
    return weights


@cache
def _panel_width() -> int:
    return pack_rhs(np.empty((0, 0), np.float32))._panel_width


def _decoded_slabs(
    file: BinaryIO, kind: BlockType, width: int, depth: int
) -> Iterator[tuple[Array, Array, Array | None]]:
    """Give the codes, scales and offsets of a few whole panels at a time."""
    assert kind.decode
    step = _panel_width() * max(1, _SLAB_WEIGHTS // (depth * _panel_width()))
    for first in range(0, width, step):
        count = min(step, width - first)
        rows = _read_bytes(file, count, depth // kind.weights, kind.size)
        codes, scales, offsets = kind.decode(np.ascontiguousarray(rows.transpose(1, 2, 0)))
        if not all(np.isfinite(x).all() for x in (scales, offsets) if x is not None):
            raise ValueError("one of its scales is not finite.")
        yield (
            codes.reshape(-1, count),
            scales.reshape(-1, count),
            None if offsets is None else offsets.reshape(-1, count),
        )
