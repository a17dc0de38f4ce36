"""Write the ratios of docs/speed.csv into the README, its chart and docs/performance.md."""

import argparse
import csv
import itertools
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, fields
from pathlib import Path

from bench import cases, random_shapes
from gemmkit._files import write_atomically
from gemmkit._tuning.timing import geomean

ROOT = Path(__file__).parents[1]
SUMMARY, CHART = "docs/speed.csv", "docs/speed.svg"
TITLES = {
    "small": "Small",
    "batched": "Stacks",
    "strided": "Strided",
    "skinny": "Skinny",
    "gemv": "Matrix by vector",
    "large": "Large",
    "linear": "Fused layer",
    "random": "Random shapes",
    "half": "Half precision",
    "int8": "int8",
    "integer": "int32, int64",
    "complex": "Complex",
}
OTHER_TYPES = ("half", "int8", "integer", "complex")  # For which some peers have no kernel.
TIMINGS = {"program": "In a program", "loop": "In a loop"}


@dataclass(frozen=True)
class Suite:
    timing: str
    suite: str
    cases: int
    geomean: float
    worst: float
    worst_case: str

    @property
    def title(self) -> str:
        return TITLES.get(self.suite, self.suite)


def _rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text("utf-8").splitlines(), restval=""))


def read_summary(path: Path) -> list[Suite]:
    return [
        Suite(timing, suite, int(count), float(mean), float(worst), case)
        for timing, suite, count, mean, worst, case in map(dict.values, _rows(path))
    ]


def read_results(path: Path) -> list[Suite]:
    """One row for each case of a file that `--csv` wrote."""
    suites = []
    for case, row in zip(cases.read_cases(path), _rows(path), strict=True):
        if not row.get("ratio"):
            raise cases.BenchmarkError(f"{path}: {case} has no ratio")
        name = "random" if case.suite in random_shapes.SUITES else case.suite
        ratio = float(row["ratio"])
        suites.append(Suite(row.get("timing", "loop"), name, 1, ratio, ratio, str(case)))
    return suites


def pooled(name: str, parts: Sequence[Suite]) -> Suite:
    mean = geomean(part.geomean for part in parts for _ in range(part.cases))
    worst = min(parts, key=lambda part: part.worst)
    count = sum(part.cases for part in parts)
    return Suite(worst.timing, name, count, round(mean, 3), worst.worst, worst.worst_case)


def updated(summary: Sequence[Suite], results: Sequence[Suite]) -> list[Suite]:
    """A suite that was measured replaces its row. The rows are in the order of `TITLES`."""
    rows = {(row.timing, row.suite): row for row in summary}
    for key in dict.fromkeys((row.timing, row.suite) for row in results):
        rows[key] = pooled(key[1], [row for row in results if (row.timing, row.suite) == key])
    order = dict.fromkeys([*itertools.product(TIMINGS, TITLES), *rows])
    return [rows[key] for key in order if key in rows]


def _table(header: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |\n" for cells in (header, *rows)]
    return "".join([lines[0], "|---" * len(header) + "|\n", *lines[1:]])


def _in_both_timings(summary: Sequence[Suite]) -> list[tuple[Suite, ...]]:
    """Each suite in a program and in a loop, with the float suites pooled after them."""
    columns = []
    for timing in TIMINGS:
        rows = [row for row in summary if row.timing == timing]
        floats = [row for row in rows if row.suite not in (*OTHER_TYPES, "random")]
        if floats:
            rest = [row for row in rows if row not in floats]
            columns.append([*floats, pooled("All of these", floats), *rest])
    if len(columns) < 2 or [x.suite for x in columns[0]] != [x.suite for x in columns[1]]:
        raise cases.BenchmarkError("every suite needs results both with --program and without")
    return list(zip(*columns, strict=True))


def tables(summary: Sequence[Suite]) -> dict[str, str]:
    """The table for each page."""
    pairs = _in_both_timings(summary)
    floats = [pair for pair in pairs if pair[0].suite not in OTHER_TYPES]

    def cells(row: Suite) -> tuple[str, str]:
        return f"{row.geomean:.2f}", f"{row.worst:.2f} `{row.worst_case}`"

    return {
        "README.md": _table(
            ["", *(pair[0].title for pair in floats)],
            (
                [title, *(cells(pair[place])[0] for pair in floats)]
                for place, title in enumerate(TIMINGS.values())
            ),
        ),
        "docs/performance.md": _table(
            ("Suite", "Cases", TIMINGS["program"], "Worst", TIMINGS["loop"], "Worst"),
            ((x.title, str(x.cases), *cells(x), *cells(y)) for x, y in pairs),
        ),
    }


def with_table(page: str, table: str) -> str:
    """Replaces the table that follows the comment which names this script."""
    marked = r"(<!-- .*python -m bench\.headline.* -->\n\n)(?:\|.*\n)*"
    text, count = re.subn(marked, lambda found: found[1] + table, page)
    if count != 1:
        raise cases.BenchmarkError("a page needs one comment that names python -m bench.headline")
    return text


def draw_chart(summary: Sequence[Suite], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    charted = (x for x in summary if x.timing == "program" and x.suite not in OTHER_TYPES)
    rows = sorted(charted, key=lambda row: row.geomean)
    titles, means = [row.title for row in rows], [row.geomean for row in rows]
    figure = Figure(figsize=(7, 1 + 0.26 * len(rows)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(titles, means, color="#8db4e2", label="Geomean")
    axes.bar_label(bars, fmt="%.2f", padding=6)
    axes.plot([row.worst for row in rows], titles, "k|", markersize=9, label="Worst case")
    axes.axvline(1, color="gray", linestyle=":", linewidth=1)
    axes.set_xlabel("float32 and float64 in a program: speed over the fastest peer of each case")
    axes.margins(x=0.1, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gemmkit"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def write_all(root: Path, result_files: Sequence[Path]) -> None:
    results = [row for path in result_files for row in read_results(path)]
    summary = updated(read_summary(root / SUMMARY), results)
    texts = {
        name: with_table((root / name).read_text("utf-8"), table)
        for name, table in tables(summary).items()
    }
    rows = [[field.name for field in fields(Suite)], *map(astuple, summary)]
    texts[SUMMARY] = "".join(",".join(map(str, row)) + "\n" for row in rows)
    draw_chart(summary, root / CHART)
    for name, text in texts.items():
        write_atomically(root / name, text)
    print(f"Wrote {', '.join(texts)} and {CHART}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.headline", description=__doc__)
    parser.add_argument(
        "results",
        nargs="*",
        type=Path,
        help="files from `suites --csv` or `random --csv`, whose suites first replace their rows",
    )
    try:
        write_all(ROOT, parser.parse_args(argv).results)
    except (cases.BenchmarkError, OSError, ValueError) as error:
        print(f"bench.headline: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
