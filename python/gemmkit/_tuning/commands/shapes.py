"""The arguments of the `gemmkit-shapes` command."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

from gemmkit import _native
from gemmkit._tuning.command import add_number, add_threads_argument, duration, run_command
from gemmkit._tuning.commands.predict import run_hardware, run_predict
from gemmkit._tuning.commands.tables import run_generate, run_merge, run_summary, run_tune

_LIST = "a log, a CSV or a JSON list"
_BUDGET = "stop after 90s, 5m or 1h; default: never"
_HARDWARE = "built-in, or a JSON file; default: this machine"


def _summary(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help=_LIST)
    add_number(parser.add_argument, "--top", "shapes to list", 30)
    parser.set_defaults(run=run_summary)


def _predict(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help=_LIST)
    add_number(add, "--top", "plans a shape", 8)
    add("--hardware", metavar="NAME", help=_HARDWARE)
    add_number(add, "--threads", "in place of each shape's own", None)
    only = "keep the plans with this choice, like workers=4 or route=gemv,skinny; repeatable"
    add("--only", action="append", default=[], metavar="CHOICE=VALUE", help=only)
    add("--same-bits", action="store_true", help="keep the plans with the default plan's result")
    add("--format", type=str.lower, choices=("csv", "json"), help="default: as --out ends, or csv")
    add("--out", type=Path, metavar="FILE", help="default: standard output")
    parser.set_defaults(run=run_predict)


def _hardware(parser: argparse.ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument("name", nargs="?", help=_HARDWARE)
    either.add_argument("--list", action="store_true", help="list the built-in hardware")
    parser.set_defaults(run=run_hardware)


def _tune(parser: argparse.ArgumentParser) -> None:
    add = _add_input_and_table(parser, "files", "FILE", _LIST)
    width = parser.add_mutually_exclusive_group()
    add_number(width.add_argument, "--top", "the model's best plans to time", 8)
    width.add_argument("--exhaustive", action="store_true", help="time every plan of the model's")
    add("--budget", type=duration, metavar="TIME", help=_BUDGET)
    add("--same-bits", action="store_true", help="keep the default plans' results, bit for bit")
    add("--again", action="store_true", help="redo shapes that the table has")
    add_threads_argument(parser)
    parser.set_defaults(run=run_tune)


def _merge(parser: argparse.ArgumentParser) -> None:
    _add_input_and_table(parser, "tables", "TABLE", "a tuning table")
    parser.set_defaults(run=run_merge)


def _generate(parser: argparse.ArgumentParser) -> None:
    add = _add_input_and_table(parser, "files", "FILE", f"{_LIST}; or a table to rebuild")
    add("--space", metavar="SPACE", help="what to try: made, or added to; default: TABLE.space")
    add("--space-only", action="store_true", help="write the search space, and compile nothing")
    add("--exhaustive", action="store_true", help="try every combination of the space's values")
    add("--budget", type=duration, metavar="TIME", help=_BUDGET)
    add_threads_argument(parser)
    parser.set_defaults(run=run_generate)


def _add_input_and_table(
    parser: argparse.ArgumentParser, name: str, metavar: str, about: str
) -> Callable[..., object]:
    parser.add_argument(name, nargs="+", metavar=metavar, help=about)
    parser.add_argument("--out", required=True, metavar="TABLE", help="made, or added to")
    return parser.add_argument


_COMMANDS = {
    "summary": (_summary, "show where the time of a log goes"),
    "predict": (_predict, "rank the plans of each shape by their estimated times; nothing is run"),
    "hardware": (_hardware, "print a description of hardware, as predict's --hardware reads it"),
    "tune": (_tune, "time the best candidate plans of each shape, and write a tuning table"),
    "merge": (_merge, "add the entries of tuning tables to one; later ones win"),
    "generate": (_generate, "compile kernels for each shape, and name the winners in a table"),
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="gemmkit-shapes",
        description="Tune gemmkit to the products of your own program. Run it with "
        "GEMMKIT_LOG_SHAPES=FILE to capture them, and with GEMMKIT_TUNING_TABLE=TABLE to use "
        "the result. A program that uses only NumPy needs `python -m gemmkit run` for both.",
    )
    parser.add_argument("--version", action="version", version=f"gemmkit {_native.VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (add_arguments, about) in _COMMANDS.items():
        add_arguments(commands.add_parser(name, help=about, description=about))
    args = parser.parse_args(argv)
    return run_command(parser.prog, lambda: args.run(args))
