"""Fit the cost model's constants to recordings, and judge them on shapes that the fit never saw."""

import argparse
from pathlib import Path

from bench.cases import BenchmarkError
from gemmkit import _native
from gemmkit._tuning.display import table
from gemmkit._tuning.fit import Sample
from gemmkit._tuning.recording import Recording

EVEN, ODD = slice(0, None, 2), slice(1, None, 2)
EXPLANATION = """\
speed: of the plan that the model ranks first, over the fastest that was recorded. Noise makes the
fastest look too good. error: the median error of its estimate. Both are for the odd shapes, before
and after a fit to the even ones. The new constants are fitted to all shapes. To adopt them, write
them into csrc/plan/constants.h."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recordings", nargs="+", type=Path, help="what `record` wrote, anywhere")


def run(args: argparse.Namespace) -> None:
    try:
        recordings = [Recording.read(path) for path in args.recordings]
        if any(len(recording.rows) < 2 for recording in recordings):
            raise BenchmarkError("a recording needs at least two shapes")
        everything = Sample(recordings)
    except ValueError as error:
        raise BenchmarkError(str(error)) from None
    present = _native.model_constants()
    trial = Sample(recordings, EVEN).fit(present, args.rounds)
    rows = []
    for path, recording in zip(args.recordings, recordings, strict=True):
        held_out = Sample([recording], ODD)
        figures = (*held_out.quality(present), *held_out.quality(trial))
        rows.append([path.name, *(f"{figure:.1%}" for figure in figures)])
    fitted = everything.fit(present, args.rounds)
    changes = [[name, f"{value:g}", f"{fitted[name]:.2g}"] for name, value in present.items()]
    print("", table(("constant", "now", "new"), changes), sep="\n")
    print("", table(("recording", "speed", "error", "new speed", "new error"), rows), sep="\n")
    print("", EXPLANATION, sep="\n")
