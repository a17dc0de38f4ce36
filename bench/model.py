"""Judge the cost model: its first choice and its top 8 against a search of every candidate."""

import argparse
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from bench import workloads
from gemmkit._tuning.command import add_number
from gemmkit._tuning.contest import SPAN, fastest_first
from gemmkit._tuning.display import progress_bar, table
from gemmkit._tuning.operands import Operands
from gemmkit._tuning.sampling import varied_shapes
from gemmkit._tuning.timing import format_seconds, geomean, paired_ratio, race
from gemmkit.shapes import Candidate, Shape, predict

EXPLANATION = """\
default, first, top: the speed of the default plan, of the model's first choice and of the best of
its top few, over that of the best of all candidates, all timed afresh.
error: the median error of the estimated time, of the default plan and of all candidates."""


class Accuracy(NamedTuple):
    default: float
    first: float
    top: float
    default_error: float
    errors: list[float]
    note: str


def assess(shape: Shape, top: int, rounds: int) -> Accuracy:
    operands = Operands(shape)

    def search(candidates: Sequence[Candidate]) -> dict[int, float]:
        return fastest_first([operands.bind(operands.plan(**x.choices)) for x in candidates])

    race([operands.bind(operands.plan())], 1, 10 * SPAN)  # Touches every page.
    few = predict(shape, top=top)
    ranked = predict(shape, top=None)
    times = search(ranked)
    default = next(candidate for candidate in ranked if not candidate.choices)
    best = ranked[next(iter(times))]
    finalists = (best, default, ranked[0], few[next(iter(search(few)))])

    plans = [operands.plan(**candidate.choices) for candidate in finalists]
    distinct = list(dict.fromkeys(plans))
    raced = race([operands.bind(plan) for plan in distinct], rounds, 2 * SPAN)
    of_best, of_default, of_first, of_top = (raced[distinct.index(plan)] for plan in plans)
    winner = " ".join(f"{name}={x}" for name, x in best.choices.items()) or "the default"
    return Accuracy(
        default=paired_ratio(of_best, of_default),
        first=paired_ratio(of_best, of_first),
        top=paired_ratio(of_best, of_top),
        default_error=abs(default.seconds / statistics.median(of_default) - 1),
        errors=[abs(ranked[place].seconds / seconds - 1) for place, seconds in times.items()],
        note=f"{shape}: {format_seconds(statistics.median(of_best))} with {winner}",
    )


def figures(results: Sequence[Accuracy]) -> list[object]:
    speeds = (geomean(getattr(x, name) for x in results) for name in ("default", "first", "top"))
    default_error = statistics.median(x.default_error for x in results)
    errors = [error for x in results for error in x.errors]
    return [*(f"{x:.1%}" for x in (*speeds, default_error, statistics.median(errors))), len(errors)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    workloads.add_arguments(parser)
    add_number(parser.add_argument, "--random", "random shapes of every kind in their place", None)
    add_number(parser.add_argument, "--seed", "which random shapes", 1)
    add_number(parser.add_argument, "--top", "candidates of the short search", 8)


def run(args: argparse.Namespace) -> None:
    random = args.random and {"random": varied_shapes(args.random, args.seed)}
    results = {
        name: [assess(shape, args.top, args.rounds) for shape in progress_bar(shapes)]
        for name, shapes in (random or workloads.chosen(args)).items()
    }
    results["all"] = [result for each in results.values() for result in each]
    rows = [[*figures([result]), result.note] for result in results["all"]]
    for name, each in results.items():
        worst = f"worst first {min(x.first for x in each):.0%}, top {min(x.top for x in each):.0%}"
        rows.append([*figures(each), f"{name}: {len(each)} shape(s); {worst}"])
    header = ("default", "first", f"top {args.top}", "error", "of all", "plans", "")
    print("", table(header, rows), "", EXPLANATION, sep="\n")
