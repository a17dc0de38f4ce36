"""Fit gemmkit's knobs to this machine, and write them as a profile to load at launch."""

import argparse
import math
import os
import sys
import textwrap
import time
from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path

import gemmkit
from gemmkit._files import why_unwritable, write_atomically
from gemmkit._host import describe_host
from gemmkit._profile import PROFILE_VARIABLE, ProfileEntry, format_profile, note_on_bits
from gemmkit._settings import KNOBS, variable_of
from gemmkit._tuning.command import (
    add_threads_argument,
    duration,
    gibibytes,
    run_command,
    use_threads,
)
from gemmkit._tuning.display import table
from gemmkit._tuning.knobs.axes import Agenda, make_agenda
from gemmkit._tuning.knobs.bench import MachineBench
from gemmkit._tuning.knobs.sweep import Bench, Decision, Knobs, KnobSweep
from gemmkit._tuning.timing import Clock

SPAN = 0.01  # Seconds of one timing, unless the budget is tight.
_SPANS_PER_REPEAT = 2000  # Roughly, in a whole sweep, with its warm-up calls and second looks.
_WRAP_UP = 0.5  # Seconds of a budget that are kept for starting Python and writing the profile.
_EXPLANATION = """
Each value of a knob is timed against the default, on the test products whose plan it changes.
Its speed-up is their geometric mean, and `worst` that of the product which gains least.
To win it must pass a speed-up that grows with the noise of the timings."""


def repeats_within(budget: float) -> int:
    return 3 if budget < 30 else 5 if budget < 90 else 7


def default_knobs() -> dict[str, int]:
    return {name: knob.default for name, knob in KNOBS.items()}


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gemmkit-tune", description=__doc__, allow_abbrev=False)
    add_threads_argument(parser)
    add = parser.add_argument
    about = "stop in time: 45, 30s, 2m or 1h; under 90 s there are fewer repeats"
    add("--time-budget", type=duration, default=math.inf, metavar="TIME", help=about)
    about = "allow this much memory, to sweep K_STREAM_MAX and SHARED_LHS_MNK too"
    add("--large-matrices", type=gibibytes, metavar="GIB", help=about)
    add("--out", type=Path, default="gemmkit-tune.env", metavar="PATH", help="default: %(default)s")
    about = "bare: NAME=value lines, for systemd and Docker; default: shell"
    add("--format", choices=("shell", "bare"), default="shell", help=about)
    add("--dry-run", action="store_true", help="sweep, and print the profile instead of writing it")
    args = parser.parse_args(argv)
    if not args.dry_run and (reason := why_unwritable(args.out)):
        parser.error(f"argument --out: cannot write {str(args.out)!r}: {reason}")
    return args


def _neutralise_environment() -> None:
    """The sweep passes every knob itself, so only strict mode needs switching off."""
    names = [*gemmkit.tuning.knob_env_names(), PROFILE_VARIABLE, "GEMMKIT_STRICT"]
    if found := [name for name in names if os.environ.get(name)]:
        print(
            f"gemmkit-tune: warning: ignoring {', '.join(found)} from the environment; "
            "the sweep starts from the defaults",
            file=sys.stderr,
        )
    gemmkit.set_strict(False)


def describe_decision(decision: Decision, default: int) -> str:
    rows = [
        (value, x.products, *(f"{y:.2f}x" for y in (x.speedup, x.worst, 1 + x.margin)))
        for value, x in decision.verdicts.items()
        if x.products
    ]
    header = ("value", "products", "speed-up", "worst", "must pass")
    trials = table(header, rows) if rows else "No value changes how these products are computed."
    outcome = "default" if decision.value == default else "tuned"
    ending = f"-> {decision.value}: {outcome} ({decision.speedup:.2f}x), {decision.reason}"
    return textwrap.indent(f"{trials}\n{ending}", "  ")


def sweep(
    agenda: Agenda, bench: Bench, defaults: Knobs, repeats: int, clock: Clock, deadline: float
) -> dict[str, Decision]:
    """Print each decision as it is reached."""
    start = clock()

    def announce(progress: str, decision: Decision) -> None:
        knob = KNOBS[decision.knob]
        default = defaults[knob.name]
        print(
            f"\n[{progress}, {clock() - start:.0f} s] {variable_of(knob.name)}, default {default}"
        )
        print(textwrap.indent(textwrap.fill(knob.meaning, 96), "  "))
        print(describe_decision(decision, default), flush=True)

    search = KnobSweep(bench, defaults, repeats=repeats, clock=clock, deadline=deadline)
    return search.run(agenda.axes, agenda.probes, announce)


def _tune(argv: Sequence[str] | None, clock: Clock) -> None:
    start = clock()
    args = _parse(argv)
    _neutralise_environment()
    use_threads(args.threads)
    host = describe_host(quickly=args.time_budget < 10)
    agenda = make_agenda(host.workers, gemmkit.info()["caches"]["l3"], args.large_matrices)
    repeats = repeats_within(args.time_budget)
    defaults = default_knobs()
    print(f"{host.summary()}\nSweeping {len(agenda.axes)} knobs with {repeats} repeats.")
    for knob, reason in agenda.unswept.items():
        print(f"Not sweeping {variable_of(knob)}: {reason}")
    print(_EXPLANATION)

    span = min(SPAN, max(SPAN / 5, args.time_budget / repeats / _SPANS_PER_REPEAT))
    bench = MachineBench(agenda.probes, span)
    decisions = sweep(agenda, bench, defaults, repeats, clock, start + args.time_budget - _WRAP_UP)
    late = {
        axis.knob: "time budget exhausted" for axis in agenda.axes if axis.knob not in decisions
    }
    entries = [
        ProfileEntry(k, v.value, v.value != defaults[k], v.speedup) for k, v in decisions.items()
    ]
    now = datetime.now(timezone.utc)
    profile = format_profile(host, now, entries, late | agenda.unswept, bare=args.format == "bare")

    if not decisions:
        print("No knob was measured: the time budget was too short. The profile sets nothing.")
    tuned = sum(entry.tuned for entry in entries)
    print(
        f"\n{len(entries)} swept, {tuned} tuned, {len(late)} not reached, {clock() - start:.0f} s."
    )
    if note := note_on_bits(entries):
        print(note)
    if args.dry_run:
        print(f"\n{profile}", end="")
    else:
        write_atomically(args.out, profile)
        print(f"Wrote {args.out}")


def main(argv: Sequence[str] | None = None, clock: Clock = time.monotonic) -> int:
    return run_command("gemmkit-tune", lambda: _tune(argv, clock))
