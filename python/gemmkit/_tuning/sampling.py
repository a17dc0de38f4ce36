"""Reproducible samples of the shapes that programs have."""

import random
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar

from gemmkit._settings import get_num_threads
from gemmkit._tuning.operands import obstacle, span_bytes
from gemmkit._tuning.shape import Shape

_Option = TypeVar("_Option")

MAX_WORK = 1 << 27  # In multiply-adds: some milliseconds.
_MAX_BYTES = 48 << 20
# The ranges of m, n and k in each part of a sample: any, large, small, skinny, tall, flat, deep.
_REGIONS = (
    ((1, 4096), (1, 4096), (1, 4096)),
    ((32, 1024), (32, 1024), (32, 1024)),
    ((2, 128), (2, 128), (2, 128)),
    ((1, 128), (256, 16384), (64, 4096)),
    ((256, 65536), (1, 128), (2, 1024)),
    ((64, 4096), (64, 4096), (1, 64)),
    ((1, 160), (1, 160), (1024, 131072)),
)
_STACKED_REGION = ((1, 96),) * 3
# Of A, B and C, each as often as it is to be drawn.
_TYPES = (
    *[("float32",) * 3] * 9,
    *[("float64",) * 3] * 4,
    *((name,) * 3 for name in ("float16", "bfloat16", "complex64", "complex128")),
    *((name,) * 3 for name in ("int16", "int32", "int64", "bool")),
    ("float32", "float16", "float32"),
    ("float32", "complex64", "complex64"),
    ("int8", "int8", "int32"),
    ("uint8", "int8", "int32"),
    ("uint8", "int8", "int8"),
)


class _Dice:
    def __init__(self, seed: int) -> None:
        self.roll = random.Random(seed).random  # The one method whose sequence Python keeps.

    def size(self, lowest: int, highest: int) -> int:
        """Log-uniform."""
        return int(lowest * ((highest + 1) / lowest) ** self.roll())

    def pick(self, options: Sequence[_Option]) -> _Option:
        return options[int(len(options) * self.roll())]


def plain_shapes(count: int, seed: int) -> list[Shape]:
    """Distinct single products of dense float32 or float64 operands."""
    dice = _Dice(seed)
    shapes: dict[Shape, None] = {}
    while len(shapes) < count:
        m, n, k = (dice.size(*side) for side in _REGIONS[len(shapes) % len(_REGIONS)])
        layout = dice.pick(("ttt", "ttt", "tnt", "tnt", "ntt", "nnt"))
        if m * n * k <= MAX_WORK and m * k + k * n + m * n <= 1 << 22:
            shapes[Shape(m, n, k, layout=layout, dtype_a=dice.pick(("float32", "float64")))] = None
    return list(shapes)


def varied_shapes(count: int, seed: int, max_work: int = MAX_WORK) -> list[Shape]:
    """Distinct shapes of every type, layout, stack and packing, that this machine can time."""
    dice = _Dice(seed)
    shapes: dict[Shape, None] = {}
    while len(shapes) < count:
        with suppress(ValueError):  # The options that were drawn do not go together.
            shape = _draw(dice)
            work = shape.batch_count * shape.m * shape.n * shape.k
            size = sum(span_bytes(shape, name) for name in "abc")
            if work <= max_work and size <= _MAX_BYTES and not obstacle(shape):
                shapes[shape] = None
    return list(shapes)


def _draw(dice: _Dice) -> Shape:
    is_stack = dice.roll() < 0.15
    m, n, k = (dice.size(*side) for side in (_STACKED_REGION if is_stack else dice.pick(_REGIONS)))
    a, b, c = dice.pick(_TYPES)
    fields: dict[str, Any] = {
        "dtype_a": a,
        "dtype_b": b,
        "dtype_c": c,
        "layout": dice.pick("tttttttttnnnnnsp") + dice.pick("ttttttnnnnnspp") + dice.pick("tttn"),
        "scale": "col" if c == "int8" else "",
        "strict": dice.roll() < 0.05,
        "threads": 1 if dice.roll() < 0.25 else get_num_threads(),
    }
    if is_stack:
        fields["batch_count"] = dice.size(2, 4096)
        fields["broadcast"] = dice.pick(("", "", "", "a", "b"))
    feature = dice.roll()
    if feature < 0.05:
        n = m
        fields |= {"symmetric": True, "layout": dice.pick(("tnt", "ntt"))}
    elif feature < 0.2:  # Rows that lie a power of two apart crowd a few sets of the caches.
        fields[dice.pick(("lda", "ldb", "ldc"))] = 1 << dice.size(1, 4096).bit_length()
    elif feature < 0.25:
        fields["beta"] = True
    elif feature < 0.32:
        fields |= {"bias": "col", "activation": dice.pick(("", "relu", "gelu"))}
    elif feature < 0.34 and a.startswith("float"):
        fields["mapped"] = True
    elif feature < 0.54 and b == "float32":
        fields |= {
            "layout": "tpt",
            "bits": dice.pick((4, 8)),
            "group": dice.pick((32, 64, 128)),
            "offsets": dice.roll() < 0.25,
            "activations": dice.pick(("", "int8")),
        }
    return Shape(m, n, k, **fields)
