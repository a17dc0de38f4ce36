"""The short checked race against NumPy that `python -m gemmkit` prints."""

import statistics
from functools import partial

import numpy as np

import gemmkit
from gemmkit._host import describe_host
from gemmkit._tuning.notation import label
from gemmkit._tuning.operands import Operands, are_close
from gemmkit._tuning.shape import Shape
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
    times = f"{'gemmkit':>9}{'NumPy':>9}{'speed-up':>10}"
    print(f"{describe_host().summary()}\n\n{'':8}{'type, m x n x k, layout':24}{times}  result")
    all_right = True
    for kind, shape in _RACES:
        x = Operands(shape)
        expected = np.empty_like(x.c)
        calls = [partial(gemmkit.matmul, x.a, x.b, x.c), partial(np.matmul, x.a, x.b, expected)]
        ours, theirs = race(calls, rounds=3, span=0.015, rivals=True)
        all_right &= (right := are_close(shape, x.c, expected))
        times = "".join(f"{format_seconds(statistics.median(t)):>9}" for t in (ours, theirs))
        verdict = "ok" if right else "WRONG"
        print(f"{kind:8}{label(shape):24}{times}{paired_ratio(theirs, ours):9.2f}x  {verdict}")
    return all_right
