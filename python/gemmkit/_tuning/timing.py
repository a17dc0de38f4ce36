"""Timing that survives a noisy machine: calls take turns and are compared round by round."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import repeat
from typing import TypeVar

import numpy as np

from gemmkit._arrays import Array

Thunk = Callable[[], object]
Clock = Callable[[], float]
Time = TypeVar("Time")
# Bytes of other data that a program touches between products: within L2, within L3, and beyond.
OTHER_WORK = (1 << 18, 1 << 22, 96 << 20)


def seconds_per_call(call: Thunk, span: float, clock: Clock = time.perf_counter) -> float:
    """Time `call` for about `span` seconds, after one call that warms caches and wakes workers.

    The span is cut into bursts and the median burst counts, so an interruption spoils only one.
    """
    start = clock()
    call()
    estimate = clock() - start
    bursts: list[float] = []
    end = clock() + span
    while not bursts or clock() < end:
        calls = max(1, int(span / 8 / max(estimate, 1e-8)))
        start = clock()
        for _ in repeat(None, calls):
            call()
        estimate = (clock() - start) / calls
        bursts.append(estimate)
    return statistics.median_low(bursts)


@cache
def _other_data(size: int) -> Array:
    return np.ones(size, np.uint8)


def seconds_in_program(call: Thunk, span: float, other_work: Sequence[int] = OTHER_WORK) -> float:
    """Time single calls, each after a pass over other data that cools caches and idles workers.

    The result is the geomean, over the amounts of that data, of the median call.
    """
    call()
    medians = []
    for data in map(_other_data, other_work):
        times: list[float] = []
        end = time.perf_counter() + span / len(other_work)
        while not times or time.perf_counter() < end:
            data += 1
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        medians.append(statistics.median(times))
    return geomean(medians)


def wait_until_idle(limit: float = 0.5) -> None:
    """Sleep until this process's other threads stop spinning, as a BLAS's do long after a call."""
    nap = 0.01  # The kernel may count another thread's time only once per scheduler tick.
    for _ in range(round(limit / nap)):
        used = time.process_time()
        time.sleep(nap)
        if time.process_time() - used < nap / 4:
            return


def take_turns(timers: Sequence[Callable[[], Time]], rounds: int) -> list[list[Time]]:
    """The results of each timer in each round. Odd rounds run backwards."""
    times: list[list[Time]] = [[] for _ in timers]
    for number in range(rounds):
        for turn in range(len(timers))[:: -1 if number % 2 else 1]:
            times[turn].append(timers[turn]())
    return times


def race(
    calls: Sequence[Thunk],
    rounds: int,
    span: float,
    *,
    rivals: bool = False,
    other_work: Sequence[int] = (),
) -> list[list[float]]:
    """Seconds per call of each call in each round. `rivals` have thread pools of their own.

    With `other_work` the calls are timed as in a program, and otherwise in a loop.
    """

    def timer(call: Thunk) -> Callable[[], float]:
        def run() -> float:
            if rivals:
                wait_until_idle()
            if other_work:
                return seconds_in_program(call, span, other_work)
            return seconds_per_call(call, span)

        return run

    return take_turns([timer(call) for call in calls], rounds)


def paired_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    """The median ratio within a round, which a drift in the machine's speed does not move."""
    return statistics.median(x / y for x, y in zip(numerators, denominators, strict=True))


def geomean(values: Iterable[float]) -> float:
    return math.exp(statistics.fmean(map(math.log, values)))


def format_seconds(seconds: float) -> str:
    for unit, size in (("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"
