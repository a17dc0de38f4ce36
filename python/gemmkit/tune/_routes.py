"""Times every eligible route, and every plan that a threshold can choose, on a grid of shapes."""

import math
import statistics
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import datetime, timezone
from functools import partial
from typing import Any

import gemmkit
from gemmkit import tuning
from gemmkit._host import describe_host
from gemmkit._native import ROUTES
from gemmkit._plan import forcing
from gemmkit._tuning.notation import label
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.timing import race, take_turns
from gemmkit.tune._axes import AXES
from gemmkit.tune._bench import MachineBench
from gemmkit.tune._timings import Arm, Row, Timings

THRESHOLDS = (
    "gemv_threshold",
    "direct_bytes",
    "small_k_threshold",
    "small_mn_dim",
    "rhs_pack_threshold",
    "lhs_pack_threshold",
    "parallel_threshold",
    "gemv_parallel_bytes",
)
SPAN = 0.002  # Seconds of one timing.
_DRIFT_PROBES = (Shape(48, 48, 48), Shape(500, 500, 500), Shape(1, 4000, 2000))


def threshold_values() -> dict[str, list[int]]:
    tried = {axis.knob: axis.candidates for axis in AXES}
    return {knob: sorted({*tried[knob], getattr(tuning, knob)()}) for knob in THRESHOLDS}


def _what_runs(plan: gemmkit.Plan) -> str:
    """Routes that share a driver are one plan if all else agrees: racing them would time noise."""
    driver = plan.route if plan.route in ("direct", "deep_k") else "blocked"
    return repr(plan.as_dict() | {"route": driver})


class _Contest:
    """One shape's distinct plans, which are the arms of its row."""

    def __init__(self, shape: Shape, operands: Sequence[Any], values: dict[str, list[int]]) -> None:
        self.row, self._operands = Row(shape, arms=[], routes={}, thresholds={}), operands
        self._plans: list[gemmkit.Plan] = []
        self._arm_under(tuning.override())
        for route in ROUTES:
            with suppress(ValueError):  # The route cannot compute this product.
                self.row.routes[route] = self._arm_under(forcing(route=route))
        for knob, tried in values.items():
            self.row.thresholds[knob] = [
                self._arm_under(tuning.override(**{knob: x})) for x in tried
            ]

    def _arm_under(self, setting: AbstractContextManager[object]) -> int:
        with setting:
            plan = gemmkit.plan(*self._operands)
        if _what_runs(plan) not in map(_what_runs, self._plans):
            self._plans.append(plan)
            self.row.arms.append(Arm(plan.route, repr(plan), []))
        return [*map(_what_runs, self._plans)].index(_what_runs(plan))

    def play(self, rounds: int, within: float) -> None:
        """Add rounds for the planner's choice, and for arms `within` this ratio of the best."""
        arms, played = self.row.arms, len(self.row.arms[0].seconds)
        places = [i for i, arm in enumerate(arms) if len(arm.seconds) == played]
        if played:
            costs, limit = self.row.costs(), within / self.row.regret()
            places = [i for i in places if i == 0 or costs[i] <= limit]
        # Kept Plans, since a forced call would plan afresh each time and a free one would not.
        calls = [partial(self._plans[i], *self._operands) for i in places]
        for place, times in zip(places, race(calls, rounds, SPAN), strict=True):
            arms[place].seconds += times


def _drift_probe(bench: MachineBench) -> dict[str, float]:
    timers = [partial(bench.seconds, shape, {}) for shape in _DRIFT_PROBES]
    times = take_turns(timers, 15)
    return {label(s): statistics.median(t) for s, t in zip(_DRIFT_PROBES, times, strict=True)}


def measure_routes(
    shapes: Sequence[Shape], rounds: int, progress: Callable[[str], None]
) -> Timings:
    host = describe_host()
    bench, values = MachineBench([*shapes, *_DRIFT_PROBES], SPAN), threshold_values()
    contests = [_Contest(shape, bench.operands(shape), values) for shape in shapes]
    before = _drift_probe(bench)
    for done, contest in enumerate(contests, start=1):
        contest.play(min(rounds, 2), within=math.inf)
        contest.play(max(rounds - 2, 0), within=1.5)
        if done % 40 == 0:
            progress(f"{done}/{len(contests)} shapes")

    # The least of several noisy times is too low, so an apparent loss is looked at more closely.
    doubtful = [contest for contest in contests if contest.row.regret() > 1.015]
    progress(f"Timing {len(doubtful)} apparent losses again")
    for contest in doubtful:
        contest.play(2 * rounds, within=1.1)
    return Timings(
        created=f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%SZ}",
        host=host,
        knobs={knob: getattr(tuning, knob)() for knob in THRESHOLDS},
        thresholds=values,
        drift_before=before,
        drift_after=_drift_probe(bench),
        rows=[contest.row for contest in contests],
    )
