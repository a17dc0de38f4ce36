"""Lists of shapes: a log, CSV, JSON or calls. The contents tell which, never the file's name."""

import csv
import io
import json
import math
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import islice

from gemmkit._text import PathLike, check_version, decode_json, read_text
from gemmkit._tuning.lists.calls import BenchCall, find_calls
from gemmkit._tuning.lists.fields import (
    check_harmless,
    field_name,
    make_shape,
    named,
    read_fields,
    sizes_of,
    unknown_names,
)
from gemmkit._tuning.lists.totals import TotalRows
from gemmkit._tuning.shape import NoKernelError, Shape, combined

LOG_VERSION = 2  # It adds to 1, which is read alike.
_MAX_BYTES = 32 << 20
_MAX_TITLE_LINES = 100
_MAX_UNKNOWN_NAMED = 30

_SIGNATURE = re.compile(r"^[ \t\"]*gemmkit-(log|table)[ \t,;]+([^\s,;\"]*)", re.I | re.M)
_JSON_START = re.compile(r"^[ \t]*(\[\s*[{\]]|\{\s*[\"}])", re.M)
_PROGRAM_TIMES = re.compile(
    r"program_seconds\W+([0-9]{1,12}\.[0-9]{9})\W+product_seconds\W+([0-9]{1,12}\.[0-9]{9})", re.I
)
_SEPARATORS = (",", ";", "\t", "|", " ")

Pairs = Iterable[tuple[str, str]]


class _Reader:
    """Each format yields a shape's names and values, with `line` at the place they came from."""

    def __init__(self, path: PathLike) -> None:
        self.path = path
        self.text = read_text(path, _MAX_BYTES)
        self.line = 1
        self.is_rocblas = False
        # Of the logged processes that came to an orderly end: in all, and in products.
        self.program_seconds = 0.0
        self.product_seconds = 0.0
        self.warnings: list[str] = []
        self.unknown: dict[str, int] = {}  # Each name, with the line of its first value.
        self.skipped: dict[str, list[int]] = {}  # Each cause, with its lines.

    def read(self) -> list[Shape]:
        try:
            shapes = [shape for pairs in self._records() if (shape := self._shape(list(pairs)))]
        except (ValueError, csv.Error) as error:
            raise ValueError(f"{self.path}, line {self.line}: {error}") from None
        for cause, lines in self.skipped.items():
            if not shapes:
                raise ValueError(f"{self.path}, line {lines[0]}: {cause}")
            self._warn(f"skipping {len(lines)} row(s): {cause}", lines[0])
        if not shapes and _SIGNATURE.search(self.text):
            raise ValueError(
                f"{self.path} lists no shapes: the program ran no product on gemmkit. "
                "Start one that uses only NumPy with `python -m gemmkit run`."
            )
        if not shapes:
            raise ValueError(f"{self.path} lists no shapes.")
        if self.unknown:
            cause = unknown_names(*self.unknown)
            self._warn(f"ignoring some values: {cause}", min(self.unknown.values()))
        return shapes

    def _warn(self, text: str, line: int) -> None:
        self.warnings.append(f"{self.path}, line {line}: {text}")

    def _shape(self, pairs: list[tuple[str, str]]) -> Shape | None:
        unknown = {name.strip(): x for name, x in pairs if name.strip() and not field_name(name)}
        try:
            shape = make_shape(named(pairs), is_rocblas=self.is_rocblas)
        except NoKernelError as error:
            self.skipped.setdefault(str(error), []).append(self.line)
            return None
        for name, text in unknown.items():
            if "estimated_seconds" not in unknown:  # Beside that, `predict` describes a plan.
                check_harmless(name, text)
            if len(self.unknown) < _MAX_UNKNOWN_NAMED:
                self.unknown.setdefault(name, self.line)
        return shape

    def _records(self) -> Iterable[Pairs]:
        if not self.text.strip():
            return ()
        if signature := _SIGNATURE.search(self.text):
            return self._log(signature.start())
        if calls := list(find_calls(self.text)):
            return self._calls(calls)
        start = _JSON_START.search(self.text)
        return self._json(start.start(1)) if start else self._csv()

    def _log(self, start: int) -> Iterator[Pairs]:
        lines = self.text[start:].split("\n")
        first = self.text.count("\n", 0, start) + 1
        for number, line in enumerate(lines, first):
            self.line = number
            if signature := _SIGNATURE.match(line):
                if signature[1].lower() == "table":
                    raise ValueError("this is a tuning table, not a list of shapes.")
                if signature[2] != "1":
                    check_version("logs of format", signature[2], LOG_VERSION)
                continue
            record = line.partition("#")[0].strip(' \t;,"')
            if not record:
                continue
            if times := _PROGRAM_TIMES.fullmatch(record):
                self.program_seconds += float(times[1])
                self.product_seconds += float(times[2])
            elif re.search(r"seconds\s*=\s*[0-9]", record, re.I):
                yield read_fields(record).items()
            elif number == first + len(lines) - 1:  # The disk was full, or it is being written.
                self._warn("ignoring the last line, which is cut short.", number)
            else:
                raise ValueError(f"expected a shape with its count and seconds, not {line!r:.60}.")

    def _calls(self, calls: Iterable[BenchCall]) -> Iterator[Pairs]:
        for call in calls:
            self.line = call.line
            self.is_rocblas = call.kind != "tuple"
            yield call.pairs()

    def _json(self, start: int) -> Iterator[Pairs]:
        """A list of objects, or objects one after another."""
        text = self.text
        at = start
        gap = re.compile(r"(?:[\s,]|//.*)*")
        is_open = text[at] == "["
        self.line = text.count("\n", 0, at) + 1
        counted = at
        at += is_open
        while True:
            at = found.end() if (found := gap.match(text, at)) else at
            self.line += text.count("\n", counted, at)
            counted = at
            if at == len(text):
                if is_open:
                    raise ValueError("the file ends before the list does.")
                return
            if is_open and text[at] == "]":
                at = at + 1
                is_open = False
                continue
            if text[at] != "{":
                raise ValueError(f"expected an object with m, n and k, not {text[at : at + 20]!r}.")
            try:
                pairs, at = decode_json(text, at, parse_int=str, parse_float=str)
            except json.JSONDecodeError as error:
                self.line = error.lineno
                raise ValueError(f"this is not valid JSON: {error.msg}.") from None
            yield [(key, _json_text(key, value)) for key, value in pairs]

    def _csv(self) -> Iterator[Pairs]:
        title, mark, table = self.text.rpartition("\nCSV Results:")  # The CUTLASS profiler's.
        stream = io.StringIO("\n" * (title + mark).count("\n") + table)
        header, separator = self._find_header(stream)
        before = self.line
        is_output = "trans_a" in map(field_name, header)  # Of a BLAS benchmark, probably.
        lines = map(_single_spaced, stream) if separator == " " else stream
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        width = _width(header)
        totals = TotalRows()
        for row in rows:
            self.line = before + rows.line_num
            if {"m", "n", "k"} <= {cell.strip().lower() for cell in row}:
                header = [cell.lstrip("# ") for cell in row]
                width = _width(header)
                totals = TotalRows()
            elif re.fullmatch(r"[-:=+\s]*", "".join(row)) or row[0].lstrip().startswith("#"):
                continue  # Empty, a comment or a rule as in Markdown.
            elif is_output and len(row) < width and not any(x.isdigit() for x in row[:-1]):
                continue  # A banner.
            elif totals.sums_up(row, sizes_of(zip(header, row, strict=False))):
                self.skipped.setdefault("it sums up other rows.", []).append(self.line)
            elif len(row) < width or "".join(row[len(header) :]).strip():
                raise ValueError(f"this row has {len(row)} cell(s), but the header has {width}.")
            else:
                yield zip(header, row, strict=False)

    def _find_header(self, stream: io.StringIO) -> tuple[list[str], str]:
        nearest = (0, 1, "m, n, k")
        written = ((number, line) for number, line in enumerate(stream, 1) if line.strip())
        for number, line in islice(written, _MAX_TITLE_LINES):
            self.line = number
            for separator in _SEPARATORS:
                text = _single_spaced(line) if separator == " " else line
                cells = next(csv.reader([text[:10_000]], delimiter=separator), [])
                names = [field_name(cell.lstrip("# ")) for cell in cells]
                missing = [name for name in "mnk" if name not in names]
                # A title may well mention m, n and k, among other words.
                if not missing and (separator != " " or all(names) or "trans_b" in names):
                    return [cell.lstrip("# ") for cell in cells], separator
                if missing and 3 - len(missing) > nearest[0]:
                    nearest = (3 - len(missing), self.line, ", ".join(missing))
        self.line = nearest[1]
        raise ValueError(
            f"found no column named {nearest[2]}. "
            "Expected a log, a JSON list, or a CSV with a header."
        )


