"""What `gemmkit-shapes summary`, `tune`, `generate` and `merge` do and print."""

import argparse
import dataclasses
import shlex
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from gemmkit._host import describe_host
from gemmkit._settings import get_num_threads, get_strict
from gemmkit._text import spell
from gemmkit._tuning.command import use_threads
from gemmkit._tuning.contest import Duel
from gemmkit._tuning.display import progress_bar, table
from gemmkit._tuning.kernels.compiler import find_compiler
from gemmkit._tuning.kernels.generate import Generation, KernelResult, stale_shapes
from gemmkit._tuning.kernels.space import key_of
from gemmkit._tuning.lists.read import is_table, read_program
from gemmkit._tuning.lists.summary import summary
from gemmkit._tuning.operands import obstacle
from gemmkit._tuning.predict import rank
from gemmkit._tuning.shape import NOTATION, Shape
from gemmkit._tuning.tables.table import TableEntry, existing_entries, merge_tables
from gemmkit._tuning.tables.tune import deadline_after, in_tuning_order, is_done, tune
from gemmkit._tuning.timing import format_seconds, geomean

_COLUMNS = ("before", "after", "gain", "shape")
_TIMES = f"Before and after are the times of one call, and the gain is their ratio.\n{NOTATION}"
_CHANGES_BITS = "changes bits"


def run_summary(args: argparse.Namespace) -> None:
    shapes, seconds = read_program(args.files)
    print(summary(shapes, args.top))
    if seconds:
        share = sum(shape.seconds for shape in shapes) / seconds
        print(f"These products took {share:.0%} of the program's {format_seconds(seconds)}.")


def _read(files: Sequence[str], threads: int | None) -> tuple[list[Shape], float | None]:
    """As `read_program`, for the command's threads and for this process's strict mode."""
    use_threads(threads)
    changes: dict[str, Any] = {"threads": get_num_threads()} if threads else {}
    if get_strict():
        changes["strict"] = True
    shapes, seconds = read_program(files)
    return in_tuning_order(dataclasses.replace(x, **changes) for x in shapes), seconds


def _cells(before: float, after: float, shape: Shape) -> list[object]:
    times = (format_seconds(x) if x else "-" for x in (before, after))
    return [*times, f"{before / after:.2f}x" if after else "-", shape]


def _plan_row(entry: TableEntry, is_new: bool) -> list[object]:
    plan = spell({**entry.choices, **({"kernel": entry.kernel} if entry.kernel else {})})
    notes = [] if is_new else ["earlier run"]
    if entry.choices and not rank(entry.shape, 1, bits={}, fixed=entry.choices):
        notes.append(_CHANGES_BITS)
    return [*_cells(entry.before, entry.after, entry.shape), plan or "default", ", ".join(notes)]


def _kernel_row(outcome: KernelResult) -> list[object]:
    entry, tried, best, result = outcome
    before, after, is_won = result or (0, 0, False)
    kernel = "keeps its earlier kernel" if entry.kernel else "keeps the built-in kernels"
    if best and is_won:
        kernel = f"transposed={best.choices['transposed']} {best.kernel.variant}"
    return [tried, *_cells(before, after if is_won else before, entry.shape), kernel]


def promise(
    shapes: Sequence[Shape], times: Mapping[Shape, TableEntry | Duel], program: float | None
) -> str:
    """What the new `times` gain: for the whole `program` if its seconds are known."""
    gains = {shape: x.before / x.after for shape, x in times.items() if 0 < x.after < x.before}
    text = f"{len(gains)} of {len(shapes)} shape(s) got faster"
    if not gains:
        return f"{text}."
    text += f", by {geomean(gains.values()):.2f}x as a geometric mean."
    # A list without times has only the tuner's own.
    is_logged = any(shape.seconds for shape in shapes)
    spent = {x: x.seconds for x in shapes} if is_logged else {}
    spent = spent or {x: x.count * times[x].before for x in shapes if x in times}
    products = sum(spent.values())
    saved = sum(spent[shape] * (1 - 1 / gain) for shape, gain in gains.items())
    if program:
        return (
            f"{text}\nThe whole program should run {program / (program - saved):.2f}x as fast: "
            f"products took {products / program:.0%} of its {format_seconds(program)}."
        )
    if not saved:
        return text
    return (
        f"{text}\nAll {'logged' if is_logged else 'timed'} products together should run "
        f"{products / (products - saved):.2f}x as fast. A program that does other work gains less."
    )


