"""Default plans, offline tuning and generated kernels side by side, timed afresh."""

import argparse
import dataclasses
import shutil
import statistics
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gemmkit
from bench import workloads
from bench.cases import BenchmarkError
from gemmkit._tuning.operands import Operands
from gemmkit._tuning.timing import (
    Thunk,
    format_seconds,
    geomean,
    paired_ratio,
    seconds_per_call,
    take_turns,
)
from gemmkit.shapes import Shape, generate, load_table, tune

SPAN = 3e-3
PAUSE = 1e-3  # However long a table takes to load, the workers fall asleep and are woken again.
SLOWER = 0.97  # A ratio below this is timed again, and reported if it stays there.
NAMES = (*workloads.NAMES, "small", "stacks")
Tables = tuple[None, Path, Path]


@dataclass(frozen=True)
class TableTimes:
    """The seconds of each round under each table, and whether the last one ran a kernel."""

    shape: Shape
    times: list[list[float]]
    has_kernel: bool

    @property
    def gains(self) -> tuple[float, float, float]:
        """Offline over default, generated over offline, and generated over default."""
        default, offline, generated = self.times
        return (
            paired_ratio(default, offline),
            paired_ratio(offline, generated),
            paired_ratio(default, generated),
        )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    workloads.add_arguments(parser, NAMES)
    parser.add_argument(
        "--tables",
        type=Path,
        metavar="FOLDER",
        help="keep the tables there, and time those that it already has without a new search",
    )


def make_tables(name: str, shapes: Sequence[Shape], folder: Path) -> Tables:
    offline, generated = (folder / f"{name}-{kind}.table" for kind in ("offline", "generated"))
    if not generated.exists():
        tune(shapes, offline)
        draft = generated.with_suffix(".draft")  # So that a search cut short is not taken as done.
        shutil.copy(offline, draft)
        generate(shapes, draft, space=generated.with_suffix(".space"))
        draft.replace(generated)
    return None, offline, generated


def as_programs_call(operands: Operands) -> Thunk:
    """By `matmul` where that will do, since its call is the cheapest."""
    shape = operands.shape
    has_options = any(
        value is not None and value is not False for value in operands.options.values()
    )
    if has_options or not shape.dtype_a == shape.dtype_b == shape.dtype_c:
        return operands.call()
    return partial(gemmkit.matmul, operands.a, operands.b, operands.c)


def compare(shape: Shape, tables: Tables, rounds: int) -> TableTimes:
    operands = Operands(shape)
    call = as_programs_call(operands)

    def timer(table: Path | None) -> float:
        load_table(table)
        time.sleep(PAUSE)
        seconds_per_call(call, PAUSE)
        return seconds_per_call(call, SPAN)

    results = []
    for table in tables:
        load_table(table)
        if not operands.is_right(call):
            raise BenchmarkError(f"{shape} is wrong with the table {table}.")
        results.append(operands.result_of(call).tobytes())
    if results[1] != results[2]:
        raise BenchmarkError(f"The generated kernel changes the bits of {shape}.")
    has_kernel = operands.plan().generated
    timers = [partial(timer, table) for table in tables]
    row = TableTimes(shape, take_turns(timers, rounds), has_kernel)
    if min(row.gains) < SLOWER:
        more = take_turns(timers, 3 * rounds)
        row = dataclasses.replace(row, times=[x + y for x, y in zip(row.times, more, strict=True)])
    return row


def _ratios(gains: Sequence[float]) -> str:
    return "".join(f"{gain:9.2f}" for gain in gains)


def print_row(row: TableTimes) -> None:
    times = "".join(f"{format_seconds(statistics.median(x)):>10}" for x in row.times)
    print(f"{times}{_ratios(row.gains)}  {'*' if row.has_kernel else ' '} {row.shape}", flush=True)


def print_summary(results: dict[str, list[TableTimes]]) -> None:
    print(f"\n{'':10}{'shapes':>7}{'kernels':>8}{'off/def':>9}{'gen/off':>9}{'gen/def':>9}", end="")
    print(f"{'least':>9}{'most':>9}  (geometric means; the range is of gen/off)")
    for name, rows in results.items():
        columns = list(zip(*(row.gains for row in rows), strict=True))
        figures = _ratios([*map(geomean, columns), min(columns[1]), max(columns[1])])
        print(f"{name:10}{len(rows):7}{sum(row.has_kernel for row in rows):8}{figures}")
    slower = [row for rows in results.values() for row in rows if min(row.gains) < SLOWER]
    print(f"\n{len(slower)} shape(s) got slower by more than {1 - SLOWER:.0%}.")
    for row in slower:
        print_row(row)


def run(args: argparse.Namespace) -> None:
    results: dict[str, list[TableTimes]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.tables or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        try:
            for name, shapes in workloads.chosen(args, NAMES).items():
                print(f"\n{name}: speed-ups; * marks a generated kernel", flush=True)
                tables = make_tables(name, shapes, folder)
                print(f"{'default':>10}{'offline':>10}{'generated':>10}", end="")
                print(f"{'off/def':>9}{'gen/off':>9}{'gen/def':>9}")
                for shape in shapes:
                    results.setdefault(name, []).append(compare(shape, tables, args.rounds))
                    print_row(results[name][-1])
        finally:
            load_table(None)
    print_summary(results)
