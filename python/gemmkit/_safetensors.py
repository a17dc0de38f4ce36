"""The safetensors container: the length of a JSON header, the header, and the tensors' bytes.

The library of that name holds a whole file in memory, and ends the process if there is too little.
"""

import json
import os
from collections.abc import Mapping
from typing import Any, BinaryIO, NamedTuple

from gemmkit import _stored
from gemmkit._arrays import Array

MAX_JSON_BYTES = 100_000_000  # The format's own limit for a header.
METADATA = "__metadata__"
_MAX_AXES = 64  # NumPy's limit.
_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_CODES = {name: code for code, name in _DTYPES.items()}


class Placement(NamedTuple):
    """Where a tensor is in its file."""

    start: int
    kind: _stored.ArrayType

    def read(self, file: BinaryIO) -> Array:
        file.seek(self.start)
        return _stored.little_endian(_stored.read_array(file, self.kind))


def lay_out(tensors: Mapping[str, _stored.ArrayType]) -> dict[str, Any]:
    """Return the header's entries. Wide types come first, so that every tensor is aligned."""
    entries = {}
    start = 0
    for name, kind in sorted(tensors.items(), key=lambda item: -item[1].dtype.itemsize):
        entries[name] = {
            "dtype": _CODES[kind.dtype.name],
            "shape": kind.shape,
            "data_offsets": (start, start + kind.nbytes),
        }
        start += kind.nbytes
    return entries


def format_header(entries: dict[str, Any], metadata: dict[str, str], size: int = 0) -> bytes:
    """Return all that comes before the tensors, padded to at least `size` bytes."""
    header = {METADATA: metadata, **entries}
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text = text.ljust(max(size - 8, len(text) + -len(text) % 8))
    if len(text) > MAX_JSON_BYTES:
        raise ValueError(f"The names and shapes take more than {MAX_JSON_BYTES} bytes.")
    return len(text).to_bytes(8, "little") + text


def parse_json(text: bytes | str) -> dict[str, Any]:
    try:
        value = json.loads(text, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise ValueError("Its JSON is nested too deeply.") from None
    except ValueError as error:
        raise ValueError(f"Its JSON is damaged ({error}).") from error
    if not isinstance(value, dict):
        raise ValueError("Its JSON is not an object.")
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"{name!r:.80} is there twice")
        found[name] = value
    return found


def read_header(file: BinaryIO) -> tuple[dict[str, Any], dict[str, Placement]]:
    """Return the metadata and the tensors, which are checked to fill the file exactly."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    length = int.from_bytes(file.read(8), "little")
    if not len("{}") <= length <= MAX_JSON_BYTES or size < 8:
        raise ValueError(
            "It is damaged, or neither safetensors nor GGUF: "
            f"it does not begin with a header of at most {MAX_JSON_BYTES} bytes."
        )
    if 8 + length > size:
        raise ValueError("It is cut short within its header.")
    header = parse_json(file.read(length))
    metadata = header.pop(METADATA, None) or {}
    if not isinstance(metadata, dict):
        raise ValueError("Its metadata is damaged.")
    end = 8 + length
    placements = {name: _placement(name, header[name], end) for name in sorted(header)}
    for name, placement in sorted(placements.items(), key=lambda x: (x[1].start, x[1].kind.nbytes)):
        if placement.start != end:
            raise ValueError(f"{name!r:.80} does not begin where the tensor before it ends.")
        end += placement.kind.nbytes
    if end != size:
        state = "cut short" if size < end else "damaged"
        raise ValueError(f"It is {state}: it has {size} bytes where {end} belong.")
    return metadata, placements


def is_shape(value: object) -> bool:
    return isinstance(value, list) and len(value) <= _MAX_AXES and all(map(_stored.is_size, value))


def _placement(name: str, entry: object, data_start: int) -> Placement:
    fields = entry if isinstance(entry, dict) else {}
    code, shape, offsets = (fields.get(key, "") for key in ("dtype", "shape", "data_offsets"))
    if not (isinstance(code, str) and is_shape(shape) and is_shape(offsets) and offsets):
        raise ValueError(f"{name!r:.80} has no valid type, shape and offsets.")
    if code not in _DTYPES:
        raise ValueError(f"{name!r:.80} has the type {code!r:.20}, which NumPy lacks.")
    kind = _stored.ArrayType(tuple(shape), _stored.dtype_named(_DTYPES[code]))
    if offsets[1:] != [offsets[0] + kind.nbytes]:
        raise ValueError(f"The offsets of {name!r:.80} do not fit its shape.")
    return Placement(data_start + offsets[0], kind)
