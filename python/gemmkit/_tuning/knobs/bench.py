"""Plans and times products on this machine, in memory that is set aside once."""

from collections.abc import Hashable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

import gemmkit
from gemmkit import tuning
from gemmkit._tuning.arguments import noise, packed
from gemmkit._tuning.knobs.sweep import Knobs
from gemmkit._tuning.operands import input_bytes, span_bytes, view, what_runs
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.timing import seconds_per_call


def _pool_sizes(shapes: Sequence[Shape]) -> tuple[int, int]:
    return max(map(input_bytes, shapes)), max(span_bytes(shape, "c") for shape in shapes)


def memory_needed(shapes: Sequence[Shape]) -> int:
    return sum(_pool_sizes(shapes))


class MachineBench:
    """Times float32 and float64 probes for `span` seconds each, at the current thread count."""

    def __init__(self, probes: Sequence[Shape], span: float) -> None:
        inputs, output = _pool_sizes(probes)
        # Pairs of these float32 values read as ordinary float64 values too.
        self._inputs = noise((inputs // 4,), "float32").view(np.uint8)
        self._output = np.zeros(output, np.uint8)
        self._span = span
        self.operands = lru_cache(maxsize=1)(self._operands)

    def plan(self, probe: Shape, knobs: Knobs) -> Hashable:
        with tuning.override(**knobs):
            return what_runs(gemmkit.plan(*self.operands(probe)))

    def seconds(self, probe: Shape, knobs: Knobs) -> float:
        call = partial(gemmkit.gemm, *self.operands(probe))
        with tuning.override(**knobs):
            return seconds_per_call(call, self._span)

    def _operands(self, probe: Shape) -> tuple[Any, ...]:
        a = view(probe, "a", self._inputs)
        b = view(probe, "b", self._inputs[span_bytes(probe, "a") :])
        return *packed(a, b, probe.layout), view(probe, "c", self._output)
