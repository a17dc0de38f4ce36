"""Coordinate descent over the knobs. It knows the machine only through a `Bench`."""

import math
import statistics
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Protocol

from gemmkit._measure.shapes import Shape
from gemmkit._measure.timing import Clock, geomean, paired_ratio, take_turns

Knobs = Mapping[str, int]

LEAST_MARGIN = 0.05  # Even on a silent machine, a smaller gain does not displace a default.
NOISE_FACTOR = 3  # The margin is at least this many standard errors.
WORST_LOSS = 0.10  # What one probe may lose for the others' sake, unless they gain more.
MOST_GUARDS = 12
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
    # Other knobs' values while the probes run, where two knobs would each hide the other's effect.
    unmasking: Knobs = field(default_factory=dict)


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
        tolerated = min(1 - WORST_LOSS, 1 - self.margin, 1 / self.speedup)
        return self.speedup >= 1 - self.margin / 2 and min(self.speedups, default=1) >= tolerated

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
        self,
        axes: Sequence[Axis],
        guards: Sequence[Shape],
        announce: Callable[[str, Verdict], None],
    ) -> dict[str, Verdict]:
        """The verdict on each knob that was reached in time; `announce(progress, verdict)`.

        No value is taken that harms the `guards`.
        """
        verdicts: dict[str, Verdict] = {}

        def accept(progress: str, verdict: Verdict) -> None:
            verdicts[verdict.knob], self._knobs[verdict.knob] = verdict, verdict.value
            announce(progress, verdict)

        compared: dict[str, Hashable] = {}
        with suppress(_OutOfTime):
            # A later pass returns only to knobs whose probes other knobs have since changed.
            for number, (place, axis) in product(range(MOST_PASSES), enumerate(axes, start=1)):
                plans = self._plans(axis)
                if compared.get(axis.knob) != plans:
                    compared[axis.knob] = plans
                    accept(f"pass {number + 1}, {place}/{len(axes)}", self._decide(axis, guards))
            tuned = [axis for axis in axes if self._knobs[axis.knob] != self._defaults[axis.knob]]
            for place, axis in enumerate(tuned, start=1):
                accept(f"last check, {place}/{len(tuned)}", self._check(axis))
        return verdicts

    def _decide(self, axis: Axis, guards: Sequence[Shape]) -> Verdict:
        knob, default = axis.knob, self._defaults[axis.knob]
        scores = self._score(axis, [value for value in axis.candidates if value != default])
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
        again = self._score(axis, [best])[best]
        if not again.wins:
            return keep_default(f"{best} did not win again ({again.speedup:.2f}x)")
        elsewhere = self._score(self._guarding(axis, best, guards), [best])[best]
        if not elsewhere.is_harmless:
            return keep_default(f"{best} slows other products ({min(elsewhere.speedups):.2f}x)")
        return Verdict(knob, best, again.speedup, "won twice", scores)

    def _guarding(self, axis: Axis, value: int, guards: Sequence[Shape]) -> Axis:
        """An even sample of the guards whose plan the value changes, other than its own probes."""
        before, after = ({**self._knobs, axis.knob: v} for v in (self._defaults[axis.knob], value))
        plan = self._bench.plan
        changed = [g for g in guards if g not in axis.probes and plan(g, before) != plan(g, after)]
        return Axis(axis.knob, (), changed[:: max(1, math.ceil(len(changed) / MOST_GUARDS))])

    def _check(self, axis: Axis) -> Verdict:
        """A shared machine changes its character for seconds on end, so a win has to last."""
        value = self._knobs[axis.knob]
        scores = self._score(axis, [value])
        if scores[value].wins:
            return Verdict(axis.knob, value, scores[value].speedup, "still wins", scores)
        return Verdict(axis.knob, self._defaults[axis.knob], 1.0, f"{value} did not last", scores)

    def _score(self, axis: Axis, values: Sequence[int]) -> dict[int, Score]:
        """Each round goes through all the probes, so that a probe's rounds lie well apart."""
        default = self._defaults[axis.knob]
        settings = {value: self._setting(axis, value) for value in (default, *values)}
        timers: dict[tuple[Shape, Hashable], Callable[[], float]] = {}
        pairs: dict[int, list[tuple[Shape, Hashable, Hashable]]] = {value: [] for value in values}
        for probe in axis.probes:
            plans = {value: self._bench.plan(probe, knobs) for value, knobs in settings.items()}
            for value in values:
                if plans[value] != plans[default]:
                    pairs[value].append((probe, plans[default], plans[value]))
                    for v in (default, value):
                        timers[probe, plans[v]] = partial(self._seconds, probe, settings[v])
        times = dict(zip(timers, take_turns([*timers.values()], self._repeats), strict=True))
        return {
            value: _compare([(times[probe, base], times[probe, new]) for probe, base, new in found])
            for value, found in pairs.items()
        }

    def _setting(self, axis: Axis, value: int) -> Knobs:
        return {**self._knobs, **axis.unmasking, axis.knob: value}

    def _seconds(self, probe: Shape, knobs: Knobs) -> float:
        start = self._clock()
        if start + 2 * self._longest_timing >= self._deadline:
            raise _OutOfTime
        seconds = self._bench.seconds(probe, knobs)
        self._longest_timing = max(self._longest_timing, self._clock() - start)
        return seconds

    def _plans(self, axis: Axis) -> Hashable:
        values = (self._defaults[axis.knob], *axis.candidates)
        settings = [self._setting(axis, value) for value in values]
        return tuple(self._bench.plan(probe, knobs) for probe in axis.probes for knobs in settings)


def _compare(pairs: Sequence[tuple[Sequence[float], Sequence[float]]]) -> Score:
    error = math.sqrt(sum(_variance_of_ratio(*pair) for pair in pairs)) / max(1, len(pairs))
    return Score([paired_ratio(*pair) for pair in pairs], max(LEAST_MARGIN, NOISE_FACTOR * error))


def _variance_of_ratio(base: Sequence[float], times: Sequence[float]) -> float:
    """Of the logarithm of `paired_ratio`, estimated from the rounds' median deviation."""
    logs = [math.log(x / y) for x, y in zip(base, times, strict=True)]
    middle = statistics.median(logs)
    deviation = 1.4826 * statistics.median(abs(x - middle) for x in logs)  # As a standard one.
    return math.pi / 2 * deviation**2 / len(logs)
