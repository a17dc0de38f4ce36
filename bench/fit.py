"""Fit a CPU's profile by replaying recorded timings, and judge it on held-out products."""

import argparse
import math
import statistics
from collections.abc import Sequence
from itertools import starmap
from pathlib import Path

from bench.recording import Numbers, Problem, Recording, cost, neighbours
from gemmkit import _native
from gemmkit._tuning.timing import geomean

MIN_PRODUCTS, MIN_GAIN = 8, 0.02
NOISE_FACTOR = 3.5  # In standard errors: among hundreds of trials, three come up by chance.
FITTED, HELD_OUT = slice(0, None, 2), slice(1, None, 2)


def gains(recording: Recording, old: Numbers, new: Numbers, part: slice) -> list[float]:
    """The logarithms of the speed-ups, where the plan changes and both were timed."""
    rows = zip(recording.problems, recording.replay(old), recording.replay(new), strict=True)
    return [
        cost(problem.plans[before]) - cost(problem.plans[after])
        for problem, before, after in list(rows)[part]
        if before != after and {before, after} <= problem.plans.keys()
    ]


def is_sure(logs: Sequence[float]) -> bool:
    if len(logs) < MIN_PRODUCTS:
        return False
    error = statistics.stdev(logs) / math.sqrt(len(logs))
    return statistics.fmean(logs) > max(MIN_GAIN, NOISE_FACTOR * error)


def summary(logs: Sequence[float]) -> str:
    return f"{math.exp(statistics.fmean(logs or [0])):.3f} on {len(logs):3}"


def fit(recording: Recording, start: Numbers) -> dict[str, float]:
    """One pass of coordinate descent over the even products."""
    numbers = dict(start)
    for name in start:
        trials = {
            value: gains(recording, numbers, numbers | {name: value}, FITTED)
            for value in neighbours(name, start)
        }
        if sure := [value for value, logs in trials.items() if is_sure(logs)]:
            best = max(sure, key=lambda value: sum(trials[value]))
            held_out = gains(recording, numbers, numbers | {name: best}, HELD_OUT)
            print(
                f"{name:28}{start[name]:9.4g} -> {best:<9.4g}"
                f"fitted {summary(trials[best])}   held out {summary(held_out)}"
            )
            numbers[name] = best
    return numbers


def regret(problem: Problem, digest: int) -> float:
    """The least of noisy times is too low, so half of the rounds pick the rival and half judge."""
    plans, ratios = problem.plans, []
    for picking, judging in ((FITTED, HELD_OUT), (HELD_OUT, FITTED)):
        rival = min(plans.values(), key=lambda rounds: cost(rounds[picking]))
        ratios.append(math.exp(cost(plans[digest][judging]) - cost(rival[judging])))
    return geomean(ratios)


def confirmed_regret(problem: Problem, digest: int) -> float:
    """From the second timing, if there was one. The tail of the first is mostly noise."""
    if digest not in problem.again:
        return regret(problem, digest)
    own = problem.again[digest]
    return max(
        statistics.median(math.exp(cost([x]) - cost([y])) for x, y in zip(own, rival, strict=True))
        for rival in problem.again.values()
    )


def print_regret(title: str, recording: Recording, numbers: Numbers) -> None:
    rows = list(zip(recording.problems, recording.replay(numbers), strict=True))[HELD_OUT]
    if known := [(problem, digest) for problem, digest in rows if digest in problem.plans]:
        tail = sorted(starmap(confirmed_regret, known))[len(known) * 99 // 100]
        print(
            f"{title}: regret {geomean(starmap(regret, known)):.3f} in geomean and {tail:.2f} for "
            f"99 in 100, on the {len(known)} of {len(rows)} held-out products whose plan was timed"
        )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, help="what `record` wrote, on any machine")


def run(args: argparse.Namespace) -> None:
    recording = Recording.read(args.recording)
    start = _native.cpu_numbers(recording.profile)
    print(f"Replaying {recording.cpu}, {recording.isa}, from the profile {recording.profile}.")
    print_regret("Before", recording, start)
    print_regret("After", recording, fit(recording, start))
