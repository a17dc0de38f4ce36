"""Coordinate descent over the knobs. It knows the machine only through a `Bench`."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, product
from typing import NamedTuple, Protocol

from gemmkit._tuning.judge import MIN_KNOB_GAIN, Verdict, judge
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.timing import Clock, take_turns

Knobs = Mapping[str, int]
_Change = tuple[Shape, Hashable, Hashable]  # A probe, the default's plan and another value's.

MAX_SAMPLED = 14  # Shapes of the broad sample that join a knob's own probes, or check its winner.
MAX_TRIALS = 3  # Winners of one knob that may try to confirm their win.
MAX_PASSES = 4
TIE = 0.01  # Winners whose mean gains are this close are equally good.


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


class Decision(NamedTuple):
    """The value that a knob gets, and the first verdict on each of its candidates."""

    knob: str
    value: int
    speedup: float
    reason: str
    verdicts: Mapping[int, Verdict]


class _OutOfTime(Exception):
    pass


class KnobSweep:
    def __init__(
        self,
        bench: Bench,
        defaults: Knobs,
        *,
        repeats: int,
        clock: Clock,
        deadline: float = math.inf,
    ) -> None:
        self._bench = bench
        self._defaults = defaults
        self._repeats = repeats
        self._clock = clock
        self._deadline = deadline
        self._longest_timing = 0.0
        self._knobs = dict(defaults)
        self._plans: dict[tuple[Shape, tuple[int, ...]], Hashable] = {}

    def run(
        self,
        axes: Sequence[Axis],
        sample: Sequence[Shape],
        announce: Callable[[str, Decision], None],
    ) -> dict[str, Decision]:
        """The decision on each knob that was reached in time; `announce(progress, decision)`.

        `sample` stands for all the products that the knobs will meet. A later pass returns to a
        knob if other knobs have changed its probes' plans, or if it has just changed itself: a
        shared machine changes its character for seconds on end, so a win has to last.
        """
        decisions: dict[str, Decision] = {}
        seen: dict[str, object] = {}
        with suppress(_OutOfTime):
            for number, (place, axis) in product(range(MAX_PASSES), enumerate(axes)):
                axis = self._with_sample(axis, sample)
                changes = [self._changes(axis, value) for value in axis.candidates]
                state = (self._knobs[axis.knob], changes)
                if seen.get(axis.knob) == state:
                    continue
                seen[axis.knob] = state
                decision = decisions[axis.knob] = self._decide(axis, sample)
                self._knobs[axis.knob] = decision.value
                announce(f"pass {number + 1}, knob {place + 1}/{len(axes)}", decision)
        return decisions

    def _with_sample(self, axis: Axis, sample: Sequence[Shape]) -> Axis:
        """Adds the first shapes of the sample that the knob affects, as the others now stand.

        A knob's own probes lie where sensible values differ. A value far from those does its
        harm elsewhere, and only there can its rivals show their gain.
        """
        extremes = min(axis.candidates), max(axis.candidates)
        affected = (
            shape
            for shape in sample
            if shape not in axis.probes and any(self._change(axis, x, shape) for x in extremes)
        )
        return replace(axis, probes=[*axis.probes, *islice(affected, MAX_SAMPLED)])

    def _decide(self, axis: Axis, sample: Sequence[Shape]) -> Decision:
        default = self._defaults[axis.knob]
        verdicts = self._judge(axis, [value for value in axis.candidates if value != default])
        objections = []
        for value in islice(self._winners(axis, verdicts), MAX_TRIALS):
            again = self._judge(axis, [value])[value]
            if not again.is_faster:
                objections.append(f"{value} did not win again ({again.speedup:.2f}x)")
                continue
            elsewhere = self._judge(self._unseen(axis, value, sample), [value])[value]
            if elsewhere.is_harmless:
                reason = "; ".join([*objections, "won twice"])
                return Decision(axis.knob, value, again.speedup, reason, verdicts)
            objections.append(f"{value} slows other products ({elsewhere.worst:.2f}x)")
        reason = "; ".join(objections) or "no other value is surely faster"
        return Decision(axis.knob, default, 1.0, reason, verdicts)

    def _winners(self, axis: Axis, verdicts: Mapping[int, Verdict]) -> Iterator[int]:
        """The best first. Of a tie, the nearest to the default, so that noise does not choose."""
        default = self._defaults[axis.knob]
        gains = {x: y.total_gain / len(axis.probes) for x, y in verdicts.items() if y.is_faster}
        while gains:
            tied = [value for value, gain in gains.items() if gain >= max(gains.values()) - TIE]
            best = min(tied, key=lambda x: (abs(math.log((x + 1) / (default + 1))), x))
            yield best
            del gains[best]

    def _unseen(self, axis: Axis, value: int, sample: Sequence[Shape]) -> Axis:
        """Evenly chosen shapes that the value affects and was not chosen on, with no unmasking."""
        unseen = Axis(axis.knob, (), [x for x in sample if axis.unmasking or x not in axis.probes])
        affected = [shape for shape, *_ in self._changes(unseen, value)]
        return replace(unseen, probes=affected[:: max(1, math.ceil(len(affected) / MAX_SAMPLED))])

    def _judge(self, axis: Axis, values: Sequence[int]) -> dict[int, Verdict]:
        """Each round goes through all the probes, so that a probe's rounds lie well apart."""
        default = self._setting(axis, self._defaults[axis.knob])
        timers: dict[tuple[Shape, Hashable], Callable[[], float]] = {}
        for probe, value in product(axis.probes, values):
            if change := self._change(axis, value, probe):
                _, old, new = change
                timers[probe, old] = partial(self._seconds, probe, default)
                timers[probe, new] = partial(self._seconds, probe, self._setting(axis, value))
        times = dict(zip(timers, take_turns([*timers.values()], self._repeats), strict=True))
        verdicts = {}
        for value in values:
            rounds = [(times[x, old], times[x, new]) for x, old, new in self._changes(axis, value)]
            verdicts[value] = judge(rounds, MIN_KNOB_GAIN)
        return verdicts

    def _changes(self, axis: Axis, value: int) -> list[_Change]:
        return [change for probe in axis.probes if (change := self._change(axis, value, probe))]

    def _change(self, axis: Axis, value: int, probe: Shape) -> _Change | None:
        before = self._plan(probe, self._setting(axis, self._defaults[axis.knob]))
        after = self._plan(probe, self._setting(axis, value))
        return None if before == after else (probe, before, after)

    def _setting(self, axis: Axis, value: int) -> Knobs:
        return {**self._knobs, **axis.unmasking, axis.knob: value}

    def _plan(self, probe: Shape, knobs: Knobs) -> Hashable:
        key = probe, tuple(knobs.values())
        if key not in self._plans:
            self._keep_deadline()
            self._plans[key] = self._bench.plan(probe, knobs)
        return self._plans[key]

    def _seconds(self, probe: Shape, knobs: Knobs) -> float:
        self._keep_deadline()
        start = self._clock()
        seconds = self._bench.seconds(probe, knobs)
        self._longest_timing = max(self._longest_timing, self._clock() - start)
        return seconds

    def _keep_deadline(self) -> None:
        if self._clock() + 2 * self._longest_timing >= self._deadline:
            raise _OutOfTime
