"""Makes a recording on this machine."""

import math
import statistics
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timezone

from gemmkit import _native, tuning
from gemmkit._host import describe_host
from gemmkit._plan import Plan
from gemmkit._settings import KNOBS, untuned
from gemmkit._tuning.hardware import find_hardware
from gemmkit._tuning.operands import Operands, what_runs
from gemmkit._tuning.predict import Choices
from gemmkit._tuning.recording import Recording, TimedPlan, TimedShape
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.timing import race

_DRIFT_PROBES = (Shape(48, 48, 48), Shape(500, 500, 500), Shape(1, 4000, 2000))
_FIRST_ROUNDS = 2
# Only plans within this ratio of the best play the other rounds, and then the extra ones.
_CONTENDING = 1.5
_CLOSE = 1.1
_DOUBTFUL_REGRET = 1.015


class _Contest:
    """The distinct plans of one shape, which play rounds into its `row`."""

    def __init__(self, shape: Shape, span: float, other_work: Sequence[int]) -> None:
        self.row = TimedShape(shape, plans=[], thresholds={})
        self._operands = Operands(shape)
        self._span = span
        self._other_work = other_work
        self._plans: list[Plan] = []
        self._places: dict[Hashable, int] = {}

    def enter(self, choices: Choices, **knobs: int) -> int:
        """Return the place of the plan with these choices. Raise ValueError if there is none."""
        with tuning.override(**knobs):
            plan = self._operands.plan(**choices)
        place = self._places.setdefault(what_runs(plan), len(self._plans))
        if place == len(self._plans):
            self._plans.append(plan)
            self.row.plans.append(TimedPlan(self._forcing(plan, choices), plan.as_dict()))
        return place

    def _forcing(self, plan: Plan, choices: Choices) -> dict[str, str | int] | None:
        """As many choices as leave the plan as it is, so that another planner can make it too."""
        fields = plan.as_dict()
        whole = {name: fields[name] for name in _native.FORCED_FIELDS}
        whole = {name: int(x) if isinstance(x, bool) else x for name, x in whole.items()}
        if self._gives(whole, plan):
            return whole
        if not self._gives(forced := dict(choices), plan):
            return None
        for name, value in whole.items():
            if self._gives(forced | {name: value}, plan):
                forced[name] = value
        return forced

    def _gives(self, choices: Choices, plan: Plan) -> bool:
        with suppress(ValueError):
            return what_runs(self._operands.plan(**choices)) == what_runs(plan)
        return False

    def play(self, rounds: int, within: float) -> None:
        """Add rounds for the planner's choice, and for plans `within` this ratio of the best."""
        timed = self.row.plans
        played = len(timed[0].loop)
        speeds = self.row.speedups() if played else [1.0] * len(timed)
        places = [
            place
            for place, speed in enumerate(speeds)
            if place == 0 or (len(timed[place].loop) == played and speed * within >= max(speeds))
        ]
        calls = [self._operands.bind(self._plans[place]) for place in places]
        if not played:
            race(calls[:1], 4, self._span)  # Touches every page, and wakes the workers.
        for place, times in zip(places, race(calls, rounds, self._span), strict=True):
            timed[place].loop += map(_rounded, times)
        if self._other_work:
            in_program = race(calls, rounds, self._span, other_work=self._other_work)
            for place, times in zip(places, in_program, strict=True):
                timed[place].program += map(_rounded, times)


def _rounded(seconds: float) -> float:
    return float(f"{seconds:.4g}")


def _drift_probe(span: float) -> dict[str, float]:
    times = race([Operands(shape).call() for shape in _DRIFT_PROBES], 15, span)
    return dict(zip(map(str, _DRIFT_PROBES), map(statistics.median, times), strict=True))


def record(
    shapes: Iterable[Shape],
    rivals: Callable[[Shape], Iterable[Choices]],
    thresholds: Mapping[str, list[int]],
    *,
    rounds: int,
    span: float,
    other_work: Sequence[int],
) -> Recording:
    """Time each shape's default plan, its `rivals`, and the plans of these values of some knobs.

    A rival that no plan has is left out. There are at least two `rounds`, of `span` seconds a plan.
    """
    hardware = dict(vars(find_hardware()))
    rows = []
    with untuned():
        drift_before = _drift_probe(span)
        for shape in shapes:
            contest = _Contest(shape, span, other_work)
            contest.enter({})
            for choices in rivals(shape):
                with suppress(ValueError):
                    contest.enter(choices)
            for knob, values in thresholds.items():
                contest.row.thresholds[knob] = [contest.enter({}, **{knob: x}) for x in values]
            contest.play(_FIRST_ROUNDS, math.inf)
            contest.play(rounds - _FIRST_ROUNDS, _CONTENDING)
            # The least of several noisy times is too low, so an apparent loss gets more rounds.
            if contest.row.regret() > _DOUBTFUL_REGRET:
                contest.play(2 * rounds, _CLOSE)
            rows.append(contest.row)
        drift_after = _drift_probe(span)
    return Recording(
        created=f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%SZ}",
        host=describe_host(quickly=True),
        hardware=hardware,
        knobs={name: getattr(tuning, name)() for name in KNOBS},
        thresholds=dict(thresholds),
        other_work=list(other_work),
        drift_before=drift_before,
        drift_after=drift_after,
        rows=rows,
    )
