"""From shapes and a search space to kernels that a table names."""

import os
import tempfile
import time
import warnings
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from gemmkit import _native
from gemmkit._files import exclusive_update, write_atomically
from gemmkit._plan import Plan
from gemmkit._settings import untuned
from gemmkit._text import PathLike
from gemmkit._tuning.contest import Duel, duel
from gemmkit._tuning.kernels.compiler import Compiler, Kernel, check_trusted, find_compiler
from gemmkit._tuning.kernels.search import Contender, KernelSearch, Target, leaders, possible_part
from gemmkit._tuning.kernels.space import Section, extended, key_of, read_space
from gemmkit._tuning.operands import Operands, obstacle
from gemmkit._tuning.predict import Choices
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.tables.table import TableEntry, read_table, update_table
from gemmkit._tuning.tables.tune import GrowingTable, Progress, deadline_after, in_tuning_order
from gemmkit._values import check_flag


class KernelResult(NamedTuple):
    """`verdict` compares the best of the kernels `tried` with what the table had."""

    entry: TableEntry
    tried: int
    best: Contender | None
    verdict: Duel | None


def _put_library(library: Path, code: bytes) -> None:
    if library.exists() and not _native.why_untrusted(os.fsencode(library)):
        if library.read_bytes() == code:
            return
    else:
        # A replaced file keeps its owner and mode, so begin with one that nobody else can write.
        library.unlink(missing_ok=True)
        library.touch(0o644, exist_ok=False)
    write_atomically(library, code)


def _unless_empty(path: Path) -> Path | None:
    return path if path.exists() and path.stat().st_size else None


class KernelLibrary:
    """The library beside a table. The table always names a whole one, so a kill loses one shape."""

    def __init__(self, table: PathLike, compiler: Compiler) -> None:
        self._table = Path(table)
        self._compiler = compiler
        check_trusted(self._table.resolve().parent)
        self._kernels: list[Kernel] = []
        self._entries: list[TableEntry] = []
        self._own_file: Path | None = None  # Other tables may name the library of an earlier run.

    def add(self, entry: TableEntry, kernel: Kernel) -> TableEntry:
        self._kernels.append(kernel)
        built = self._compiler.link(self._kernels)
        table = self._table.resolve()
        # The end of the name is the checksum, and so a library in use is never overwritten.
        library = table.with_name(table.stem + "".join(built.suffixes))
        outdated = self._own_file
        self._own_file = None if library.exists() else library
        _put_library(library, built.read_bytes())
        built.unlink()
        entries = [*self._entries, replace(entry, kernel=kernel.name)]
        self._entries = [replace(x, library=library) for x in entries]
        update_table(self._table, self._entries)
        if outdated:
            outdated.unlink(missing_ok=True)
        return self._entries[-1]


def _present_entry(table: GrowingTable, shape: Shape) -> TableEntry:
    """Without choices of its own, a shape sums as it does for other numbers of threads."""
    entry = table.entry_for(shape) or TableEntry(shape)
    shared: Choices = {
        name: relative.choices[name]
        for relative in table.relatives(shape).values()
        for name in relative.choices.keys() & {"form", "kc"}
    }
    return replace(entry, shape=shape, choices=entry.choices or shared)


def _plan_with_kernel(operands: Operands, entry: TableEntry) -> Plan | None:
    """None unless the entry names a kernel that this build can run."""
    plan = operands.plan(**entry.choices)
    with suppress(ValueError):
        is_there = entry.library and entry.library.is_file()  # A loaded one may have been deleted.
        if is_there and _native.adopt_kernel(plan, os.fsencode(str(entry.library)), entry.kernel):
            return plan
    return None


def stale_shapes(table: PathLike) -> list[Shape]:
    """Those whose kernel is missing, damaged or of another build."""
    entries = [entry for entry in read_table(table) if entry.is_local and entry.kernel]
    return [
        x.shape for x in entries if obstacle(x.shape) or not _plan_with_kernel(Operands(x.shape), x)
    ]


