"""Race gemmkit against every installed peer on shapes that nobody chose."""

import argparse
import random
from collections.abc import Callable, Sequence

from bench import cases, suites
from gemmkit._tuning.command import positive_integer

SUITES = ("single", "stacked")
LARGEST_SIDE = 4096
STACK_EVERY = 4
# A stack is drawn again if it has more multiply-adds or elements than this.
STACK_WORK, STACK_ELEMENTS = 1 << 30, 1 << 24


def draw_cases(count: int, seed: int) -> list[cases.Case]:
    draw = random.Random(seed).random  # The one method whose sequence Python keeps for good.
    return [_draw_case(draw, stacked=i % STACK_EVERY == STACK_EVERY - 1) for i in range(count)]


def _draw_case(draw: Callable[[], float], *, stacked: bool) -> cases.Case:
    def size(least: int = 1) -> int:
        return int(least * ((LARGEST_SIDE + 1) / least) ** draw())

    def one_of(choices: Sequence[str]) -> str:
        return choices[int(len(choices) * draw())]

    dtype = one_of(("f32", "f64"))
    # Row-major and column-major operands are the common ones, so they count twice.
    layout = one_of("nnttps") + one_of("nnttpsww" if stacked else "nnttps") + one_of(("", "t"))
    while True:
        m, n, k, batch = size(), size(), size(), size(2) if stacked else 1
        work, elements = batch * m * n * k, batch * (m * k + k * n + m * n)
        if not stacked or (work <= STACK_WORK and elements <= STACK_ELEMENTS):
            return cases.Case(SUITES[stacked], "matmul", m, n, k, dtype, layout, batch)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--count", type=positive_integer, default=200, help="default: 200")
    parser.add_argument("--seed", type=positive_integer, default=1, help="default: 1")
    parser.add_argument("--draw-only", action="store_true", help="only write the shapes to --csv")
    suites.add_race_arguments(parser)


def run(args: argparse.Namespace) -> None:
    drawn = draw_cases(args.count, args.seed)
    if not args.draw_only:
        suites.race_peers(drawn, args)
    elif args.csv:
        cases.write_cases(args.csv, [(case, {}) for case in drawn])
    else:
        raise cases.BenchmarkError("--draw-only needs --csv, to have somewhere to write")
