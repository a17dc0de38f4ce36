"""Times every eligible route, and every plan that a threshold can choose, on a grid of shapes."""

import math
import statistics
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import partial

import gemmkit
from gemmkit import tuning
from gemmkit._host import describe_host
from gemmkit._native import ROUTES
from gemmkit._plan import forcing
from gemmkit._tuning.notation import label
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.timing import seconds_per_call, take_turns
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

Setting = Callable[[], AbstractContextManager[object]]


def threshold_values() -> dict[str, list[int]]:
    tried = {axis.knob: axis.candidates for axis in AXES}
    return {knob: sorted({*tried[knob], getattr(tuning, knob)()}) for knob in THRESHOLDS}


def _what_runs(plan: gemmkit.Plan) -> str:
    """Routes that share a driver are one plan if all else agrees: racing them would time noise."""
    driver = plan.route if plan.route in ("direct", "deep_k") else "blocked"
    return repr(plan.as_dict() | {"route": driver})


@dataclass
class _Contest:
    """One shape's distinct plans, and the setting under which each is chosen."""

    row: Row
    settings: list[Setting]


class _Survey:
    def __init__(self, shapes: Sequence[Shape]) -> None:
        self._operands = MachineBench([*shapes, *_DRIFT_PROBES], SPAN).operands
        self.values = threshold_values()

    def enter(self, shape: Shape) -> _Contest:
        arguments = self._operands(shape)
        contest = _Contest(Row(shape, arms=[], routes={}, thresholds={}), [])
        places: dict[str, int] = {}

        def arm_under(setting: Setting) -> int:
            with setting():
                plan = gemmkit.plan(*arguments)
            if places.setdefault(_what_runs(plan), len(places)) == len(contest.settings):
                contest.row.arms.append(Arm(plan.route, repr(plan), []))
                contest.settings.append(setting)
            return places[_what_runs(plan)]

        arm_under(tuning.override)
        for route in ROUTES:
            try:
                contest.row.routes[route] = arm_under(partial(forcing, route=route))
            except ValueError:
                continue  # The route cannot compute this product.
        for knob, values in self.values.items():
            settings = [partial(tuning.override, **{knob: value}) for value in values]
            contest.row.thresholds[knob] = [arm_under(setting) for setting in settings]
        return contest

    def play(self, contest: _Contest, rounds: int, within: float) -> None:
        """Add rounds for the planner's choice, and for arms `within` this ratio of the best."""
        row = contest.row
        played = len(row.arms[0].seconds)
        places = list(range(len(row.arms)))
        if played:
            costs = row.costs()
            close = [
                i
                for i in places[1:]
                if costs[i] <= within * min(costs[j] for j in row.contenders())
            ]
            places = [0, *(i for i in close if len(row.arms[i].seconds) == played)]
        timers = [partial(self._seconds, row.shape, contest.settings[i]) for i in places]
        for place, times in zip(places, take_turns(timers, rounds), strict=True):
            row.arms[place].seconds += times

    def drift_probe(self) -> dict[str, float]:
        timers = [partial(self._seconds, shape, tuning.override) for shape in _DRIFT_PROBES]
        times = take_turns(timers, 15)
        return {label(s): statistics.median(t) for s, t in zip(_DRIFT_PROBES, times, strict=True)}

    def _seconds(self, shape: Shape, setting: Setting) -> float:
        # A kept Plan, since a forced call would plan afresh each time and a free one would not.
        operands = self._operands(shape)
        with setting():
            plan = gemmkit.plan(*operands)
        return seconds_per_call(partial(plan, *operands), SPAN)


def measure_routes(
    shapes: Sequence[Shape], rounds: int, progress: Callable[[str], None]
) -> Timings:
    host = describe_host()
    survey = _Survey(shapes)
    contests = [survey.enter(shape) for shape in shapes]
    before = survey.drift_probe()
    for done, contest in enumerate(contests, start=1):
        survey.play(contest, min(rounds, 2), within=math.inf)
        survey.play(contest, max(rounds - 2, 0), within=1.5)
        if done % 40 == 0:
            progress(f"{done}/{len(contests)} shapes")

    # The least of several noisy times is too low, so an apparent loss is looked at more closely.
    doubtful = [contest for contest in contests if contest.row.regret() > 1.015]
    progress(f"Timing {len(doubtful)} apparent losses again")
    for contest in doubtful:
        survey.play(contest, 2 * rounds, within=1.1)
    return Timings(
        created=f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%SZ}",
        host=host,
        knobs={knob: getattr(tuning, knob)() for knob in THRESHOLDS},
        thresholds=survey.values,
        drift_before=before,
        drift_after=survey.drift_probe(),
        rows=[contest.row for contest in contests],
    )
