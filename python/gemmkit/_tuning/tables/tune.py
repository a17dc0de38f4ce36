"""Offline tuning: from a list of shapes to a tuning table."""

import dataclasses
import math
import os
import time
import warnings
from collections.abc import Callable, Iterable

from gemmkit._settings import get_num_threads, untuned
from gemmkit._text import PathLike
from gemmkit._tuning.operands import obstacle
from gemmkit._tuning.predict import Choices
from gemmkit._tuning.shape import Shape, as_shapes, by_importance, combined
from gemmkit._tuning.tables.search import search
from gemmkit._tuning.tables.table import TableEntry, arithmetic_key, existing_entries, update_table
from gemmkit._values import check_flag, check_integer, check_real

Progress = Callable[[int, int, TableEntry], object]

_ASSUMED_FLOPS = 20e9  # For a shape without a time, to tell whether the budget can hold it.
_MIN_CALLS = 100  # About what a search and its checks take.


def is_done(entry: TableEntry | None, top: int | None) -> bool:
    if entry is None:
        return False
    return bool(entry.kernel) or entry.top is None or (top is not None and entry.top >= top)


def _bits_to_keep(shape: Shape, entries: Iterable[TableEntry], same_bits: bool) -> Choices | None:
    """An entry for other threads was timed with its bits, and they must stay the same."""
    siblings = [entry.choices for entry in entries if entry.shape != shape]
    return max(siblings, key=len) if siblings else {} if same_bits else None


class GrowingTable:
    """The entries for this CPU. They are saved so often that a kill loses little."""

    def __init__(self, out: PathLike) -> None:
        self.out = out
        self.groups: dict[Shape, dict[Shape, TableEntry]] = {}
        self.unsaved: list[TableEntry] = []
        self.next_save = 0.0
        for entry in existing_entries(out):
            if entry.is_local:
                self.relatives(entry.shape)[entry.shape] = entry

    def relatives(self, shape: Shape) -> dict[Shape, TableEntry]:
        return self.groups.setdefault(arithmetic_key(shape), {})

    def entry_for(self, shape: Shape) -> TableEntry | None:
        return self.relatives(shape).get(shape)

    def add(self, entry: TableEntry) -> None:
        self.relatives(entry.shape)[entry.shape] = entry
        self.unsaved.append(entry)
        if time.monotonic() >= self.next_save:
            self.save()

    def save(self) -> None:
        start = time.monotonic()
        update_table(self.out, self.unsaved)
        self.unsaved = []
        self.next_save = start + 5 * (time.monotonic() - start)

    def search(self, shape: Shape, top: int | None, same_bits: bool, deadline: float) -> TableEntry:
        bits = _bits_to_keep(shape, self.relatives(shape).values(), same_bits)
        old = self.entry_for(shape)
        also = [old.choices] if old and old.choices and not same_bits else []
        with untuned():
            return search(shape, top, bits, deadline, also)


def in_tuning_order(shapes: Iterable[Shape]) -> list[Shape]:
    """A shape that names no number of threads is tuned for the present one."""
    threads = get_num_threads()
    named = (dataclasses.replace(x, threads=x.threads or threads) for x in as_shapes(shapes))
    return by_importance(combined(named))


def deadline_after(budget: float | None) -> float:
    if budget is not None and not check_real("budget", budget) > 0:
        raise ValueError(f"budget must be more than 0 seconds, not {budget}.")
    return time.monotonic() + (math.inf if budget is None else budget)


def tune(
    shapes: Iterable[Shape],
    out: PathLike,
    *,
    top: int = 8,
    exhaustive: bool = False,
    budget: float | None = None,
    same_bits: bool = False,
    again: bool = False,
    progress: Progress | None = None,
) -> list[TableEntry]:
    """Find each shape's best plan, add it to the table `out`, and return the shapes' entries.

    The shapes that took longest come first. One that the table already has from a search as wide
    is left alone unless `again`, so a run that was stopped, or ran out of its `budget` of
    seconds, continues where it was. `same_bits` keeps the default plans' results, bit for bit.
    `progress(done, total, entry)` is called after each shape.
    """
    width = None if check_flag("exhaustive", exhaustive) else check_integer("top", top, 1, 10**9)
    deadline = deadline_after(budget)
    wanted = in_tuning_order(shapes)
    table = GrowingTable(out)
    pending = [x for x in wanted if again or not is_done(table.entry_for(x), width)]
    try:
        for done, shape in enumerate(pending, 1):
            each = shape.seconds / max(shape.count, 1) or shape.flops / _ASSUMED_FLOPS
            if cause := obstacle(shape):
                warnings.warn(f"Skipping {shape}: {cause}.", RuntimeWarning, stacklevel=2)
            elif time.monotonic() + _MIN_CALLS * each < deadline:
                entry = table.search(shape, width, same_bits, deadline)
                if entry.top == 0:  # The time ran out before any candidate was tried.
                    continue
                table.add(entry)
                if progress:
                    progress(done, len(pending), entry)
    finally:
        if table.unsaved or not os.path.exists(out):
            table.save()
    return [found for shape in wanted if (found := table.entry_for(shape))]
