"""The figures of a report: the planner's regret, each threshold's curve, and the noise."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gemmkit._arrays import Array
from gemmkit._tuning.judge import MIN_KNOB_GAIN, Verdict, judge
from gemmkit._tuning.recording import Recording, TimedPlan, TimedShape
from gemmkit._tuning.timing import geomean

_TIE = 0.02  # Routes often run the same code, so the planner's choice keeps a tie.
_PLATEAU = 1.005
_MIN_FITTED_SHAPES = 3


def usual_seconds(row: TimedShape) -> float:
    return statistics.median(row.plans[0].seconds)


def best_plan(row: TimedShape) -> TimedPlan:
    """The planner's choice, unless another is surely faster."""
    speedups = row.speedups()
    usual = row.plans[0]
    rival = row.plans[speedups.index(max(speedups))]
    return rival if judge([(usual.seconds, rival.seconds)], _TIE).is_faster else usual


def best_route(row: TimedShape) -> str:
    return str(best_plan(row).fields["route"])


class Regret(NamedTuple):
    geomean: float
    worst: float
    over_ten_percent: int
    total: float  # The time of all shapes together, over that with the best plans.


def summarize(rows: Sequence[TimedShape]) -> Regret:
    regrets = [row.regret() for row in rows]
    times = list(map(usual_seconds, rows))
    best = sum(seconds / regret for seconds, regret in zip(times, regrets, strict=True))
    return Regret(geomean(regrets), max(regrets), sum(x > 1.1 for x in regrets), sum(times) / best)


def regrets(recording: Recording) -> dict[str, Regret]:
    """For each way in which the plans were timed."""

    def keeping(**times: Any) -> Regret:
        rows = recording.rows
        return summarize([replace(x, plans=[replace(y, **times) for y in x.plans]) for x in rows])

    in_program = {"in a program": keeping(loop=[])} if recording.other_work else {}
    return {"in a loop": keeping(program=[]), **in_program}


class Proposal(NamedTuple):
    """A value, and its speed-up on the shapes that it changes: even-numbered, and odd-numbered."""

    value: int
    fitted: Verdict
    held_out: Verdict


class Curve(NamedTuple):
    """Regret as one knob alone moves."""

    knob: str
    current: int
    values: list[int]
    regrets: list[float]
    plateau: tuple[int, int]
    proposal: Proposal | None


def threshold_curve(recording: Recording, knob: str) -> Curve:
    values = recording.thresholds[knob]
    current = recording.knobs[knob]
    by_shape = []
    for row in recording.rows:
        speedups = row.speedups()
        by_shape.append([max(speedups) / speedups[place] for place in row.thresholds[knob]])
    curve = list(map(geomean, zip(*by_shape, strict=True)))
    first = last = curve.index(min(curve))
    while first > 0 and curve[first - 1] <= _PLATEAU * min(curve):
        first -= 1
    while last + 1 < len(values) and curve[last + 1] <= _PLATEAU * min(curve):
        last += 1

    def verdict(rows: Sequence[TimedShape], value: int) -> Verdict:
        changes = []
        for row in rows:
            old, new = (row.plans[row.thresholds[knob][values.index(x)]] for x in (current, value))
            if old is not new:
                changes.append((old.seconds, new.seconds))
        return judge(changes, MIN_KNOB_GAIN)

    even = recording.rows[::2]
    odd = recording.rows[1::2]
    winners = [
        Proposal(value, fitted, verdict(odd, value))
        for value in values
        if (fitted := verdict(even, value)).is_faster and fitted.products >= _MIN_FITTED_SHAPES
    ]
    proposal = max(winners, key=lambda winner: winner.fitted.total_gain, default=None)
    return Curve(knob, current, values, curve, (values[first], values[last]), proposal)


class Noise(NamedTuple):
    """How far the same plan's time in a loop moves from one round to the next, as a fraction."""

    from_seconds: float  # The shapes of this class take from this long to ten times as long.
    shapes: int
    median: float
    ninetieth_percentile: float


def noise_by_duration(rows: Sequence[TimedShape]) -> list[Noise]:
    classes: dict[int, list[Array]] = {}
    for row in rows:
        times = row.plans[0].loop
        steps = np.expm1(np.abs(np.diff(np.log(times))))
        classes.setdefault(math.floor(math.log10(statistics.median(times))), []).append(steps)
    return [
        Noise(10.0**power, len(steps), *np.percentile(np.concatenate(steps), [50, 90]).tolist())
        for power, steps in sorted(classes.items())
    ]
