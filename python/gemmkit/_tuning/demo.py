"""The short checked race against NumPy that `python -m gemmkit` prints."""

import statistics
from functools import partial

import numpy as np

import gemmkit
from gemmkit._host import describe_host
from gemmkit._tuning.display import table
from gemmkit._tuning.operands import Operands, are_close
from gemmkit._tuning.shape import NOTATION, Shape
from gemmkit._tuning.timing import format_seconds, paired_ratio, race

_RACES = (
    ("large", Shape(768, 768, 768)),
    ("large", Shape(512, 512, 512, dtype_a="float64")),
    ("small", Shape(16, 16, 16)),
    ("skinny", Shape(4, 3072, 768)),
    ("gemv", Shape(1, 3072, 768, layout="tnt")),
    ("stack", Shape(3, 3, 3, dtype_a="float64", batch_count=20000)),
    ("half", Shape(96, 96, 96, dtype_a="float16")),
    ("integer", Shape(128, 128, 128, dtype_a="int32")),
)


def race_numpy() -> bool:
    """Return whether every result is NumPy's, to rounding."""
    print(describe_host().summary(), end="\n\n", flush=True)
    rows = []
    for kind, shape in _RACES:
        x = Operands(shape)
        expected = np.empty_like(x.c)
        calls = [partial(gemmkit.matmul, x.a, x.b, x.c), partial(np.matmul, x.a, x.b, expected)]
        ours, theirs = race(calls, rounds=3, span=0.015, rivals=True)
        times = (format_seconds(statistics.median(rounds)) for rounds in (ours, theirs))
        result = "ok" if are_close(shape, x.c, expected) else "WRONG"
        rows.append((kind, shape, *times, f"{paired_ratio(theirs, ours):.2f}x", result))
    print(
        table(("", "shape", "gemmkit", "NumPy", "speed-up", "result"), rows), NOTATION, sep="\n\n"
    )
    return all(row[-1] == "ok" for row in rows)
