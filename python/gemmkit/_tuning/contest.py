"""Finding the fastest of many plans of one shape, and checking it against the one in use."""

import math
import statistics
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import NamedTuple

from gemmkit import _native
from gemmkit._plan import Plan
from gemmkit._tuning.judge import judge
from gemmkit._tuning.operands import Operands, input_bytes
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.timing import OTHER_WORK, Thunk, paired_ratio, race

SPAN = 1.5e-3  # Seconds for one timing of one plan, unless a single call takes longer.
ROUNDS = 7
_FINALISTS = 4
# The most timings that `fastest_first` takes after its deadline, and that a duel takes.
FINAL_TIMINGS = _FINALISTS * ROUNDS + 1
DUEL_TIMINGS = 4 * 2 * ROUNDS

_LEAST_SPEED_IN_PROGRAM = 0.95  # Single calls are noisier than a loop.
# Copies of the operands take turns, to push each other out of the caches.
_COLD_BYTES = 128 << 20
_MAX_COPIES = 64
_COLD_SLOWDOWN = 1.3


def seconds_of(call: Thunk) -> float:
    """One timing in a loop."""
    return race([call], 1, SPAN)[0][0]


def fastest_first(calls: Sequence[Thunk], deadline: float = math.inf) -> dict[int, float]:
    """The place and the seconds of each call that was reached by `deadline` on the monotonic clock.

    The best quarter is timed again until few are left, and those race.
    """
    times: dict[int, float] = {}  # The least of each, since noise only ever adds time.
    field = list(range(len(calls)))
    while True:
        for place in field:
            if time.monotonic() <= deadline:
                times[place] = min(times.get(place, math.inf), seconds_of(calls[place]))
        order = sorted(times, key=times.__getitem__)
        field = order[: max(_FINALISTS, len(field) // 4)]
        if len(field) <= _FINALISTS:
            break
    final = dict(zip(field, race([calls[place] for place in field], ROUNDS, SPAN), strict=True))
    order[: len(field)] = sorted(field, key=lambda x: paired_ratio(final[x], final[field[0]]))
    return {place: times[place] for place in order}


class Duel(NamedTuple):
    """The seconds of one call of the incumbent and of the challenger, and the verdict."""

    before: float
    after: float
    is_won: bool


def duel(operands: Operands, incumbent: Plan, challenger: Plan) -> Duel:
    """Time both afresh. The challenger has to win twice, on operands at different addresses."""
    plans = (incumbent, challenger)

    def rounds_on(these: Operands, other_work: Sequence[int] = ()) -> list[list[float]]:
        return race([these.bind(plan) for plan in plans], ROUNDS, SPAN, other_work=other_work)

    rounds = rounds_on(operands)
    before = statistics.median(rounds[0])
    gain = _native.required_gain(incumbent, challenger, before)
    verdict = judge([rounds], gain)
    if verdict.is_faster:
        verdict = judge([rounds_on(Operands(operands.shape))], gain)
    is_won = (
        verdict.is_faster
        # A plan can win in a loop through warm L2 caches and wakeful workers alone.
        and paired_ratio(*rounds_on(operands, OTHER_WORK[:2])) >= _LEAST_SPEED_IN_PROGRAM
        and _holds_when_cold(operands.shape, before, plans)
    )
    return Duel(before, before / verdict.speedup, is_won)


def _holds_when_cold(shape: Shape, seconds: float, plans: Sequence[Plan]) -> bool:
    """Logged calls that took much longer than our `seconds` had their operands further away."""
    count = min(_COLD_BYTES // input_bytes(shape), _MAX_COPIES)
    outgrow_caches = count >= 2 and count * input_bytes(shape) >= _COLD_BYTES // 16
    if not outgrow_caches or shape.seconds <= _COLD_SLOWDOWN * shape.count * seconds:
        return True
    copies = cycle([Operands(shape) for _ in range(count)])
    calls = [partial(_run_on_next, copies, plan) for plan in plans]
    return paired_ratio(*race(calls, ROUNDS, SPAN)) >= 1


def _run_on_next(copies: Iterator[Operands], plan: Plan) -> None:
    operands = next(copies)
    plan(operands.a, operands.b, operands.c)
