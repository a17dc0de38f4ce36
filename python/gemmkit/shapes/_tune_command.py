"""What `gemmkit-shapes tune`, `generate` and `merge` do and print."""

import argparse
import dataclasses
import shlex
import sys
from collections.abc import Sequence
from typing import Any

from gemmkit._host import describe_host
from gemmkit._settings import get_num_threads, get_strict
from gemmkit._text import spell
from gemmkit._tuning.command import use_threads
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.timing import format_seconds, geomean
from gemmkit.shapes._compiler import find_compiler
from gemmkit.shapes._generate import Generation, KernelResult, stale_shapes
from gemmkit.shapes._read import is_table, read_shapes
from gemmkit.shapes._space import key_of
from gemmkit.shapes._table import TableEntry, existing_entries, merge_tables
from gemmkit.shapes._tune import deadline_after, in_tuning_order, is_done, obstacle, tune

_HEADING = f"{'before':>8} {'after':>8} {'gain':>6}  shape:"


def _print_heading(columns: str) -> None:
    print(describe_host(quickly=True).summary(), f"{'':>11} {columns}", sep="\n\n", flush=True)


def _row(before: float, after: float, shape: Shape) -> str:
    times = (f"{format_seconds(x) if x else '-':>8}" for x in (before, after))
    return f"{' '.join(times)} {f'{before / after:.2f}x' if after else '-':>6}  {shape}:"


def _plan_row(entry: TableEntry) -> str:
    plan = spell({**entry.choices, **({"kernel": entry.kernel} if entry.kernel else {})})
    return f"{_row(entry.before, entry.after, entry.shape)} {plan or 'default'}"


def _kernel_row(outcome: KernelResult) -> str:
    entry, tried, best, verdict = outcome
    before, after, is_won = verdict or (0, 0, False)
    result = "keeps its earlier kernel" if entry.kernel else "keeps the built-in kernels"
    if best and is_won:
        result = f"transposed={best.choices['transposed']} {best.kernel.variant}"
    return f"{tried:5} {_row(before, after if is_won else before, entry.shape)} {result}"


def _totals(shapes: Sequence[Shape], entries: Sequence[TableEntry]) -> str:
    counts = {shape: shape.count for shape in shapes}
    timed = [entry for entry in entries if entry.before and entry.after]
    faster = sum(entry.after < entry.before for entry in timed)
    text = f"{faster} of {len(entries)} shape(s) got faster"
    if not (after := sum(counts[entry.shape] * entry.after for entry in timed)):
        return f"{text}."
    before = sum(counts[entry.shape] * entry.before for entry in timed)
    mean = geomean(entry.before / entry.after for entry in timed)
    return f"{text}: {mean:.2f}x as a geometric mean, {before / after:.2f}x over all calls."


def _shapes_of(files: Sequence[str], threads: int | None) -> list[Shape]:
    """Those of these lists, for the command's threads and for this process's strict mode."""
    use_threads(threads)
    changes: dict[str, Any] = {"threads": get_num_threads()} if threads else {}
    if get_strict():
        changes["strict"] = True
    return in_tuning_order(dataclasses.replace(x, **changes) for x in read_shapes(*files))


def _print_ending(left: int, table: str) -> None:
    if left:
        print(f"The budget did not reach {left} shape(s). Run it again to continue.")
    print(f"Use it with GEMMKIT_TUNING_TABLE={shlex.quote(table)}")


def run_tune(args: argparse.Namespace) -> None:
    shapes = _shapes_of(args.files, args.threads)
    existing_entries(args.out)  # Refuses a bad one before anything is printed.
    _print_heading(f"{_HEADING} plan")
    shown = set()

    def show(done: int, total: int, entry: TableEntry) -> None:
        shown.add(entry.shape)
        print(f"{f'{done}/{total}':>11} {_plan_row(entry)}", flush=True)

    options = {name: getattr(args, name) for name in ("exhaustive", "budget", "same_bits", "again")}
    try:
        entries = tune(shapes, args.out, top=args.top, progress=show, **options)
    except KeyboardInterrupt:
        print(f"\n{len(shown)} shape(s) are saved. Run it again to continue.", file=sys.stderr)
        raise
    for entry in entries:
        if entry.shape not in shown:
            print(f"{'earlier':>11} {_plan_row(entry)}")
    print(f"\n{_totals(shapes, entries)}")
    done = {x.shape for x in entries if is_done(x, None if args.exhaustive else args.top)}
    _print_ending(sum(x not in done and not obstacle(x) for x in shapes), args.out)


def run_generate(args: argparse.Namespace) -> None:
    deadline, tables = deadline_after(args.budget), [x for x in args.files if is_table(x)]
    shapes = _shapes_of([x for x in args.files if x not in tables], args.threads)
    shapes = list(dict.fromkeys([*shapes, *(x for table in tables for x in stale_shapes(table))]))
    if not shapes:
        print("There is no kernel to rebuild for this CPU.")
        return
    if not args.space_only:
        find_compiler()
    generation = Generation(shapes, args.out, args.space)
    print(f"The search space is in {generation.space}. You may edit it, and run this again.")
    if unused := generation.sections.keys() - set(map(key_of, shapes)):
        print(f"It also has {len(unused)} shape(s) that are not in the given files, and stay out.")
    if args.space_only:
        return
    _print_heading(f"{'tried':>5} {_HEADING} kernel")
    verdicts, total = [], len(generation.entries)
    try:
        for outcome in generation.run(args.exhaustive, deadline):
            verdicts.append(outcome.verdict)
            print(f"{f'{len(verdicts)}/{total}':>11} {_kernel_row(outcome)}", flush=True)
    except KeyboardInterrupt:
        print("\nThe kernels that have won so far are saved.", file=sys.stderr)
        raise
    gains = [x.before / x.after for x in verdicts if x and x.is_won]
    mean = f", by {geomean(gains):.2f}x as a geometric mean" if gains else ""
    print(f"\n{len(gains)} of {len(shapes)} shape(s) got faster{mean}.")
    if gains:
        print("The table now names a library that programs will load: trust it as you trust code.")
    _print_ending(total - len(verdicts), args.out)


def run_merge(args: argparse.Namespace) -> None:
    entries = merge_tables(*args.tables, out=args.out)
    local = sum(entry.is_local for entry in entries)
    print(f"{args.out} has {len(entries)} shape(s), {local} of them for this CPU.")
