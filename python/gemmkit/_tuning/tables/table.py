"""Tuning tables: reading, writing and merging. The one parser is csrc/tuning/table_file.cpp."""

import dataclasses
import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from gemmkit import _native
from gemmkit._dtypes import INTEGERS
from gemmkit._files import check_writable, exclusive_update, write_atomically
from gemmkit._text import PathLike, read_pairs, spell
from gemmkit._tuning.lists.fields import make_shape
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.tables.controls import native_path
from gemmkit._values import LARGEST_INDEX

VERSION = 2
_ISA: str = _native.describe_machine()["isa"]


@dataclass(frozen=True)
class TableEntry:
    """The plan for one shape on one kind of CPU.

    `choices` are the decisions taken out of the planner's hands, and are empty if its own plan
    won. `before` and `after` are the seconds of one call. `top` is how many candidates the search
    covered, or None for all. `library` and `kernel` name a generated kernel.
    """

    shape: Shape
    choices: Mapping[str, str | int] = field(default_factory=dict)
    library: Path | None = None
    kernel: str = ""
    before: float = 0.0
    after: float = 0.0
    top: int | None = 0
    cpu: str = field(default_factory=_native.cpu_name)
    isa: str = field(default_factory=lambda: _ISA)

    @property
    def is_local(self) -> bool:
        """Whether it is for this CPU and ISA."""
        return machine_of(self) == (_native.cpu_name().lower(), _ISA)


def machine_of(entry: TableEntry) -> tuple[str, str]:
    return entry.cpu.lower(), entry.isa


def arithmetic_key(shape: Shape) -> Shape:
    """All shapes with one key must get the same bits."""
    return dataclasses.replace(shape, threads=0, symmetric=False)


def _nanoseconds(seconds: float) -> int:
    return min(round(seconds * 1e9), 10**18 - 1)  # A longer number would not be read again.


def _line_of(entry: TableEntry, folder: Path) -> str:
    fields: dict[str, object] = dict(entry.choices)
    if entry.library:
        relative = os.path.relpath(entry.library.parent.resolve() / entry.library.name, folder)
        fields |= {"library": quote(os.fsencode(Path(relative).as_posix())), "kernel": entry.kernel}
    fields |= {
        "before_ns": _nanoseconds(entry.before),
        "after_ns": _nanoseconds(entry.after),
        "top": "all" if entry.top is None else entry.top,
    }
    return f"{entry.shape.record()}  {spell(fields)}"


def format_table(entries: Iterable[TableEntry], folder: Path) -> str:
    sections: dict[tuple[str, str], list[str]] = {}
    for entry in entries:
        heading = ["", f"cpu {entry.cpu}", f"isa {entry.isa}"]
        sections.setdefault(machine_of(entry), heading).append(_line_of(entry, folder))
    lines = [line for section in sections.values() for line in section]
    head = [f"gemmkit-table {VERSION}", "# Use it with GEMMKIT_TUNING_TABLE=FILE."]
    return "\n".join([*head, *lines, "", "end", ""])


def _latest(entries: Iterable[TableEntry]) -> list[TableEntry]:
    """Each shape's last entry, in the order of those."""
    latest: dict[object, TableEntry] = {}
    for entry in entries:
        key = machine_of(entry), entry.shape
        latest.pop(key, None)
        latest[key] = entry
    return list(latest.values())


def read_table(path: PathLike) -> list[TableEntry]:
    """Return the entries of a tuning table, for every CPU. No library is loaded.

    Raise ValueError if it is damaged. An entry whose plan does not exist is left out, with a
    warning.
    """
    entries = []
    for row in _native.read_table(native_path(path, "rb")):
        line, cpu, isa, record, choices, library, kernel, before, after, top, refusal = row
        try:
            if not refusal:
                shape = make_shape(dict(read_pairs(record)))
                file = Path(os.fsdecode(library)) if library else None
                search = before / 1e9, after / 1e9, None if top == LARGEST_INDEX else top
                entries.append(TableEntry(shape, choices, file, kernel, *search, cpu, isa))
        except ValueError as error:
            refusal = f"{path}, line {line}: {error}"
        if refusal:
            warnings.warn(f"Leaving out {refusal}", RuntimeWarning, stacklevel=2)
    return _latest(entries)


def existing_entries(path: PathLike) -> list[TableEntry]:
    """Those of a table that is about to be written. Any other file is refused, not overwritten."""
    check_writable(Path(path))
    return read_table(path) if os.path.exists(path) and os.path.getsize(path) else []


def _sum_order(entry: TableEntry) -> tuple[object, ...]:
    """Entries with one key give the same bits if this is equal, whichever CPU they are for."""
    if entry.shape.strict or entry.shape.dtype_c in INTEGERS or entry.shape.scale:
        return ()
    depth = entry.choices.get("kc")
    return entry.choices.get("form"), depth and min(int(depth), entry.shape.k)


def _merged(entries: Iterable[TableEntry]) -> list[TableEntry]:
    """The later entry wins its shape, and drives out any with the same key but other bits."""
    latest = _latest(entries)
    last = {(machine_of(x), arithmetic_key(x.shape)): x for x in latest if x.choices or x.kernel}
    kept = []
    for entry in latest:
        rival = last.get((machine_of(entry), arithmetic_key(entry.shape)), entry)
        if not (entry.choices or entry.kernel) or _sum_order(entry) == _sum_order(rival):
            kept.append(entry)
        else:
            warnings.warn(
                f"Leaving out {entry.shape}: it sums in another order than {rival.shape}, "
                "so the bits would depend on the threads. Tune it again into the merged table.",
                RuntimeWarning,
                stacklevel=4,
            )
    return kept


def update_table(path: PathLike, entries: Iterable[TableEntry]) -> list[TableEntry]:
    """Merge entries into a table, or make it. The file is whole at every moment."""
    added = list(entries)
    with exclusive_update(Path(path)):
        table = _merged([*existing_entries(path), *added])
        write_atomically(Path(path), format_table(table, Path(path).resolve().parent))
    return table


def merge_tables(*paths: PathLike, out: PathLike) -> list[TableEntry]:
    """Add the entries of these tables to the table `out`, and return all that it then has.

    Of two entries for one shape and CPU, that of the later table wins.
    """
    return update_table(out, [entry for path in paths for entry in read_table(path)])
