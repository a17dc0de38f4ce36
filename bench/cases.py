"""The suites of shapes, and how gemmkit runs and checks one case."""

import argparse
import csv
import io
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

import gemmkit
from gemmkit._arrays import Array
from gemmkit._files import why_unwritable, write_atomically
from gemmkit._text import read_text
from gemmkit._tuning.arguments import noise
from gemmkit._tuning.operands import new_operand
from gemmkit._tuning.shape import Shape, from_short
from gemmkit._tuning.timing import geomean

COLUMNS = ("suite", "op", "dtype", "batch", "m", "n", "k", "layout")
DTYPES = ("f16", "bf16", "f32", "f64", "c64", "c128", "i8", "i32", "i64")
# Relative to the sum of the terms' magnitudes: enough to tell a product from a wrong one.
TOLERANCES = {"f16": 2e-3, "bf16": 1e-2, "f32": 1e-5, "c64": 1e-5, "f64": 1e-13, "c128": 1e-13}
ORDERS = {"n": "C", "t": "F", "p": "padded", "s": "strided", "w": "shared", "a": "A.T"}
PADDING = 13
SPAN, PROGRAM_SPAN = 0.008, 0.03  # Seconds of one turn.

Product = Callable[[], Any]  # Computes a case, and returns the result or a view of C.


class BenchmarkError(Exception):
    pass


@dataclass(frozen=True)
class Case:
    """A row of shapes.csv, in the notation that README.md describes.

    `op` is `matmul`, or `linear`: gelu(A @ B + bias) for a constant B, which may be packed.
    """

    suite: str
    op: str
    m: int
    n: int
    k: int
    dtype: str = "f32"
    layout: str = "nn"
    batch: int = 1

    def __post_init__(self) -> None:
        if min(self.m, self.n, self.k, self.batch) < 1:
            raise ValueError("batch, m, n and k must be at least 1")
        if self.dtype not in DTYPES:
            raise ValueError(f"dtype {self.dtype!r} is not one of {', '.join(DTYPES)}")
        if not re.fullmatch("[ntps][ntpswa]t?", self.layout):
            raise ValueError(
                f"layout {self.layout!r} is not one of ntps, then one of ntpswa, then t or nothing"
            )
        if self.layout[1] == "a" and self.m != self.n:
            raise ValueError(f"layout {self.layout!r} needs m = n, not {self.m} and {self.n}")
        if self.op not in ("matmul", "linear"):
            raise ValueError(f"op {self.op!r} is neither matmul nor linear")
        if self.op == "linear" and (self.dtype != "f32" or self.batch > 1):
            raise ValueError("a linear case needs dtype f32 and batch 1")

    def __str__(self) -> str:
        stack = f"{self.batch}*" if self.batch > 1 else ""
        orders = "/".join(ORDERS[letter] for letter in self.layout.ljust(3, "n"))
        return f"{self.dtype} {stack}{self.m}x{self.n}x{self.k} {orders}"

    def product(self) -> dict[str, Any]:
        return {name: x for name, x in asdict(self).items() if name not in ("suite", "op")}

    @cached_property
    def shape(self) -> Shape:
        """With a B of its own for each product, which `Inputs` replaces for `w` and `a`."""
        layout = re.sub("[pwa]", "n", self.layout)
        dense = from_short(self.m, self.n, self.k, self.dtype, layout, self.batch)
        lda, ldb = (
            (cols + PADDING) * (letter == "p")
            for cols, letter in zip((self.k, self.n), self.layout, strict=False)
        )
        return replace(dense, lda=lda, ldb=ldb)


def _lattice(size: int, count: int = 5) -> Array:
    """Up to `count` indices spread over an axis, from its first to its last."""
    return np.unique(np.linspace(0, size - 1, count).astype(np.intp))


def _forwards(operand: Array) -> Array:
    """PyTorch takes no negative strides."""
    return operand[..., ::-1, ::-1] if operand.strides[-1] < 0 else operand


class Inputs:
    def __init__(self, case: Case) -> None:
        self.case, self.linear = case, case.op == "linear"
        self.a, self.c = (_forwards(new_operand(case.shape, name)) for name in "ac")
        if case.layout[1] == "a":
            self.b = self.a.swapaxes(-1, -2)
        else:
            count = 1 if case.layout[1] == "w" else case.batch
            self.b = _forwards(new_operand(replace(case.shape, batch_count=count), "b"))
        self.bias = noise((case.n,), "float32", seed=2)

    def check(self, library: str, product: Product) -> None:
        self.c[...] = 0
        result = np.asarray(product())
        if not self._is_right(self.c if np.may_share_memory(result, self.c) else result):
            raise BenchmarkError(f"{library} computed a wrong result for {self.case}")

    def _is_right(self, c: Array) -> bool:
        """Whether a lattice of C's elements, corners included, matches a float64 or wider sum."""
        case = self.case
        rows, cols = _lattice(case.m), _lattice(case.n)
        if self.linear:
            x = self.a[rows].astype(np.float64) @ self.b[:, cols] + self.bias[cols]
            expected = x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))
            return np.allclose(c[np.ix_(rows, cols)], expected, rtol=1e-3, atol=1e-3)
        wide = np.complex128 if case.dtype.startswith("c") else np.float64
        for product in _lattice(case.batch, 3):
            left, right, result = (x[product] if x.ndim == 3 else x for x in (self.a, self.b, c))
            terms = left[rows, None, :].astype(wide) * right.T[None, cols, :].astype(wide)
            error = np.abs(result[np.ix_(rows, cols)].astype(wide) - terms.sum(axis=2))
            if not np.all(error <= TOLERANCES.get(case.dtype, 0) * np.abs(terms).sum(axis=2)):
                return False
        return True