def _width(header: list[str]) -> int:
    return max(place for place, name in enumerate(header) if name.strip()) + 1


def _single_spaced(line: str) -> str:
    """A unit stays with its name, as in `time (usec)`."""
    return " ".join(line.split()).replace(" (", "(")


def _json_text(key: str, value: object) -> str:
    if not isinstance(value, list | tuple):
        return "" if value is None else str(value)
    if field_name(key):
        raise ValueError(f"{key} must be a single value.")
    return ""


def is_table(path: PathLike) -> bool:
    """A pipe counts as none, since looking would use it up."""
    signature = os.path.isfile(path) and _SIGNATURE.search(read_text(path, _MAX_BYTES))
    return bool(signature and signature[1].lower() == "table")


def read_shapes(*paths: PathLike) -> list[Shape]:
    """Return the distinct shapes of logs, CSV files or JSON lists, with counts and times added.

    The lists of DeepBench, rocblas-bench and the CUTLASS profiler are read too. A row that gemmkit
    has no kernel for is skipped, with a warning, and so is a spreadsheet's total.
    Raise ValueError, with the file, the line and the cause, for a file that cannot be read.
    """
    return read_program(paths)[0]


def read_program(paths: Iterable[PathLike]) -> tuple[list[Shape], float | None]:
    """Return what `read_shapes` does, and the seconds of the whole program if those are known."""
    shapes = []
    in_all = 0.0
    in_products = 0.0
    for path in paths:
        reader = _Reader(path)
        shapes += reader.read()
        in_all += reader.program_seconds
        in_products += reader.product_seconds
        for warning in reader.warnings:
            warnings.warn(warning, RuntimeWarning, stacklevel=3)
    # A process that was killed has left no time, and threads' products may overlap.
    logged = sum(shape.seconds for shape in shapes)
    is_known = math.isclose(in_products, logged, rel_tol=0.01) and 0 < logged <= in_all
    return combined(shapes), in_all if is_known else None
