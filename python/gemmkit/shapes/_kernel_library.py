"""The library beside a tuning table, as it grows by one winning kernel at a time."""

import dataclasses
from pathlib import Path

from gemmkit._files import write_atomically
from gemmkit._text import PathLike
from gemmkit.shapes._compiler import Compiler, Kernel
from gemmkit.shapes._table import TableEntry, update_table


class KernelLibrary:
    """At every moment the table names a whole library, so a kill loses only the current shape."""

    def __init__(self, table: PathLike, compiler: Compiler) -> None:
        self._table, self._compiler = Path(table), compiler
        self._kernels: list[Kernel] = []
        self._entries: list[TableEntry] = []
        self._own_file: Path | None = None  # Other tables may name the library of an earlier run.

    def add(self, entry: TableEntry, kernel: Kernel) -> TableEntry:
        self._kernels.append(kernel)
        built = self._compiler.link(self._kernels)
        table = self._table.resolve()
        # The end of the name is the checksum, and so a library in use is never overwritten.
        library = table.with_name(table.stem + "".join(built.suffixes))
        outdated, self._own_file = self._own_file, None if library.exists() else library
        if self._own_file or library.read_bytes() != built.read_bytes():
            write_atomically(library, built.read_bytes())
        built.unlink()
        entries = [*self._entries, dataclasses.replace(entry, kernel=kernel.name)]
        self._entries = [dataclasses.replace(x, library=library) for x in entries]
        update_table(self._table, self._entries)
        if outdated:
            outdated.unlink(missing_ok=True)
        return self._entries[-1]