def on_gemmkit(inputs: Inputs) -> Product:
    a, b, c = inputs.a, inputs.b, inputs.c
    if inputs.linear:
        weight = gemmkit.pack_rhs(b)
        return partial(gemmkit.gemm_fused, a, weight, c, bias=inputs.bias, activation="gelu")
    if inputs.case.dtype == "i8":
        return partial(gemmkit.gemm_i8, a, b, c)
    if inputs.case.dtype == "bf16":  # `matmul` follows NumPy, whose result for these is float32.
        return partial(gemmkit.gemm, a, b, c)
    return partial(gemmkit.matmul, a, b, c)


def _whole_number(column: str, text: str) -> int:
    if not text.isdecimal():
        raise ValueError(f"{column} must be a whole number in plain digits, not {text!r}")
    return int(text)


def read_cases(path: Path) -> list[Case]:
    try:
        lines = read_text(path, max_bytes=1 << 26).lower().splitlines()
    except ValueError as error:
        raise BenchmarkError(error) from None
    delimiter = max(",;\t", key=lines[0].count) if lines else ","
    header, *rows = [
        [x.strip() for x in row] for row in csv.reader(lines or [""], delimiter=delimiter)
    ]
    if missing := [column for column in COLUMNS if column not in header]:
        raise BenchmarkError(f"{path}, line 1: no column named {', '.join(missing)}")
    cases = []
    for line, row in enumerate(rows, start=2):
        if not any(row):
            continue
        cells = dict.fromkeys(COLUMNS, "") | dict(zip(header, row, strict=False))
        try:
            m, n, k, batch = (_whole_number(name, cells[name]) for name in ("m", "n", "k", "batch"))
            product = m, n, k, cells["dtype"], cells["layout"], batch
            cases.append(Case(cells["suite"], cells["op"], *product))
        except ValueError as error:
            raise BenchmarkError(f"{path}, line {line}: {error}") from None
    return cases


def write_cases(path: Path, results: Iterable[tuple[Case, Mapping[str, str]]]) -> None:
    """As `read_cases` reads them, each with further columns of its own."""
    rows = [{**asdict(case), **more} for case, more in results]
    columns = dict.fromkeys([*COLUMNS, *(column for row in rows for column in row)])
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_atomically(path, text.getvalue())


def add_case_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suites", nargs="*", help="default: every suite of the file")
    parser.add_argument(
        "--shapes",
        type=Path,
        default=Path(__file__).with_name("shapes.csv"),
        help=f"a CSV with the columns {', '.join(COLUMNS)}; default: bench/shapes.csv",
    )


def selected_cases(args: argparse.Namespace) -> list[Case]:
    cases = read_cases(args.shapes)
    if not cases:
        raise BenchmarkError(f"{args.shapes} lists no shapes")
    check_choices("suite", args.suites, dict.fromkeys(case.suite for case in cases))
    return [case for case in cases if case.suite in args.suites or not args.suites]


def check_choices(kind: str, chosen: Iterable[str], known: Iterable[str]) -> None:
    for name in chosen:
        if name not in known:
            raise BenchmarkError(f"no {kind} is named {name!r}; there are {', '.join(known)}")


def check_writable(path: Path | None) -> None:
    """Before the measuring, so that its results are not lost."""
    if path and (reason := why_unwritable(path)):
        raise BenchmarkError(f"cannot write {path}: {reason}")


def print_summary(ratios: Sequence[tuple[Case, float]], *, higher_is_better: bool) -> None:
    """The geomean and the worst case of each suite, and of all."""
    groups: dict[str, list[tuple[Case, float]]] = {}
    for case, ratio in ratios:
        groups.setdefault(case.suite, []).append((case, ratio))
    print(f"\n{'suite':10}{'cases':>6}{'geomean':>9}{'worst':>7}")
    for suite, group in [*groups.items(), ("all", list(ratios))]:
        case, worst = (min if higher_is_better else max)(group, key=lambda pair: pair[1])
        mean = geomean(ratio for _, ratio in group)
        print(f"{suite:10}{len(group):6}{mean:9.2f}{worst:7.2f}  {case}")
