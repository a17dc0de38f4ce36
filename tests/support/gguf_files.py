"""GGUF files from plain fields, so that a test can make any of them wrong."""

import struct

UINT32, STRING, ARRAY = 4, 8, 9
F32, Q8_0 = 0, 8


def text(value):
    return struct.pack("<Q", len(value)) + value.encode()


def number(key, value):
    return text(key) + struct.pack("<II", UINT32, value)


def array(key, kind, count, items=b""):
    return text(key) + struct.pack("<IIQ", ARRAY, kind, count) + items


def tensor(name, shape, kind=F32, offset=0):
    return text(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], kind, offset)


def gguf_file(keys=(), tensors=(), data=b"", *, version=3, counts=None):
    counts = counts or (len(tensors), len(keys))
    header = b"GGUF" + struct.pack("<IQQ", version, *counts) + b"".join([*keys, *tensors])
    return header + bytes(-len(header) % 32) + data
