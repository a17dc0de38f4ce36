"""The header of a GGUF file. Of its metadata, only what locates the tensors is read."""

import os
import struct
from typing import BinaryIO, NamedTuple

from gemmkit._arrays import Sizes

MAX_TENSORS = 1 << 20  # Each matrix of a stack counts.
_MAX_KEYS = 1 << 16
_MAX_ITEMS = 1 << 23  # Strings and arrays within arrays. A large vocabulary has a tenth of it.
_MAX_NESTING = 8
_MAX_AXES = 8
_MAX_NAME_BYTES = 65535

# The types of metadata, by their numbers in the format. All others are numbers with these codes.
_STRING, _ARRAY = 8, 9
_INTEGERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 10: "Q", 11: "q"}
_NUMBERS = {**_INTEGERS, 6: "f", 7: "?", 12: "d"}
_WANTED_KEYS = ("general.alignment", "split.no", "split.count", "split.tensors.count")


class TensorInfo(NamedTuple):
    name: str
    shape: Sizes  # In NumPy's order: the last axis is contiguous.
    type_number: int
    start: int  # In the file.


class Header(NamedTuple):
    tensors: list[TensorInfo]
    settings: dict[str, int]
    is_big_endian: bool
    file_size: int


def damaged(cause: str) -> ValueError:
    return ValueError(f"It is a damaged GGUF file: {cause}.")


def check_limit(count: int, limit: int, things: str) -> int:
    if count > limit:
        raise damaged(f"it declares {count} {things}, and the limit is {limit}")
    return count


class _Cursor:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.seek(0, os.SEEK_END)
        self.position = file.seek(0)
        self.order = "<"
        self._items = 0

    def _advance(self, count: int) -> None:
        self.position += count
        if self.position > self.size:
            raise damaged(f"its header goes past its end, at {self.size} bytes")

    def read(self, count: int) -> bytes:
        self._advance(count)
        data = self._file.read(count)
        if len(data) < count:
            raise damaged("it was cut short while it was read")
        return data

    def skip(self, count: int) -> None:
        self._advance(count)
        self._file.seek(count, os.SEEK_CUR)

    def integer(self, code: str) -> int:
        layout = self.order + code
        return int(struct.unpack(layout, self.read(struct.calcsize(layout)))[0])

    def count(self, code: str, limit: int, things: str) -> int:
        return check_limit(self.integer(code), limit, things)

    def name(self) -> str:
        try:
            return self.read(self.count("Q", _MAX_NAME_BYTES, "bytes for a name")).decode()
        except UnicodeDecodeError:
            raise damaged("a name is not UTF-8") from None

    def skip_values(self, kind: int, count: int, depth: int = 0) -> None:
        if kind in _NUMBERS:
            self.skip(count * struct.calcsize(self.order + _NUMBERS[kind]))
            return
        self._items = check_limit(self._items + count, _MAX_ITEMS, "strings and arrays")
        if kind == _STRING:
            length = struct.Struct(self.order + "Q")
            for _ in range(count):
                self.skip(*length.unpack(self.read(8)))
        elif kind == _ARRAY:
            check_limit(depth + 1, _MAX_NESTING, "levels of arrays")
            for _ in range(count):
                self.skip_values(self.integer("I"), self.integer("Q"), depth + 1)
        else:
            raise damaged(f"its metadata has the unknown type {kind}")


def read_header(file: BinaryIO) -> Header:
    cursor = _Cursor(file)
    if cursor.read(4) != b"GGUF":
        raise ValueError("It is not a GGUF file.")
    stated = cursor.read(4)
    is_big_endian = stated.startswith(bytes(2))  # Nothing else tells the byte order.
    cursor.order = ">" if is_big_endian else "<"
    (version,) = struct.unpack(cursor.order + "I", stated)
    if version not in (2, 3):
        raise ValueError(f"It has GGUF version {version}, but gemmkit reads only 2 and 3.")
    tensor_count = cursor.count("Q", MAX_TENSORS, "tensors")
    settings = _read_settings(cursor, cursor.count("Q", _MAX_KEYS, "keys of metadata"))
    alignment = settings.get("general.alignment", 32)
    if alignment <= 0:
        raise damaged(f"its alignment is {alignment}")
    tensors = [_read_tensor_info(cursor, alignment) for _ in range(tensor_count)]
    data_start = cursor.position + -cursor.position % alignment
    placed = [tensor._replace(start=data_start + tensor.start) for tensor in tensors]
    return Header(placed, settings, is_big_endian, cursor.size)


def _read_settings(cursor: _Cursor, count: int) -> dict[str, int]:
    settings: dict[str, int] = {}
    for _ in range(count):
        key = cursor.name()
        kind = cursor.integer("I")
        if key not in _WANTED_KEYS:
            cursor.skip_values(kind, 1)
        elif kind in _INTEGERS and key not in settings:
            settings[key] = cursor.integer(_INTEGERS[kind])
        else:
            raise damaged(f"{key} is not one integer")
    return settings


def _read_tensor_info(cursor: _Cursor, alignment: int) -> TensorInfo:
    name = cursor.name()
    sides = [cursor.integer("Q") for _ in range(cursor.count("I", _MAX_AXES, "axes"))]
    type_number = cursor.integer("I")
    offset = cursor.integer("Q")
    if offset % alignment:
        raise damaged(f"{name!r:.80} is not aligned to {alignment} bytes")
    return TensorInfo(name, tuple(reversed(sides)), type_number, offset)
