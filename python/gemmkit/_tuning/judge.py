"""Whether one way to compute is faster than another, given noisy timings of both."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from timeit import timeit
from typing import NamedTuple

from gemmkit._plan import Plan
from gemmkit._tuning.operands import Operands, input_bytes
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.timing import OTHER_WORK, Thunk, geomean, paired_ratio, race, take_turns

# A knob acts on products that nobody timed, so it needs a wide margin.
MIN_KNOB_MARGIN = 0.05
_PROGRAM_TOLERANCE = 0.05  # Single calls are noisier than a loop.
NOISE_FACTOR = 3  # Its margin is also at least this many standard errors.
WORST_LOSS = 0.10  # What one probe may lose for the others' sake, unless they gain much.

SPAN = 1.5e-3  # Seconds for one timing of one plan, unless a single call takes longer.
RANKING_ROUNDS = 5
# A duel has two halves, on operands at different addresses. A challenger no better than the
# incumbent wins 10 of 12 rounds less than 2% of the time, and must still clear the margin in both.
DUEL_ROUNDS = 6
_MAX_LOST_ROUNDS = 2
_MIN_PLAN_GAIN = 1.025
_MIN_SAVING = 50e-9  # What a plan may lose by missing the shortcut for repeated small calls.
# While a core is busy elsewhere, fewer workers win by a little; once it is back they lose by a lot.
GAIN_TO_DROP_WORKERS = 1.25
# Copies of the operands take turns, to push each other out of the caches.
COLD_ROUNDS = 5
_COLD_BYTES = 128 << 20
_MAX_COPIES = 64
_COLD_SLOWDOWN = 1.3

# One product's seconds in each round: the incumbent's, and the challenger's.
Rounds = Sequence[Sequence[float]]


@dataclass(frozen=True)
class Score:
    """A knob's value against the default, on the probes whose plan it changes."""

    speedups: Sequence[float]
    margin: float

    @property
    def speedup(self) -> float:
        return geomean(self.speedups or [1.0])

    @property
    def total_gain(self) -> float:
        """Unlike `speedup`, it can rank values that change different numbers of probes."""
        return sum(map(math.log, self.speedups))

    @property
    def is_harmless(self) -> bool:
        sure_gain = self.speedup / (1 + self.margin)
        tolerated = min(1 - WORST_LOSS, 1 - self.margin, 1 / sure_gain**2)
        return self.speedup >= 1 - self.margin / 2 and min(self.speedups, default=1) >= tolerated

    @property
    def wins(self) -> bool:
        return self.speedup > 1 + self.margin and self.is_harmless


def score(probes: Sequence[Rounds]) -> Score:
    error = math.sqrt(sum(_variance_of_ratio(*rounds) for rounds in probes)) / max(1, len(probes))
    speedups = [paired_ratio(*rounds) for rounds in probes]
    return Score(speedups, max(MIN_KNOB_MARGIN, NOISE_FACTOR * error))


def _variance_of_ratio(base: Sequence[float], times: Sequence[float]) -> float:
    """Of the logarithm of `paired_ratio`, estimated from the rounds' median deviation."""
    logs = [math.log(x / y) for x, y in zip(base, times, strict=True)]
    middle = statistics.median(logs)
    deviation = 1.4826 * statistics.median(abs(x - middle) for x in logs)  # As a standard one.
    return math.pi / 2 * deviation**2 / len(logs)


def relative_times(calls: Sequence[Thunk]) -> list[float]:
    """Each call's time over the typical one of its round. The least is lucky too: duel with it."""
    times = race(calls, RANKING_ROUNDS, SPAN)
    typical = list(map(statistics.median, zip(*times, strict=True)))
    return [paired_ratio(seconds, typical) for seconds in times]


class Duel(NamedTuple):
    """The seconds of one call of the incumbent and of the challenger, and the verdict."""

    before: float
    after: float
    is_won: bool


def duel(operands: Operands, incumbent: Plan, challenger: Plan) -> Duel:
    """Time both afresh. The challenger wins only if it is faster beyond noise."""
    plans, shape = (incumbent, challenger), operands.shape
    halves = [race([*map(operands.bind, plans)], DUEL_ROUNDS, SPAN)]
    if paired_ratio(*halves[0]) >= _MIN_PLAN_GAIN:
        halves.append(race([*map(Operands(shape).bind, plans)], DUEL_ROUNDS, SPAN))
    olds, news = ([time for half in halves for time in half[side]] for side in (0, 1))
    before = statistics.median(olds)
    after = before / paired_ratio(olds, news)
    keeps_shortcut = challenger.generated and not challenger.scratch_bytes
    is_won = (
        sum(new >= old for old, new in zip(olds, news, strict=True)) <= _MAX_LOST_ROUNDS
        and min(score(halves).speedups) >= _MIN_PLAN_GAIN
        and (challenger.workers >= incumbent.workers or before >= GAIN_TO_DROP_WORKERS * after)
        and (keeps_shortcut or before - after >= _MIN_SAVING)
    )
    is_won = is_won and _holds_in_program(operands, plans)
    return Duel(before, after, is_won and _holds_when_cold(shape, before, plans))


def _holds_in_program(operands: Operands, plans: Sequence[Plan]) -> bool:
    """A plan can win in a loop through warm L2 caches and wakeful workers alone."""
    calls = [*map(operands.bind, plans)]
    times = race(calls, DUEL_ROUNDS, SPAN, other_work=OTHER_WORK[:2])
    return paired_ratio(*times) >= 1 - _PROGRAM_TOLERANCE


def cold_copies(shape: Shape, seconds: float) -> int:
    """How many copies of the operands stand for the program's caches; none if those were warm.

    Calls that took much longer there than our `seconds` had their operands further away, as the
    weights of many layers are.
    """
    size = input_bytes(shape)
    is_cold = shape.seconds > _COLD_SLOWDOWN * shape.count * seconds
    if not is_cold or not _COLD_BYTES // _MAX_COPIES // 16 <= size <= _COLD_BYTES // 2:
        return 0
    return min(_COLD_BYTES // size, _MAX_COPIES)


def _holds_when_cold(shape: Shape, seconds: float, plans: Sequence[Plan]) -> bool:
    copies = [Operands(shape) for _ in range(cold_copies(shape, seconds))]

    def rotation(plan: Plan) -> float:
        return timeit(lambda: [plan(x.a, x.b, x.c) for x in copies], number=1)

    timers = [partial(rotation, plan) for plan in plans]
    return not copies or paired_ratio(*take_turns(timers, COLD_ROUNDS)) >= 1
