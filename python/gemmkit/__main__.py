"""`python -m gemmkit`: the CPU, the chosen ISA and a short checked race against NumPy."""

import argparse
import statistics
import sys
from collections.abc import Sequence
from functools import partial

import numpy as np

import gemmkit
from gemmkit._dropin import launcher
from gemmkit._host import describe_host
from gemmkit._measure.shapes import Shape
from gemmkit._measure.timing import format_seconds, paired_ratio, race

_RACES = (
    ("large", Shape(768, 768, 768)),
    ("large", Shape(512, 512, 512, "f64")),
    ("small", Shape(16, 16, 16)),
    ("skinny", Shape(4, 3072, 768)),
    ("gemv", Shape(1, 3072, 768, layout="nt")),
    ("stack", Shape(3, 3, 3, "f64", batch=20000)),
    ("half", Shape(96, 96, 96, "f16")),
    ("integer", Shape(128, 128, 128, "i32")),
)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if arguments[:1] == ["run"]:
        return launcher.main(arguments[1:])
    epilog = "`python -m gemmkit run script.py` runs an unchanged NumPy program on gemmkit."
    parser = argparse.ArgumentParser(prog="python -m gemmkit", description=__doc__, epilog=epilog)
    parser.parse_args(arguments)
    print(describe_host().summary())
    print(
        f"\n{'':8}{'type, m x n x k, layout':24}{'gemmkit':>9}{'NumPy':>9}{'speed-up':>10}  result"
    )
    all_right = True
    for kind, shape in _RACES:
        a, b, c = shape.operands()
        calls = [partial(gemmkit.matmul, a, b, c), partial(np.matmul, a, b, np.empty_like(c))]
        ours, theirs = race(calls, rounds=3, span=0.015, rivals=True)
        right = shape.is_product(a, b, c)
        all_right &= right
        times = "".join(f"{format_seconds(statistics.median(t)):>9}" for t in (ours, theirs))
        verdict = "ok" if right else "WRONG"
        print(f"{kind:8}{shape!s:24}{times}{paired_ratio(theirs, ours):9.2f}x  {verdict}")
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
