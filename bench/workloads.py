"""The shapes on which tuning to a program's own products is judged."""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from bench.cases import BenchmarkError, check_choices
from gemmkit._tuning.command import positive_integer
from gemmkit._tuning.shape import by_importance
from gemmkit.shapes import Shape, read_shapes

FOLDER = Path(__file__).parent / "shape_lists"
FILES = {
    "gpt2": "gpt2.log",
    **{name: f"{name}.csv" for name in ("deep", "half", "small", "stacks")},
}
NAMES = ("gpt2", "deep", "half")  # Those that every benchmark takes by default.
MAX_LOGGED = 20


def workload(name: str, max_logged: int = MAX_LOGGED) -> list[Shape]:
    """The shapes of a list; of a log, those that took longest. None names its threads."""
    shapes = read_shapes(FOLDER / FILES[name])
    if any(shape.seconds for shape in shapes):
        shapes = by_importance(shapes)[:max_logged]
    return list(dict.fromkeys(dataclasses.replace(shape, threads=0) for shape in shapes))


def add_arguments(parser: argparse.ArgumentParser, names: Sequence[str] = NAMES) -> None:
    parser.add_argument("workloads", nargs="*", help=f"default: {' '.join(names)}")
    parser.add_argument("--shapes", metavar="FILE", help="a log, CSV or JSON list in their place")
    parser.add_argument(
        "--logged",
        type=positive_integer,
        default=MAX_LOGGED,
        metavar="N",
        help=f"how many of gpt2's shapes, by their time; default: {MAX_LOGGED}",
    )


def chosen(args: argparse.Namespace, names: Sequence[str] = NAMES) -> dict[str, list[Shape]]:
    """The workloads that the arguments of `add_arguments` name."""
    check_choices("workload", args.workloads, FILES)
    try:
        if args.shapes:
            return {Path(args.shapes).name: read_shapes(args.shapes)}
        return {name: workload(name, args.logged) for name in args.workloads or names}
    except ValueError as error:
        raise BenchmarkError(error) from None
