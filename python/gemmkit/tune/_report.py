"""Time every eligible route on a grid of shapes, and report how well the planner chooses."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from gemmkit._files import why_unwritable, write_atomically
from gemmkit._text import read_text
from gemmkit._tuning.command import add_number, add_threads_argument, run_command, use_threads
from gemmkit.tune._document import render
from gemmkit.tune._grid import shape_grid
from gemmkit.tune._regret import summarize
from gemmkit.tune._routes import measure_routes
from gemmkit.tune._timings import Timings

_MAX_BYTES = 64 << 20


def _stored_timings(path: str) -> Timings:
    try:
        return Timings.from_json(read_text(path, _MAX_BYTES))
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise argparse.ArgumentTypeError(f"cannot read {path!r}: {reason}") from None


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="gemmkit-tune-report", description=__doc__, allow_abbrev=False
    )
    add_threads_argument(parser)
    add = parser.add_argument
    add_number(add, "--shapes", "shapes in the grid", 280)
    add_number(add, "--seed", "which grid: another seed gives other shapes", 1)
    add_number(add, "--repeats", "rounds per shape", 7)
    add("--out", type=Path, default="gemmkit-report", metavar="DIR", help="default: %(default)s")
    about = "measure nothing: rebuild the report from an earlier run's timings.json"
    add("--from-json", type=_stored_timings, metavar="PATH", help=about)
    args = parser.parse_args(argv)
    for name in ("shapes", "repeats"):
        if not 2 <= getattr(args, name) <= 100_000:
            parser.error(f"argument --{name}: {getattr(args, name)} is not from 2 to 100000")
    try:
        args.out.mkdir(parents=True, exist_ok=True)
        reason = why_unwritable(args.out / "report.md") or why_unwritable(args.out / "timings.json")
    except OSError as error:
        reason = error.strerror
    if reason:
        parser.error(f"argument --out: cannot write in {str(args.out)!r}: {reason}")
    return args


def _report(argv: Sequence[str] | None) -> None:
    args = _parse(argv)
    timings = args.from_json
    if timings is None:
        use_threads(args.threads)
        shapes = shape_grid(args.shapes, args.seed)
        timings = measure_routes(shapes, args.repeats, partial(print, flush=True))
    write_atomically(args.out / "timings.json", timings.to_json())
    for name, text in render(timings).items():
        write_atomically(args.out / name, text)
    regret = summarize(timings.rows)
    print(
        f"Regret on {len(timings.rows)} shapes: geomean {regret.geomean:.3f}, worst "
        f"{regret.worst:.2f}, {regret.over_ten_percent} over 10%, total time {regret.total:.3f}"
    )
    print(f"Wrote {args.out / 'report.md'}")


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("gemmkit-tune-report", lambda: _report(argv))


if __name__ == "__main__":
    sys.exit(main())
