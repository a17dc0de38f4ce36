"""Time many plans of random products of every kind, in a loop and in a program."""

import argparse
import math
import random
import time
from collections.abc import Sequence
from functools import partial
from itertools import chain, takewhile
from pathlib import Path

from bench import cases
from gemmkit._tuning.command import add_number, duration
from gemmkit._tuning.display import progress_bar
from gemmkit._tuning.predict import Choices, rank
from gemmkit._tuning.record import record
from gemmkit._tuning.report.document import regret_summary
from gemmkit._tuning.sampling import MAX_WORK, varied_shapes
from gemmkit._tuning.shape import Shape

SPAN = 3e-4
OTHER_WORK = (1 << 18, 1 << 22, 48 << 20)  # The last is as little as clears an L3, to save time.
HOPELESS = 5  # A plan whose estimate is this many times the best is not worth its time.


def spread(shape: Shape, count: int) -> Sequence[Choices]:
    """Half are the model's best candidates, and half are drawn from its others."""
    best = rank(shape, (count + 1) // 2)
    others = [x for x in rank(shape) if x not in best and x.seconds < HOPELESS * best[0].seconds]
    drawn = random.Random(shape.record()).sample(others, min(count // 2, len(others)))
    return [candidate.choices for candidate in best + drawn]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("out", type=Path, help="such as zen5.json, or zen5.json.xz to compress it")
    add_number(add, "--count", "products", 1000)
    add_number(add, "--seed", "which products", 100)
    add_number(add, "--plans", "candidates of each, beside its default plan", 10)
    add_number(add, "--max-work", "multiply-adds of the largest product", MAX_WORK)
    about = "begin no product after 90s, 5m or 1h; default: never"
    add("--budget", type=duration, default=math.inf, metavar="TIME", help=about)


def run(args: argparse.Namespace) -> None:
    cases.check_writable(args.out)
    if args.rounds < 2:
        raise cases.BenchmarkError("--rounds must be at least 2, to tell a gain from noise")
    deadline = time.monotonic() + args.budget
    first, *others = varied_shapes(args.count, args.seed, args.max_work)
    in_time = chain([first], takewhile(lambda _: time.monotonic() < deadline, others))
    rivals = partial(spread, count=args.plans)
    with progress_bar(in_time, args.count) as shapes:
        recording = record(shapes, rivals, {}, rounds=args.rounds, span=SPAN, other_work=OTHER_WORK)
    recording.write(args.out)
    plans = sum(len(row.plans) for row in recording.rows)
    print(f"\n{regret_summary(recording)}\n\nWrote the times of {plans} plans to {args.out}")
