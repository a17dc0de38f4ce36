"""`save` and `load`: named weights in safetensors, with a description of each packed operand."""

import json
import os
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from gemmkit import _gguf, _safetensors, _stored
from gemmkit._arrays import Array, as_array
from gemmkit._dtypes import FLOATS, INTEGERS, check_dtype
from gemmkit._files import check_writable, write_pieces
from gemmkit._memory import check_in_bounds
from gemmkit._packed import Packed
from gemmkit._quantize import ActivationType, Quantized, check_activations
from gemmkit._safetensors import Placement
from gemmkit._text import located
from gemmkit._values import type_name

_VERSION = 2  # Format 1 has no lists.
_KINDS: dict[str, type[Packed]] = {"packed": Packed, "quantized": Quantized}
# Not every reader of safetensors has these, so their bytes are stored.
_AS_BYTES = ("bfloat16", "complex64", "complex128")
_LONGEST_CHECKSUM = 2**32 - 1
_PIECE_ELEMENTS = 1 << 16


class _Source(NamedTuple):
    """A value to save, and where its entry keeps the checksums of its parts."""

    name: str
    value: Packed | Array
    checksums: dict[str, int]


def save(path: str | os.PathLike[str], mapping: Mapping[str, Any]) -> None:
    """Write named packed operands, arrays and lists of them to a safetensors file for any CPU."""
    target = Path(path)
    check_writable(target)
    contents = _Contents()
    for name, value in mapping.items():
        if not isinstance(name, str):
            raise TypeError(f"A name must be a string, not {type_name(name)}.")
        contents.entries[name] = contents.describe(name, value)
    write_pieces(target, contents.pieces())


class _Contents:
    """A file to be written. Only one value at a time is unpacked, when its turn comes."""

    def __init__(self) -> None:
        self.entries: dict[str, Any] = {}
        self._tensors: dict[str, _stored.ArrayType] = {}
        self._sources: list[_Source] = []

    def describe(self, name: str, value: Any) -> dict[str, Any]:
        if isinstance(value, list):
            items = [self.describe(f"{name}.{place}", item) for place, item in enumerate(value)]
            return {"kind": "list", "items": items}
        if isinstance(value, Packed):
            kind = "quantized" if isinstance(value, Quantized) else "packed"
            entry = {"kind": kind, **value._fields()}
            parts = value._part_types()
        else:
            value = as_array(repr(name), value.detach() if hasattr(value, "detach") else value)
            check_dtype(repr(name), value.dtype, FLOATS + INTEGERS)
            check_in_bounds(repr(name), value)
            entry = {"kind": "array", "shape": value.shape, "dtype": value.dtype.name}
            parts = {"values": _stored.ArrayType(value.shape, value.dtype)}
        for part, array_type in parts.items():
            self._add_tensor(_key(name, part), array_type)
        checksums = dict.fromkeys(parts, _LONGEST_CHECKSUM)
        self._sources.append(_Source(name, value, checksums))
        return entry | {"crc32": checksums}

    def _add_tensor(self, key: str, kind: _stored.ArrayType) -> None:
        if key in self._tensors or key == _safetensors.METADATA:
            raise ValueError(f"The name {key!r} is taken: a packed operand's parts add a suffix.")
        as_bytes = _stored.ArrayType((kind.nbytes,), np.dtype(np.uint8))
        self._tensors[key] = as_bytes if kind.dtype.name in _AS_BYTES else kind

    def _metadata(self, checksum: int) -> dict[str, str]:
        description = {"version": _VERSION, "entries": self.entries, "crc32": checksum}
        return {"format": "gemmkit", "gemmkit": json.dumps(description)}

    def pieces(self) -> Iterator[tuple[int, bytes]]:
        """Give offsets and their bytes. The header comes last, in room for any checksums."""
        layout = _safetensors.lay_out(self._tensors)
        room = len(_safetensors.format_header(layout, self._metadata(_LONGEST_CHECKSUM)))
        starts = {key: room + entry["data_offsets"][0] for key, entry in layout.items()}
        for source in self._sources:
            yield from _pieces_of(source, starts)
        yield 0, _safetensors.format_header(layout, self._metadata(_checksum(self.entries)), room)


def _pieces_of(source: _Source, starts: dict[str, int]) -> Iterator[tuple[int, bytes]]:
    name, value, checksums = source
    for part, array in (value._parts() if isinstance(value, Packed) else {"values": value}).items():
        offset = starts[_key(name, part)]
        checksums[part] = 0
        for run in _runs_of(array):
            # A copy, so that the checksum is of what is written even if a thread changes the array.
            data = _stored.to_bytes(run)
            checksums[part] = zlib.crc32(data, checksums[part])
            yield offset, data
            offset += len(data)


def _runs_of(array: Array) -> Iterator[Array]:
    """Cut an array of any strides into small views that follow each other in row-major order."""
    if array.size <= _PIECE_ELEMENTS:
        yield array
    elif step := _PIECE_ELEMENTS // (array.size // len(array)):
        yield from (array[first : first + step] for first in range(0, len(array), step))
    else:
        for row in array:
            yield from _runs_of(row)


def _checksum(entries: object) -> int:
    return zlib.crc32(json.dumps(entries).encode())


def _key(name: str, part: str) -> str:
    return name if part == "values" else f"{name}.{part}"


