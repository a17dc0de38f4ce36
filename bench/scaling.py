"""The speed-up by thread count, beside NumPy's: a table and a plot."""

import argparse
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import gemmkit
from bench import cases
from gemmkit._tuning.command import positive_integer
from gemmkit._tuning.timing import Thunk, seconds_per_call, take_turns, wait_until_idle

LIBRARIES: dict[str, Callable[..., object]] = {"gemmkit": gemmkit.matmul, "NumPy": np.matmul}
SPAN = 0.05  # Seconds of one turn.
CASES = [
    cases.Case("scaling", "matmul", 256, 256, 256, "f32"),
    cases.Case("scaling", "matmul", 1024, 1024, 1024, "f32"),
    cases.Case("scaling", "matmul", 4096, 4096, 4096, "f32"),
    cases.Case("scaling", "matmul", 4096, 4096, 4096, "f32", "tn"),
    cases.Case("scaling", "matmul", 64, 4096, 4096, "f32"),
    cases.Case("scaling", "matmul", 1, 8192, 8192, "f32"),
]


@dataclass
class Scaling:
    case: cases.Case
    seconds: dict[str, dict[int, float]]  # By library and thread count.

    def speed_up(self, library: str, threads: int) -> float:
        return self.seconds[library][1] / self.seconds[library][threads]


def thread_counts(most: int, groups: list[int]) -> list[int]:
    """The powers of two, and the counts that just fill the first group, half of them, and all."""
    filled = list(accumulate(groups))
    edges = {filled[0], filled[(len(filled) - 1) // 2], filled[-1]}
    powers = {1 << power for power in range(most.bit_length())}
    return sorted(count for count in {*powers, *edges, most} if count <= most)


def seconds_on(threads: int, call: Thunk) -> float:
    wait_until_idle()
    with threadpool_limits(threads):  # This limits gemmkit too.
        return seconds_per_call(call, SPAN)


def measure(case: cases.Case, counts: list[int], rounds: int) -> Scaling:
    inputs = cases.Inputs(case)
    calls = {name: partial(f, inputs.a, inputs.b, inputs.c) for name, f in LIBRARIES.items()}
    inputs.check("gemmkit", calls["gemmkit"])
    runs = [(library, threads) for threads in counts for library in LIBRARIES]
    timers = [partial(seconds_on, threads, calls[library]) for library, threads in runs]
    seconds: dict[str, dict[int, float]] = {library: {} for library in LIBRARIES}
    for (library, threads), times in zip(runs, take_turns(timers, rounds), strict=True):
        seconds[library][threads] = statistics.median(times)
    return Scaling(case, seconds)


def print_table(scaling: Scaling, counts: list[int]) -> None:
    heads = "".join(f"{f'{library} GFLOP/s':>18}{'speed-up':>10}" for library in LIBRARIES)
    print(f"\n{scaling.case}\n{'threads':>7}{heads}")
    for threads in counts:
        row = f"{threads:7}"
        for library, seconds in scaling.seconds.items():
            rate = scaling.case.shape.flops / seconds[threads] / 1e9
            row += f"{rate:18.1f}{scaling.speed_up(library, threads):10.2f}"
        print(row, flush=True)


def plot(scalings: list[Scaling], counts: list[int], path: Path) -> None:
    from matplotlib.figure import Figure

    columns = min(len(scalings), 3)
    rows = -(-len(scalings) // columns)
    figure = Figure(figsize=(5 * columns, 3.6 * rows), layout="constrained")
    for place, scaling in enumerate(scalings, start=1):
        axes = figure.add_subplot(rows, columns, place)
        axes.loglog(counts, counts, ":", color="0.6", label="ideal")
        for library in LIBRARIES:
            speed_ups = [scaling.speed_up(library, threads) for threads in counts]
            axes.loglog(counts, speed_ups, ".-", label=library)
        axes.minorticks_off()
        for set_ticks in (axes.set_xticks, axes.set_yticks):
            set_ticks(counts, map(str, counts))
        axes.set(
            title=str(scaling.case), xlabel="threads", ylabel="speed-up over its own one thread"
        )
        axes.legend(loc="upper left")
    figure.savefig(path, dpi=90)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sides", type=positive_integer, nargs="+", help="square float32 products, in place of six"
    )
    parser.add_argument(
        "--plot", type=Path, default=Path("scaling.png"), help="default: scaling.png"
    )


def run(args: argparse.Namespace) -> None:
    groups = gemmkit.info()["topology"]
    print(
        "Groups of cores:",
        ", ".join("{cores} (node {node}, class {class})".format(**g) for g in groups),
    )
    if not any(
        p["user_api"] == "blas" and p["internal_api"] != "gemmkit" for p in threadpool_info()
    ):
        print("NumPy's BLAS takes no thread count, so its speed-up means nothing here.")
    counts = thread_counts(gemmkit.get_num_threads(), [group["cores"] for group in groups])
    squares = [cases.Case("scaling", "matmul", n, n, n, "f32") for n in args.sides or ()]
    scalings = []
    for case in squares or CASES:
        scalings.append(measure(case, counts, args.rounds))
        print_table(scalings[-1], counts)
    plot(scalings, counts, args.plot)
    print(f"\nThe plot is in {args.plot}")
