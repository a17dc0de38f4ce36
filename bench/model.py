"""Judge the time model: its first choice and its top 8 against a search of every candidate."""

import argparse
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

from bench import workloads
from gemmkit._tuning.command import positive_integer
from gemmkit._tuning.operands import Operands
from gemmkit._tuning.timing import (
    Thunk,
    format_seconds,
    geomean,
    paired_ratio,
    race,
    seconds_per_call,
)
from gemmkit.shapes import Candidate, Shape, find_hardware, predict

SPAN = 1e-3
LONG_CALL = 10e-3


@dataclass(frozen=True)
class TimedSearch:
    ranked: list[Candidate]
    first_times: list[float]
    winner: Candidate
    seconds: float


@dataclass(frozen=True)
class Accuracy:
    """Speeds are over that of the exhaustive search's winner, timed afresh."""

    default: float
    first: float
    top: float
    top_seconds: float
    exhaustive_seconds: float
    first_error: float
    errors: list[float]


def time_of(call: Thunk) -> float:
    """A long call is not worth warming up for."""
    start = time.perf_counter()
    call()
    seconds = time.perf_counter() - start
    return seconds if seconds > LONG_CALL else seconds_per_call(call, SPAN)


def search(operands: Operands, top: int | None) -> TimedSearch:
    """Time the candidates, then again and again the fastest third, until one is left."""
    start = time.perf_counter()
    ranked = predict(operands.shape, top=top)
    calls = [operands.bind(operands.plan(**candidate.choices)) for candidate in ranked]
    times: list[list[float]] = [[] for _ in calls]
    field = list(range(len(calls)))
    while len(field) > 1 or not times[0]:
        for runner in field:
            times[runner].append(time_of(calls[runner]))
        field = sorted(field, key=lambda i: statistics.median_low(times[i]))[
            : (len(field) + 2) // 3
        ]
    return TimedSearch(ranked, [x[0] for x in times], ranked[field[0]], time.perf_counter() - start)


def judge(shape: Shape, top: int, rounds: int) -> Accuracy:
    operands = Operands(shape)
    seconds_per_call(operands.bind(operands.plan()), 10 * SPAN)  # Touches every page.
    short, full = search(operands, top), search(operands, None)
    first = full.ranked[0]
    plans = [operands.plan(**x.choices) for x in (first, short.winner, full.winner)]
    plans.append(operands.plan())
    distinct = list(dict.fromkeys(plans))
    raced = race([operands.bind(plan) for plan in distinct], rounds, 2 * SPAN)
    of_first, of_top, of_best, of_default = (raced[distinct.index(plan)] for plan in plans)
    verdict = Accuracy(
        default=paired_ratio(of_best, of_default),
        first=paired_ratio(of_best, of_first),
        top=paired_ratio(of_best, of_top),
        top_seconds=short.seconds,
        exhaustive_seconds=full.seconds,
        first_error=abs(first.seconds / statistics.median(of_first) - 1),
        errors=[abs(x.seconds / t - 1) for x, t in zip(full.ranked, full.first_times, strict=True)],
    )
    best = format_seconds(statistics.median(of_best))
    choices = " ".join(f"{name}={value}" for name, value in full.winner.choices.items())
    print(f"{figures([verdict])}  {shape}: {best} with {choices or 'the default'}", flush=True)
    return verdict


def figures(verdicts: Sequence[Accuracy]) -> str:
    speeds = (geomean(getattr(x, name) for x in verdicts) for name in ("default", "first", "top"))
    spent = sum(x.top_seconds for x in verdicts) / sum(x.exhaustive_seconds for x in verdicts)
    first_error = statistics.median(x.first_error for x in verdicts)
    errors = [error for x in verdicts for error in x.errors]
    shares = (*speeds, spent, first_error, statistics.median(errors))
    return " ".join(f"{share:8.1%}" for share in shares) + f" {len(errors):6}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    workloads.add_arguments(parser)
    parser.add_argument("--top", type=positive_integer, default=8, help="default: 8")


def run(args: argparse.Namespace) -> None:
    chosen = workloads.chosen(args)
    start = time.perf_counter()
    find_hardware()
    print(f"Calibration took {format_seconds(time.perf_counter() - start)}.")
    print(f"{'speed over the best found':>26} {'search':>8} {'median error':>17}")
    titles = ("default", "first", f"top {args.top}", "time", "of first", "of all")
    print(*(f"{title:>8}" for title in titles), f"{'plans':>6}")
    verdicts = {
        name: [judge(shape, args.top, args.rounds) for shape in shapes]
        for name, shapes in chosen.items()
    }
    verdicts["all"] = [verdict for each in verdicts.values() for verdict in each]
    for name, each in verdicts.items():
        worst = f"worst first {min(x.first for x in each):.0%}, top {min(x.top for x in each):.0%}"
        print(f"{figures(each)}  {name}: {len(each)} shape(s); {worst}")
