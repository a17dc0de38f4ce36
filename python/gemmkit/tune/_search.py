"""Coordinate descent over the knobs. It knows the machine only through a `Bench`."""

import math
import statistics
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from gemmkit._measure.shapes import Shape
from gemmkit._measure.timing import Clock, geomean, paired_ratio, take_turns

Knobs = Mapping[str, int]

LEAST_MARGIN = 0.05  # Even on a silent machine, a smaller gain does not displace a default.
NOISE_FACTOR = 3  # The margin is at least this many standard errors.
WORST_LOSS = 0.10  # What one probe may lose for the others' sake.
MOST_PASSES = 3


class Bench(Protocol):
    def plan(self, probe: Shape, knobs: Knobs) -> Hashable:
        """Equal for two sets of knobs exactly if they run the probe in the same way."""

    def seconds(self, probe: Shape, knobs: Knobs) -> float:
        """One warmed-up timing."""


@dataclass(frozen=True)
class Axis:
    """A knob, the values to try, and products on which it matters."""

    knob: str
    candidates: Sequence[int]
    probes: Sequence[Shape]


@dataclass(frozen=True)
class Score:
    """A value against the default, on the probes whose plan it changes."""

    speedups: Sequence[float]
    margin: float

    @property
    def speedup(self) -> float:
        return geomean(self.speedups or [1.0])

    @property
    def is_harmless(self) -> bool:
        worst = min(self.speedups, default=1.0)
        return self.speedup >= 1 - self.margin / 2 and worst >= 1 - max(WORST_LOSS, self.margin)

    @property
    def wins(self) -> bool:
        return self.speedup > 1 + self.margin and self.is_harmless


@dataclass(frozen=True)
class Verdict:
    knob: str
    value: int
    speedup: float
    reason: str
    scores: Mapping[int, Score]


class _OutOfTime(Exception):
    pass


class Search:
    def __init__(
        self,
        bench: Bench,
        defaults: Knobs,
        *,
        repeats: int,
        clock: Clock,
        deadline: float = math.inf,
    ) -> None:
        self._bench, self._defaults, self._repeats = bench, defaults, repeats
        self._clock, self._deadline = clock, deadline
        self._longest_timing = 0.0
        self._knobs = dict(defaults)

    def run(
        self, axes: Sequence[Axis], announce: Callable[[int, int, Verdict], None]
    ) -> dict[str, Verdict]:
        """The verdict on each knob that was reached in time; `announce(pass, place, verdict)`.

        A later pass returns only to knobs whose probes other knobs have since changed.
        """
        verdicts: dict[str, Verdict] = {}
        compared: dict[str, Hashable] = {}
        try:
            for pass_number in range(1, MOST_PASSES + 1):
                for place, axis in enumerate(axes, start=1):
                    plans = self._plans(axis)
                    if compared.get(axis.knob) != plans:
                        compared[axis.knob] = plans
                        verdicts[axis.knob] = verdict = self._decide(axis, axes)
                        self._knobs[axis.knob] = verdict.value
                        announce(pass_number, place, verdict)
        except _OutOfTime:
            pass
        return verdicts

    def _decide(self, axis: Axis, axes: Sequence[Axis]) -> Verdict:
        knob, default = axis.knob, self._defaults[axis.knob]
        scores = self._score(knob, [v for v in axis.candidates if v != default], axis.probes)
        keep_default = partial(Verdict, knob, default, 1.0, scores=scores)
        winners = {value: score for value, score in scores.items() if score.wins}
        if not winners:
            return keep_default("nothing clears the margin")

        # The gain over all probes ranks the winners. Of those that tie, the nearest to the default
        # is taken, so that noise does not choose.
        gain = {v: sum(map(math.log, s.speedups)) / len(axis.probes) for v, s in winners.items()}
        tied = [v for v in winners if gain[v] >= max(gain.values()) - LEAST_MARGIN / 2]
        best = min(tied, key=lambda v: (abs(math.log((v + 1) / (default + 1))), v))

        # The best of many noisy scores is too good: it has to win again, afresh.
        again = self._score(knob, [best], axis.probes)[best]
        if not again.wins:
            return keep_default(f"{best} did not win again ({again.speedup:.2f}x)")
        others = dict.fromkeys(p for other in axes for p in other.probes if p not in axis.probes)
        elsewhere = self._score(knob, [best], list(others))[best]
        if not elsewhere.is_harmless:
            return keep_default(f"{best} slows other products ({min(elsewhere.speedups):.2f}x)")
        return Verdict(knob, best, again.speedup, "won twice", scores)

    def _score(self, knob: str, values: Sequence[int], probes: Sequence[Shape]) -> dict[int, Score]:
        speedups: dict[int, list[float]] = {value: [] for value in values}
        variances: dict[int, list[float]] = {value: [] for value in values}
        for probe in probes:
            for value, (base, times) in self._time_changes(knob, values, probe).items():
                speedups[value].append(paired_ratio(base, times))
                variances[value].append(_variance_of_ratio(base, times))
        scores = {}
        for value in values:
            error = math.sqrt(sum(variances[value])) / max(1, len(variances[value]))
            scores[value] = Score(speedups[value], max(LEAST_MARGIN, NOISE_FACTOR * error))
        return scores

    def _time_changes(
        self, knob: str, values: Sequence[int], probe: Shape
    ) -> dict[int, tuple[list[float], list[float]]]:
        """The default's times and each value's, for the values that change the probe's plan."""
        default = self._defaults[knob]
        settings = {value: self._knobs | {knob: value} for value in (default, *values)}
        plans = {value: self._bench.plan(probe, knobs) for value, knobs in settings.items()}
        distinct = {plan: settings[value] for value, plan in plans.items()}
        if len(distinct) == 1:
            return {}
        timers = [partial(self._seconds, probe, knobs) for knobs in distinct.values()]
        times = dict(zip(distinct, take_turns(timers, self._repeats), strict=True))
        base = plans[default]
        return {v: (times[base], times[plan]) for v, plan in plans.items() if plan != base}

    def _seconds(self, probe: Shape, knobs: Knobs) -> float:
        start = self._clock()
        if start + 2 * self._longest_timing >= self._deadline:
            raise _OutOfTime
        seconds = self._bench.seconds(probe, knobs)
        self._longest_timing = max(self._longest_timing, self._clock() - start)
        return seconds

    def _plans(self, axis: Axis) -> Hashable:
        values = (self._defaults[axis.knob], *axis.candidates)
        settings = [self._knobs | {axis.knob: value} for value in values]
        return tuple(self._bench.plan(probe, knobs) for probe in axis.probes for knobs in settings)


def _variance_of_ratio(base: Sequence[float], times: Sequence[float]) -> float:
    """Of the logarithm of `paired_ratio`, estimated from the rounds' median deviation."""
    logs = [math.log(x / y) for x, y in zip(base, times, strict=True)]
    middle = statistics.median(logs)
    deviation = 1.4826 * statistics.median(abs(x - middle) for x in logs)  # As a standard one.
    return math.pi / 2 * deviation**2 / len(logs)
