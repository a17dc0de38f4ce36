"""Coordinate descent over the knobs. It knows the machine only through a `Bench`."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice, product
from typing import Protocol

from gemmkit._tuning.judge import Rounds, Score, score
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.timing import Clock, take_turns

Knobs = Mapping[str, int]
_Change = tuple[Shape, Hashable, Hashable]  # A probe, the default's plan and another value's.

MAX_WITNESSES = 14  # Shapes of the broad sample that join a knob's own probes.
MAX_GUARDS = 12  # Further ones, on which a winner has to do no harm.
MAX_TRIALS = 3  # Winners of one knob that may try to confirm their win.
PASSES, MAX_STAGES = 2, 3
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
        self._plans: dict[tuple[Shape, tuple[int, ...]], Hashable] = {}
        self._screened: dict[_Change, Rounds] = {}
        self._withdrawn: set[tuple[str, int]] = set()

    def run(
        self,
        axes: Sequence[Axis],
        sample: Sequence[Shape],
        announce: Callable[[str, Verdict], None],
    ) -> dict[str, Verdict]:
        """The verdict on each knob that was reached in time; `announce(progress, verdict)`.

        `sample` stands for all the products that the knobs will meet.
        """
        verdicts: dict[str, Verdict] = {}
        with suppress(_OutOfTime):
            for progress, verdict in self._stages(axes, sample):
                verdicts[verdict.knob], self._knobs[verdict.knob] = verdict, verdict.value
                announce(progress, verdict)
        return verdicts

    def _stages(
        self, axes: Sequence[Axis], sample: Sequence[Shape]
    ) -> Iterator[tuple[str, Verdict]]:
        """Descends, and checks what that gave. If a value fails, its rivals get their turn."""
        compared: dict[str, object] = {}
        for stage in range(MAX_STAGES):
            # A later pass returns only to knobs whose probes other knobs have since changed.
            for number, (place, axis) in product(range(PASSES), enumerate(axes, start=1)):
                axis = self._with_witnesses(axis, sample)
                changes = {value: self._changes(axis, value) for value in self._rivals(axis)}
                if compared.get(axis.knob) != changes:
                    compared[axis.knob] = changes
                    progress = f"pass {stage * PASSES + number + 1}, {place}/{len(axes)}"
                    yield progress, self._decide(axis, sample)
            descended = dict(self._knobs)
            tuned = [axis for axis in axes if descended[axis.knob] != self._defaults[axis.knob]]
            for place, axis in enumerate(tuned, start=1):
                progress = f"check {stage + 1}, {place}/{len(tuned)}"
                yield progress, self._check(self._with_witnesses(axis, sample))
            if self._knobs == descended:
                return

    def _rivals(self, axis: Axis) -> list[int]:
        others = (value for value in axis.candidates if value != self._defaults[axis.knob])
        return [value for value in others if (axis.knob, value) not in self._withdrawn]

    def _with_witnesses(self, axis: Axis, sample: Sequence[Shape]) -> Axis:
        """Adds the first shapes of the sample that the knob affects, as the others now stand.

        A knob's own probes lie where sensible values differ. A value far from those does its
        harm elsewhere, and only there can its rivals show their gain.
        """
        extremes = min(axis.candidates), max(axis.candidates)
        affected = (
            shape
            for shape in sample
            if shape not in axis.probes and any(self._change(axis, v, shape) for v in extremes)
        )
        return replace(axis, probes=[*axis.probes, *islice(affected, MAX_WITNESSES)])

    def _decide(self, axis: Axis, sample: Sequence[Shape]) -> Verdict:
        default = self._defaults[axis.knob]
        scores = self._score(axis, self._rivals(axis), self._screened)
        objections = []
        for value in islice(self._winners(axis, scores), MAX_TRIALS):
            # The best of many noisy scores is too good: it has to win again, afresh.
            again = self._score_afresh(axis, value)
            if not again.wins:
                objections.append(f"{value} did not win again ({again.speedup:.2f}x)")
                continue
            elsewhere = self._score_afresh(self._guarding(axis, value, sample), value)
            if elsewhere.is_harmless:
                reason = "; ".join([*objections, "won twice"])
                return Verdict(axis.knob, value, again.speedup, reason, scores)
            objections.append(f"{value} slows other products ({min(elsewhere.speedups):.2f}x)")
        reason = "; ".join(objections) or "nothing clears the margin"
        held = self._knobs[axis.knob]
        if held in scores and scores[held].speedup > 1:  # One poor showing does not undo two wins.
            return Verdict(axis.knob, held, scores[held].speedup, f"won before; {reason}", scores)
        return Verdict(axis.knob, default, 1.0, reason, scores)

    def _winners(self, axis: Axis, scores: Mapping[int, Score]) -> Iterator[int]:
        """The best first. Of a tie, the nearest to the default, so that noise does not choose."""
        default = self._defaults[axis.knob]
        gains = {v: s.total_gain / len(axis.probes) for v, s in scores.items() if s.wins}
        while gains:
            tied = [value for value, gain in gains.items() if gain >= max(gains.values()) - TIE]
            best = min(tied, key=lambda v: (abs(math.log((v + 1) / (default + 1))), v))
            yield best
            del gains[best]

    def _guarding(self, axis: Axis, value: int, sample: Sequence[Shape]) -> Axis:
        """Evenly chosen shapes that the value affects and was not chosen on, with no unmasking."""
        unseen = Axis(axis.knob, (), [x for x in sample if axis.unmasking or x not in axis.probes])
        affected = [shape for shape, *_ in self._changes(unseen, value)]
        return replace(unseen, probes=affected[:: max(1, math.ceil(len(affected) / MAX_GUARDS))])

    def _check(self, axis: Axis) -> Verdict:
        """A shared machine changes its character for seconds on end, so a win has to last."""
        value = self._knobs[axis.knob]
        last = self._score_afresh(axis, value)
        if last.wins:
            return Verdict(axis.knob, value, last.speedup, "still wins", {value: last})
        self._withdrawn.add((axis.knob, value))
        default = self._defaults[axis.knob]
        return Verdict(axis.knob, default, 1.0, f"{value} did not last", {value: last})

    def _score_afresh(self, axis: Axis, value: int) -> Score:
        return self._score(axis, [value], {})[value]

    def _score(
        self, axis: Axis, values: Sequence[int], known: dict[_Change, Rounds]
    ) -> dict[int, Score]:
        """Times the changes that are not `known` yet, and adds them.

        Each round goes through all the probes, so that a probe's rounds lie well apart.
        """
        timers: dict[tuple[Shape, Hashable], Callable[[], float]] = {}
        missing = set()
        for probe, value in product(axis.probes, values):
            if (change := self._change(axis, value, probe)) and change not in known:
                missing.add(change)
                for v, plan in zip((self._defaults[axis.knob], value), change[1:], strict=True):
                    timers[probe, plan] = partial(self._seconds, probe, self._setting(axis, v))
        times = dict(zip(timers, take_turns([*timers.values()], self._repeats), strict=True))
        for probe, before, after in missing:
            known[probe, before, after] = times[probe, before], times[probe, after]
        return {v: score([known[change] for change in self._changes(axis, v)]) for v in values}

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
