"""Fits the constants of the cost model to recordings. It runs nothing, so any machine will do."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gemmkit import _native
from gemmkit._arrays import Array
from gemmkit._tuning.recording import Recording

Values = Mapping[str, float]

# All of these are in natural logarithms of times or of constants.
_CONTENDING = 0.15  # A plan's weight falls by e for each such step behind the best.
_NOISE = 0.3  # Larger errors count less than their squares.
_STEP = 0.03
_LONGEST_MOVE = 0.7
# The planner has to rank a shape's plans. Getting their common level right counts for less.
_LEVEL_WEIGHT = 0.35
_INERTIA = 0.25  # It holds a constant in place that the recordings say nothing about.


class Quality(NamedTuple):
    """Of the plan that the model ranks first among those recorded for each shape."""

    speed: float  # Over that of the fastest, in geomean.
    error: float  # Of its estimate, against its time in a loop: the median.


class Sample:
    """The plans of some recordings, with their times."""

    def __init__(self, recordings: Sequence[Recording], rows: slice = slice(None)) -> None:
        self._plans = _native.PricedPlans()
        counts: list[int] = []
        times: list[float] = []
        loop_times: list[float] = []
        for recording in recordings:
            if not recording.hardware:
                raise ValueError("a recording of version 1 lacks the hardware and whole plans")
            for row in recording.rows[rows]:
                fields = [plan.fields for plan in row.plans]
                self._plans.add(row.shape.record(), recording.hardware, fields)
                counts.append(len(row.plans))
                # Noise only ever adds time, so the quickest third of the rounds is the truest.
                times += [np.quantile(plan.seconds, 1 / 3) for plan in row.plans]
                loop_times += [np.quantile(plan.loop, 1 / 3) for plan in row.plans]
        self._shape = np.repeat(np.arange(len(counts)), counts)
        self._starts = np.cumsum(counts) - counts
        self._times = np.log(times)
        self._loop_times = np.log(loop_times)

    def estimates(self, constants: Values) -> Array:
        logs: Array = np.log(np.frombuffer(self._plans.seconds(dict(constants))))
        return logs

    def quality(self, constants: Values) -> Quality:
        estimates = self.estimates(constants)
        first = np.lexsort((estimates, self._shape))[self._starts]
        speed = np.exp(-self._behind(self._times)[first].mean())
        error = np.median(np.abs(np.expm1(estimates - self._loop_times)[first]))
        return Quality(float(speed), float(error))

    def fit(self, start: Values, rounds: int = 8) -> dict[str, float]:
        """Gauss and Newton's method on the logarithms of the constants."""
        origin = np.log([*start.values()])
        logs = origin
        for _ in range(rounds):
            logs = logs + self._step(list(start), logs, logs - origin)
        return dict(zip(start, np.exp(logs).tolist(), strict=True))

    def _step(self, names: list[str], logs: Array, moved: Array) -> Array:
        def estimates_at(point: Array) -> Array:
            return self.estimates(dict(zip(names, np.exp(point), strict=True)))

        estimates = estimates_at(logs)
        # A plan matters if it is fast, or if the model believes so.
        behind = np.minimum(self._behind(self._times), self._behind(estimates))
        shares = np.exp(-behind / _CONTENDING) + 0.05
        totals = self._per_shape(np.add, shares)

        def terms(ranking: Array, level: Array) -> Array:
            mean = self._per_shape(np.add, ranking * shares) / totals
            return np.concatenate([ranking - mean, _LEVEL_WEIGHT * level / totals**0.25])

        errors = terms(estimates - self._times, estimates - self._loop_times)
        weights = np.tile(shares / np.sqrt(totals), 2) / np.hypot(1, errors / _NOISE)
        changes = (estimates_at(point) - estimates for point in logs + _STEP * np.eye(len(logs)))
        slopes = np.array([terms(change, change) for change in changes]) / _STEP
        curvature = (slopes * weights) @ slopes.T + (1 + _INERTIA**2) * np.eye(len(logs))
        gradient = slopes @ (weights * errors) + _INERTIA**2 * moved
        step: Array = np.clip(-np.linalg.solve(curvature, gradient), -_LONGEST_MOVE, _LONGEST_MOVE)
        return step

    def _per_shape(self, reduction: np.ufunc, values: Array) -> Array:
        """For each plan, the reduction over all plans of its shape."""
        reduced: Array = reduction.reduceat(values, self._starts)[self._shape]
        return reduced

    def _behind(self, logs: Array) -> Array:
        behind: Array = logs - self._per_shape(np.minimum, logs)
        return behind
