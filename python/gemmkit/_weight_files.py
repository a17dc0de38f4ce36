"""Files of named weights: safetensors with a description of each packed operand, and GGUF."""

import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gemmkit import _gguf, _stored
from gemmkit._arrays import Array, as_array
from gemmkit._dtypes import FLOATS, INTEGERS, check_dtype
from gemmkit._extras import import_extra
from gemmkit._files import check_writable, write_atomically
from gemmkit._memory import check_in_bounds
from gemmkit._packed import Packed
from gemmkit._quantize import ActivationType, Quantized, check_activations
from gemmkit._values import type_name

_VERSION = 1
_KINDS: dict[str, type[Packed]] = {"packed": Packed, "quantized": Quantized}
# Not every version of safetensors has these, so their bytes are stored.
_AS_BYTES = ("bfloat16", "complex64", "complex128")


def save(path: str | os.PathLike[str], mapping: Mapping[str, Any]) -> None:
    """Write named packed operands and arrays to a safetensors file that loads on any CPU."""
    target = Path(path)
    check_writable(target)
    entries: dict[str, dict[str, Any]] = {}
    tensors: dict[str, Array] = {}
    for name, value in mapping.items():
        if not isinstance(name, str):
            raise TypeError(f"A name must be a string, not {type_name(name)}.")
        entry, arrays = _take_apart(name, value)
        entries[name] = entry | {"crc32": {}}
        for part, array in arrays.items():
            key = _key(name, part)
            if key in tensors or key == "__metadata__":
                raise ValueError(
                    f"The name {key!r} is taken: a packed operand's parts add a suffix."
                )
            plain = np.asarray(array, order="C")
            entries[name]["crc32"][part] = zlib.crc32(_bytes_of(plain))
            is_foreign = plain.dtype.name in _AS_BYTES
            tensors[key] = np.asarray(_bytes_of(plain)) if is_foreign else plain
    description = json.dumps({"version": _VERSION, "entries": entries, "crc32": _checksum(entries)})
    library = import_extra("safetensors.numpy", "files")
    write_atomically(target, library.save(tensors, {"format": "gemmkit", "gemmkit": description}))


def _checksum(entries: object) -> int:
    return zlib.crc32(json.dumps(entries).encode())


def _key(name: str, part: str) -> str:
    return name if part == "values" else f"{name}.{part}"


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _take_apart(name: str, value: Any) -> tuple[dict[str, Any], dict[str, Array]]:
    if isinstance(value, Packed):
        fields, arrays = value._fields(), value._parts()
        kind = "quantized" if isinstance(value, Quantized) else "packed"
        return {"kind": kind, "version": 1, "shape": value.shape, **fields}, arrays
    array = as_array(repr(name), value.detach() if hasattr(value, "detach") else value)
    check_dtype(repr(name), array.dtype, FLOATS + INTEGERS)
    check_in_bounds(repr(name), array)
    return {"kind": "array", "shape": array.shape, "dtype": array.dtype.name}, {"values": array}


def load(path: str | os.PathLike[str], *, activations: ActivationType = None) -> dict[str, Any]:
    """Read what `save` wrote, any other safetensors file, or a GGUF file.

    A quantised matrix of a GGUF file becomes a `Quantized` of its transpose, ready for `x @ w`.
    `activations="int8"` gives every `Quantized` that option; otherwise each keeps its own.
    """
    check_activations(activations)
    with Path(path).open("rb") as file:
        is_gguf = file.read(4) == b"GGUF"
    try:
        return (_gguf.load if is_gguf else _load_safetensors)(os.fspath(path), activations)
    except ValueError as error:
        raise ValueError(f"Cannot load {os.fspath(path)}: {error}") from error


def _load_safetensors(path: str, activations: ActivationType) -> dict[str, Any]:
    library = import_extra("safetensors", "files")
    try:
        with library.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if "gemmkit" not in (*metadata, metadata.get("format")):
                return {name: _read_foreign(file, name) for name in file.keys()}  # noqa: SIM118
            entries = _read_description(metadata["gemmkit"]).items()
            return {name: _restore(file, name, entry, activations) for name, entry in entries}
    except library.SafetensorError as error:
        raise ValueError(f"It is damaged, or neither safetensors nor GGUF ({error}).") from error
    except (AttributeError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(f"The description of its contents is damaged ({error!r}).") from error


def _read_foreign(file: Any, name: str) -> Any:
    stored_type = file.get_slice(name).get_dtype()
    if stored_type.startswith(("F8", "F6", "F4")):
        raise ValueError(f"{name!r} has the type {stored_type}, which NumPy lacks.")
    if stored_type == "BF16":
        _stored.dtype_named("bfloat16")
    return file.get_tensor(name)


def _read_description(text: str) -> Any:
    description = json.loads(text)
    if description["version"] != _VERSION:
        raise ValueError(
            f"It has format {description['version']}, "
            f"but this gemmkit reads only format {_VERSION}."
        )
    if description["crc32"] != _checksum(description["entries"]):
        raise ValueError("The description of its contents is damaged: its checksum is wrong.")
    return description["entries"]


def _restore(file: Any, name: str, entry: dict[str, Any], activations: ActivationType) -> Any:
    state = {**entry, "shape": tuple(entry["shape"])}
    for part, checksum in entry["crc32"].items():
        state[part] = _bytes_of(file.get_tensor(_key(name, part)))
        if zlib.crc32(state[part]) != checksum:
            raise ValueError(f"{_key(name, part)!r} is damaged: its checksum is wrong.")
    if entry["kind"] != "array":
        state["activations"] = activations or entry.get("activations")
        return _KINDS[entry["kind"]]._restore(state)
    if entry["dtype"] not in FLOATS + INTEGERS:
        raise ValueError(f"{name!r} has the unknown type {entry['dtype']!r}.")
    return _stored.from_bytes(state["values"], entry["dtype"], state["shape"])
