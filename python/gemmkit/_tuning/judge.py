"""Whether one way to compute is faster than another. csrc/tuning/judge.cpp decides."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gemmkit import _native

# A knob also acts on products that nobody timed, so it has to gain more than one product's plan.
MIN_KNOB_GAIN = 0.05

# One product's seconds in each round: the incumbent's, and the challenger's.
Rounds = Sequence[Sequence[float]]


class Verdict(NamedTuple):
    """The challenger's speed over the incumbent's. csrc/tuning/judge.h describes the fields."""

    speedup: float
    worst: float
    margin: float
    is_harmless: bool
    is_faster: bool
    products: int

    @property
    def total_gain(self) -> float:
        """Unlike `speedup`, it can rank challengers that change different numbers of products."""
        return self.products * math.log(self.speedup)


def judge(products: Sequence[Rounds], required_gain: float) -> Verdict:
    """Only the rounds that both sides played count."""
    speedups = [[old / new for old, new in zip(*rounds, strict=False)] for rounds in products]
    return Verdict(*_native.judge(speedups, required_gain), len(products))