def _print_ending(left: int, out: str) -> None:
    if left:
        print(f"The budget did not reach {left} shape(s). Run it again to continue.")
    print(f"Use it with GEMMKIT_TUNING_TABLE={shlex.quote(out)}")


def run_tune(args: argparse.Namespace) -> None:
    shapes, program = _read(args.files, args.threads)
    existing_entries(args.out)  # Refuses a bad one before anything is printed.
    print(describe_host(quickly=True).summary(), end="\n\n", flush=True)
    new = set()

    def count(done: int, total: int, entry: TableEntry) -> None:
        new.add(entry.shape)
        bar.total = total
        bar.update(done - bar.n)

    options = {name: getattr(args, name) for name in ("exhaustive", "budget", "same_bits", "again")}
    try:
        with progress_bar(total=len(shapes)) as bar:
            entries = tune(shapes, args.out, top=args.top, progress=count, **options)
    except KeyboardInterrupt:
        print(f"\n{len(new)} shape(s) are saved. Run it again to continue.", file=sys.stderr)
        raise
    rows = [_plan_row(entry, entry.shape in new) for entry in entries]
    print(table((*_COLUMNS, "plan", "note"), rows), _TIMES, sep="\n\n")
    print("A plan is given by the choices that replace the planner's; `default` has none.")
    if any(_CHANGES_BITS in str(row[-1]) for row in rows):
        print("One that changes bits sums in another order. --same-bits rules that out.")
    print(f"\n{promise(shapes, {entry.shape: entry for entry in entries}, program)}")
    done = {x.shape for x in entries if is_done(x, None if args.exhaustive else args.top)}
    _print_ending(sum(x not in done and not obstacle(x) for x in shapes), args.out)


def run_generate(args: argparse.Namespace) -> None:
    deadline = deadline_after(args.budget)
    tables = [path for path in args.files if is_table(path)]
    shapes, program = _read([path for path in args.files if path not in tables], args.threads)
    shapes = list(dict.fromkeys([*shapes, *(x for path in tables for x in stale_shapes(path))]))
    if not shapes:
        print("There is no kernel to rebuild for this CPU.")
        return
    if not args.space_only:
        find_compiler()
    generation = Generation(shapes, args.out, args.space)
    print(f"The kernels to try are in {generation.space}. You may edit it, and run this again.")
    if unused := generation.sections.keys() - set(map(key_of, shapes)):
        print(f"It also has {len(unused)} shape(s) that are not in the given files, and stay out.")
    if args.space_only:
        return
    print(describe_host(quickly=True).summary(), end="\n\n", flush=True)
    total = len(generation.entries)
    try:
        with progress_bar(generation.run(args.exhaustive, deadline), total) as running:
            outcomes: list[KernelResult] = list(running)
    except KeyboardInterrupt:
        print("\nThe kernels that have won so far are saved.", file=sys.stderr)
        raise
    print(table(("tried", *_COLUMNS, "kernel"), map(_kernel_row, outcomes)), _TIMES, sep="\n\n")
    print(f"The top of {generation.space} explains the settings of a kernel.")
    times = {
        entry.shape: result if result.is_won else result._replace(after=result.before)
        for entry, _, _, result in outcomes
        if result
    }
    print(f"\n{promise(shapes, times, program)}")
    if any(result.is_won for result in times.values()):
        print("The table now names a library that programs will load: trust it as you trust code.")
    _print_ending(total - len(outcomes), args.out)


def run_merge(args: argparse.Namespace) -> None:
    entries = merge_tables(*args.tables, out=args.out)
    local = sum(entry.is_local for entry in entries)
    print(f"{args.out} has {len(entries)} shape(s), {local} of them for this CPU.")
