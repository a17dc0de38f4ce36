"""What the timings say about the planner: its regret, each threshold's curve, and the noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gemmkit._arrays import Array
from gemmkit._tuning.timing import geomean
from gemmkit.tune._timings import Row, Timings

PLATEAU = 1.005


@dataclass(frozen=True)
class Regret:
    geomean: float
    worst: float
    over_ten_percent: int
    total: float  # The time of all shapes together, over the oracle's.


def summarize(rows: Sequence[Row]) -> Regret:
    regrets = [row.regret() for row in rows]
    oracle = sum(row.seconds / regret for row, regret in zip(rows, regrets, strict=True))
    total = sum(row.seconds for row in rows) / oracle
    return Regret(geomean(regrets), max(regrets), sum(r > 1.1 for r in regrets), total)


@dataclass(frozen=True)
class Proposal:
    """A value fitted on the even-numbered shapes, and its speed-up on the odd-numbered ones."""

    value: int
    fitted: float
    judged: float
    low: float  # The 95% bootstrap interval of `judged`.
    high: float


@dataclass(frozen=True)
class Curve:
    """Regret against the best plan of any route or threshold, as one knob alone moves."""

    knob: str
    current: int
    values: list[int]
    regrets: list[float]
    plateau: tuple[int, int]
    proposal: Proposal | None


def threshold_curve(timings: Timings, knob: str) -> Curve:
    values, current = timings.thresholds[knob], timings.knobs[knob]
    log_regrets = np.empty((len(timings.rows), len(values)))
    for place, row in enumerate(timings.rows):
        costs = np.array(row.costs())
        log_regrets[place] = np.log(costs[row.thresholds[knob]] / costs.min())
    regrets = np.exp(log_regrets.mean(axis=0)).tolist()
    first = last = regrets.index(min(regrets))
    while first > 0 and regrets[first - 1] <= PLATEAU * min(regrets):
        first -= 1
    while last + 1 < len(values) and regrets[last + 1] <= PLATEAU * min(regrets):
        last += 1
    gains = log_regrets[:, [values.index(current)]] - log_regrets
    plateau = values[first], values[last]
    return Curve(knob, current, values, regrets, plateau, _propose(values, gains))


def _propose(values: Sequence[int], log_gains: Array) -> Proposal | None:
    fitted = np.exp(log_gains[::2].mean(axis=0))
    best = int(fitted.argmax())
    if fitted[best] <= PLATEAU:
        return None
    held_out = log_gains[1::2, best]
    resampled = np.random.default_rng(0).choice(held_out, (2000, len(held_out))).mean(axis=1)
    low, high = np.exp(np.percentile(resampled, [2.5, 97.5])).tolist()
    return Proposal(values[best], float(fitted[best]), math.exp(held_out.mean()), low, high)


@dataclass(frozen=True)
class Noise:
    """How far the same plan's time moves from one round to the next, as a fraction."""

    from_seconds: float  # The shapes of this class take from this long to ten times as long.
    shapes: int
    median: float
    ninetieth_percentile: float


def noise_by_duration(rows: Sequence[Row]) -> list[Noise]:
    classes: dict[int, list[Array]] = {}
    for row in rows:
        steps = np.expm1(np.abs(np.diff(np.log(row.arms[0].seconds))))
        classes.setdefault(math.floor(math.log10(row.seconds)), []).append(steps)
    return [
        Noise(10.0**power, len(steps), *np.percentile(np.concatenate(steps), [50, 90]).tolist())
        for power, steps in sorted(classes.items())
    ]
