"""Time many plans of many shapes, and report how well the planner chooses among them."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from gemmkit import _native, tuning
from gemmkit._files import why_unwritable, write_atomically
from gemmkit._tuning.command import add_number, add_threads_argument, run_command, use_threads
from gemmkit._tuning.display import progress_bar
from gemmkit._tuning.knobs.axes import AXES
from gemmkit._tuning.predict import Choices, rank
from gemmkit._tuning.record import record
from gemmkit._tuning.recording import Recording
from gemmkit._tuning.report.document import regret_summary, render
from gemmkit._tuning.sampling import varied_shapes
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.timing import OTHER_WORK

SPAN = 1e-3  # Seconds of one timing.
_FAVOURITES = 3
_THRESHOLDS = (
    "gemv_threshold",
    "direct_bytes",
    "small_k_threshold",
    "small_mn_dim",
    "rhs_pack_threshold",
    "lhs_pack_threshold",
    "parallel_threshold",
    "gemv_parallel_bytes",
)


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="gemmkit-tune-report", description=__doc__, allow_abbrev=False
    )
    add_threads_argument(parser)
    add = parser.add_argument
    add_number(add, "--shapes", "how many random shapes to time", 280)
    add_number(add, "--seed", "another seed gives other shapes", 1)
    add_number(add, "--repeats", "how often to time each plan", 7)
    add("--out", type=Path, default="gemmkit-report", metavar="DIR", help="default: %(default)s")
    about = "measure nothing: rebuild the report from an earlier run's timings.json"
    add("--from-json", type=Path, metavar="PATH", help=about)
    args = parser.parse_args(argv)
    for name in ("shapes", "repeats"):
        if not 2 <= getattr(args, name) <= 100_000:
            parser.error(f"argument --{name}: {getattr(args, name)} is not from 2 to 100000")
    try:
        args.recording = args.from_json and Recording.read(args.from_json)
    except (OSError, ValueError) as error:
        parser.error(f"argument --from-json: {error}")
    try:
        args.out.mkdir(parents=True, exist_ok=True)
        reason = why_unwritable(args.out / "report.md") or why_unwritable(args.out / "timings.json")
    except OSError as error:
        reason = error.strerror
    if reason:
        parser.error(f"argument --out: cannot write in {str(args.out)!r}: {reason}")
    return args


def _rivals(shape: Shape) -> list[Choices]:
    routes: list[Choices] = [{"route": route} for route in _native.ROUTES]
    return routes + [candidate.choices for candidate in rank(shape, _FAVOURITES)]


def _measure(args: argparse.Namespace) -> Recording:
    use_threads(args.threads)
    tried = {axis.knob: axis.candidates for axis in AXES}
    thresholds = {knob: sorted({*tried[knob], getattr(tuning, knob)()}) for knob in _THRESHOLDS}
    print(f"Timing the plans of {args.shapes} shapes.", flush=True)
    with progress_bar(varied_shapes(args.shapes, args.seed)) as shapes:
        # A pass over more data than L3 holds would take most of the time.
        nearby = OTHER_WORK[:2]
        return record(
            shapes, _rivals, thresholds, rounds=args.repeats, span=SPAN, other_work=nearby
        )


def _report(argv: Sequence[str] | None) -> None:
    args = _parse(argv)
    recording = args.recording or _measure(args)
    stored = args.out / "timings.json"
    if not (args.from_json and stored.exists() and stored.samefile(args.from_json)):
        recording.write(stored)
    for name, text in render(recording).items():
        write_atomically(args.out / name, text)
    print(f"{regret_summary(recording)}\n\nWrote {args.out / 'report.md'}")


def main(argv: Sequence[str] | None = None) -> int:
    return run_command("gemmkit-tune-report", lambda: _report(argv))