class Generation:
    """Making one checks the whole search space, and adds the shapes that it lacks."""

    def __init__(self, shapes: Sequence[Shape], out: PathLike, space: PathLike | None) -> None:
        self._out = out
        self.space = Path(f"{os.fspath(out)}.space" if space is None else space)
        if self.space.resolve() == Path(out).resolve():
            raise ValueError(f"{self.space} cannot be both the table and the search space.")
        table = GrowingTable(out)
        has_file = _unless_empty(self.space) is not None
        self.sections: dict[Shape, list[Section]] = {}
        for section in read_space(self.space) if has_file else ():
            self.sections.setdefault(section.shape, []).append(section)
        self._added: list[Section] = []
        self.usable: dict[Shape, list[Section]] = {}
        self.entries = [x for shape in shapes if self._admit(x := _present_entry(table, shape))]
        if self._added or not has_file:
            with exclusive_update(self.space):
                write_atomically(self.space, extended(_unless_empty(self.space), self._added))

    def _admit(self, entry: TableEntry) -> bool:
        if not (cause := obstacle(entry.shape)):
            try:
                self.usable[entry.shape] = self._sections_for(Target(entry.shape, entry.choices))
                return True
            except ValueError as error:
                cause = f"it can have no kernel: {error}"
        warnings.warn(f"Skipping {entry.shape}: {cause}.", RuntimeWarning, stacklevel=2)
        return False

    def _sections_for(self, target: Target) -> list[Section]:
        """What is possible of the file's, or else the default ones."""
        key = key_of(target.operands.shape)
        if key not in self.sections:
            self.sections[key] = target.default_sections()
            self._added += self.sections[key]
            return self.sections[key]
        parts = [possible_part(target, section) for section in self.sections[key]]
        return [part for part in parts if part] or target.default_sections()

    def run(self, exhaustive: bool, deadline: float) -> Generator[KernelResult, None, None]:
        """Shapes without a kernel come first, so that another run takes up what one left."""
        # Windows cannot delete the candidates, which stay loaded.
        with tempfile.TemporaryDirectory(prefix="gemmkit-", ignore_cleanup_errors=True) as folder:
            compiler = Compiler(Path(folder))
            library = KernelLibrary(self._out, compiler)
            if not os.path.exists(self._out):
                update_table(self._out, [])
            for entry in sorted(self.entries, key=lambda entry: bool(entry.kernel)):
                if time.monotonic() >= deadline:
                    return
                target = Target(entry.shape, entry.choices)
                searches = [KernelSearch(target, x) for x in self.usable[entry.shape]]
                found = [
                    x for search in searches if (x := search.run(compiler, exhaustive, deadline))
                ]
                best = next(iter(leaders(target, found)), None)
                entry, verdict = self._settle(entry, target, best, library)
                yield KernelResult(entry, sum(search.tried for search in searches), best, verdict)

    def _settle(
        self, entry: TableEntry, target: Target, best: Contender | None, library: KernelLibrary
    ) -> tuple[TableEntry, Duel | None]:
        """Save the best kernel if it wins, and drop an earlier one that no longer runs."""
        earlier = _plan_with_kernel(target.operands, entry)
        is_stale = entry.kernel and not earlier
        verdict = duel(target.operands, earlier or target.plan, best.plan) if best else None
        if best and verdict and verdict.is_won:
            # The entry's gain is over the default plan, so it includes the incumbent's own.
            gain = entry.before / entry.after if entry.after and not is_stale else 1
            times: dict[str, Any] = {"before": verdict.before * gain, "after": verdict.after}
            entry = library.add(replace(entry, choices=best.choices, **times), best.kernel)
        elif is_stale:
            entry = TableEntry(entry.shape, entry.choices)
            update_table(self._out, [entry])
        return entry, verdict


def generate(
    shapes: Iterable[Shape],
    out: PathLike,
    *,
    space: PathLike | None = None,
    space_only: bool = False,
    exhaustive: bool = False,
    budget: float | None = None,
    progress: Progress | None = None,
) -> list[TableEntry]:
    """Compile kernels for these shapes, and name those that win in the table `out`.

    A kernel gives the very bits of the plan that the table has for its shape, and is kept only if
    it is faster. The winners go into a library beside the table. Return the shapes' entries that
    then have a kernel.

    The file `space`, by default `out` with ".space" added, lists what to try. Shapes that it lacks
    are added to it, and with `space_only` that is all. `exhaustive` tries every combination of its
    values. Nothing new is begun after `budget` seconds. `progress(done, total, entry)` is called
    after each shape. Raise OSError if there is no C++ compiler, or it fails.
    """
    deadline = deadline_after(budget)
    wanted = in_tuning_order(shapes)
    check_flag("exhaustive", exhaustive)
    if not check_flag("space_only", space_only):
        find_compiler()
    with untuned():
        generation = Generation(wanted, out, space)
        with closing(generation.run(exhaustive, deadline)) as outcomes:
            for done, outcome in enumerate(() if space_only else outcomes, 1):
                if progress:
                    progress(done, len(generation.entries), outcome.entry)
    table = GrowingTable(out)
    return [entry for shape in wanted if (entry := table.entry_for(shape)) and entry.kernel]