def load(path: str | os.PathLike[str], *, activations: ActivationType = None) -> dict[str, Any]:
    """Read what `save` wrote, any other safetensors file, an index of such files, or GGUF.

    Every matrix of a GGUF file is ready for `x @ w`. Any file of a split model gives all of it.
    `activations="int8"` gives every `Quantized` that option; otherwise each keeps its own.
    """
    check_activations(activations)
    source = Path(path)
    with source.open("rb") as file, located(f"Cannot load {os.fspath(path)}"):
        start = file.read(32)
        file.seek(0)
        if start.startswith(b"GGUF"):
            return _gguf.load(file, source, activations)
        if start.startswith(b"version https://git-lfs"):
            raise ValueError("It is a Git LFS pointer; `git lfs pull` fetches the weights.")
        # These are the high bytes of a header's length. Text has no four zeros in a row.
        is_text = start[4:8] != bytes(4)
        if is_text and (source.suffix == ".json" or b"{" in start[:8]):
            return _load_shards(file, source.parent, activations)
        return _load_safetensors(file, activations)


def _load_safetensors(file: BinaryIO, activations: ActivationType) -> dict[str, Any]:
    metadata, placements = _safetensors.read_header(file)
    loaded = {}
    if "gemmkit" in (*metadata, metadata.get("format")):
        try:
            for name, entry in _read_description(metadata["gemmkit"]).items():
                loaded[name] = _restore(file, placements, name, entry, activations)
        except (AttributeError, KeyError, TypeError, RecursionError) as error:
            cause = f"{error!r:.100}"
            raise ValueError(f"The description of its contents is damaged ({cause}).") from error
    for name, placement in placements.items():  # Those that no description has claimed.
        if name in loaded:
            raise ValueError(f"{name!r:.80} is both a packed operand and a tensor.")
        loaded[name] = placement.read(file)
    return loaded


def _read_description(text: str) -> Any:
    description = _safetensors.parse_json(text)
    if description["version"] not in range(1, _VERSION + 1):
        raise ValueError(
            f"It has format {description['version']!r:.20}, "
            f"but this gemmkit reads only formats 1 to {_VERSION}."
        )
    if description["crc32"] != _checksum(description["entries"]):
        raise ValueError("The description of its contents is damaged: its checksum is wrong.")
    return description["entries"]


def _restore(
    file: BinaryIO,
    placements: dict[str, Placement],
    name: str,
    entry: dict[str, Any],
    activations: ActivationType,
) -> Any:
    """Read one value, and take its parts out of `placements`."""
    if entry["kind"] == "list":
        items = enumerate(entry["items"])
        return [_restore(file, placements, f"{name}.{i}", item, activations) for i, item in items]
    state = {**entry, "shape": tuple(entry["shape"])}
    for part, checksum in entry["crc32"].items():
        key = _key(name, part)
        start, kind = placements.pop(key)
        file.seek(start)
        state[part] = _stored.bytes_of(_stored.read_array(file, kind))
        if zlib.crc32(state[part]) != checksum:
            raise ValueError(f"{key!r:.80} is damaged: its checksum is wrong.")
    if entry["kind"] != "array":
        state["activations"] = activations or entry.get("activations")
        return _KINDS[entry["kind"]]._restore(state)
    if entry["dtype"] not in FLOATS + INTEGERS:
        raise ValueError(f"{name!r:.80} has the unknown type {entry['dtype']!r:.20}.")
    if not _safetensors.is_shape(entry["shape"]):
        raise ValueError(f"{name!r:.80} has no valid shape.")
    return _stored.from_bytes(state["values"], entry["dtype"], state["shape"])


def _load_shards(index: BinaryIO, folder: Path, activations: ActivationType) -> dict[str, Any]:
    """Read the files that a `model.safetensors.index.json` names."""
    shard_of = _read_index(index)
    shards = {name: _stored.shard_path(folder, name) for name in dict.fromkeys(shard_of.values())}
    loaded: dict[str, Any] = {}
    for shard, path in shards.items():
        with path.open("rb") as file, located(f"In {shard!r:.150}"):
            for name, value in _load_safetensors(file, activations).items():
                if shard_of.get(name, shard) != shard:  # The index chooses among copies.
                    continue
                if name in loaded:
                    raise ValueError(f"{name!r:.80} is in another shard too, and not in the index.")
                loaded[name] = value
    for name, shard in shard_of.items():
        if name not in loaded:
            raise ValueError(f"{name!r:.80} is missing from {shard!r:.150}.")
    return loaded


def _read_index(file: BinaryIO) -> dict[str, str]:
    size = os.fstat(file.fileno()).st_size
    if size > _safetensors.MAX_JSON_BYTES:
        raise ValueError(f"An index may have at most {_safetensors.MAX_JSON_BYTES} bytes.")
    shard_of = _safetensors.parse_json(file.read(size)).get("weight_map")
    if not isinstance(shard_of, dict) or not all(isinstance(x, str) for x in shard_of.values()):
        raise ValueError("It is JSON, but has no weight_map from names to safetensors files.")
    for shard in set(shard_of.values()):
        # Only the name is judged, by any system's rules: a hub's cache is made of symbolic links.
        name = PureWindowsPath(shard)
        if name.anchor or ".." in name.parts:
            raise ValueError(f"It names {shard!r:.150}, which is outside its folder.")
    return {name: os.path.normpath(shard) for name, shard in shard_of.items()}
