"""What a tuning table and a log of shapes add to one call, in Python and in the C library."""

import argparse
import ctypes
import os
import shutil
import statistics
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

import gemmkit
from gemmkit._tuning.operands import Operands
from gemmkit._tuning.tables.table import update_table
from gemmkit._tuning.timing import Thunk, race, seconds_per_call, take_turns
from gemmkit.shapes import Shape, TableEntry, capture, load_table

SPAN = 0.002
TURNS_PER_ROUND = 8
OTHER_ENTRIES = 1000
COPIES = 3  # Of the C library for each column: where one is loaded moves its time by 20 ns.
FLOAT32 = 1  # As in gemmkit.h.
# Small, so that nanoseconds show. The last is computed as its transpose.
SHAPES = (Shape(4, 4, 4), Shape(8, 16, 8, layout="tnt"), Shape(16, 8, 16, layout="nnn"))


class Matrix(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("type", ctypes.c_int32),
        *((name, ctypes.c_int64) for name in ("rows", "cols", "row_stride", "col_stride")),
    )


def write_tables(folder: Path) -> dict[str, Path]:
    """An entry asks for the plan that the shape has anyway, so the arithmetic is the same."""
    others = [Shape(100 + i, 64, 64) for i in range(OTHER_ENTRIES)]
    tables = {"miss": others, "hit": [*others, *SHAPES]}
    for name, shapes in tables.items():
        update_table(folder / name, [TableEntry(shape, {"kc": shape.k}) for shape in shapes])
    return {name: folder / name for name in tables}


def c_caller(copy: Path, variables: dict[str, Path]) -> Callable[[Operands], Thunk]:
    """Calls into a copy of the library, which reads its own variables on its first call."""
    library = ctypes.PyDLL(shutil.copy(gemmkit.get_library(), str(copy)))

    def bind(x: Operands) -> Thunk:
        matrices = (
            Matrix(m.ctypes.data, FLOAT32, *m.shape, *(step // m.itemsize for step in m.strides))
            for m in (x.a, x.b, x.c)
        )
        call = partial(library.gemmkit_gemm, *map(ctypes.byref, matrices), None)
        if call() != 0 or not np.allclose(x.c, x.a @ x.b, atol=1e-4):
            raise RuntimeError(f"The C library gave a wrong result for {x.shape}.")
        return call

    with patch.dict(os.environ, {variable: str(path) for variable, path in variables.items()}):
        bind(Operands(SHAPES[0]))
    return bind


def python_times(x: Operands, tables: Sequence[Path], log: Path, turns: int) -> list[list[float]]:
    call = partial(gemmkit.matmul, x.a, x.b, x.c)

    def under(table: Path | None) -> float:
        load_table(table)
        try:
            return seconds_per_call(call, SPAN)
        finally:
            load_table(None)

    def logged() -> float:
        with capture(log):
            for _ in range(2000):  # The first calls of a shape are each written at once.
                call()
            return seconds_per_call(call, SPAN)

    return take_turns([*(partial(under, table) for table in (None, *tables)), logged], turns)


def print_row(entry: str, shape: Shape, times: list[list[float]]) -> list[float]:
    plain, *others = times
    added = [statistics.median(np.subtract(other, plain)) * 1e9 for other in others]
    cells = "".join(f" {x:+7.1f}" for x in added)
    print(f"{entry:8}{shape!s:28} {statistics.median(plain) * 1e9:7.0f}{cells}", flush=True)
    return added


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has only the common ones."""


def run(args: argparse.Namespace) -> None:
    turns, added = args.rounds * TURNS_PER_ROUND, []
    print(f"\nNanoseconds of one call, and what a table of {OTHER_ENTRIES} entries or a log adds")
    print(f"{'entry':8}{'shape':28}{'call':>8}{'miss':>8}{'hit':>8}{'log':>8}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tables = write_tables(folder)
        columns = [
            {},
            *({"GEMMKIT_TUNING_TABLE": path} for path in tables.values()),
            {"GEMMKIT_LOG_SHAPES": Path(os.devnull)},
        ]
        callers = [c_caller(folder / f"{i}.so", x) for i, x in enumerate(columns * COPIES)]
        for x in map(Operands, SHAPES):
            times = python_times(x, list(tables.values()), folder / "log", turns)
            added += print_row("Python", x.shape, times)[:2]
            times = race([bind(x) for bind in callers], turns, SPAN / COPIES)
            medians = np.median(np.reshape(times, (COPIES, len(columns), turns)), axis=0)
            added += print_row("C", x.shape, medians.tolist())[:2]
    print(f"A lookup adds at most {max(added):.1f} ns.")
