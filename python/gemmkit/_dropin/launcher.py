"""`python -m gemmkit run`: an unchanged program, with its `@` on gemmkit."""

import argparse
import atexit
import os
import runpy
import sys
import time
from collections.abc import Sequence

from gemmkit import _native
from gemmkit._dropin.install import install


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m gemmkit run",
        usage="%(prog)s [-h] [--report] (script | -m module) [arguments ...]",
        description="Run a Python program with NumPy's matmul and @ on gemmkit.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--report", action="store_true", help="print at exit how many products ran, and their time"
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module by name")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the program and its arguments")
    options = parser.parse_args(argv)
    if not options.command:
        parser.error("name a script or a module")
    if not options.is_module and not os.path.exists(options.command[0]):
        parser.error(f"cannot find {options.command[0]}")
    return options


def _report_at_exit() -> None:
    _native.time_loops()
    earlier, start, process = _native.loop_totals()[0], time.perf_counter(), os.getpid()

    @atexit.register
    def report() -> None:
        if os.getpid() != process:  # A forked child.
            return
        total, seconds = _native.loop_totals()
        count = total - earlier
        print(
            f"gemmkit: {count:,} product{'s' * (count != 1)} in {seconds:.3f} s, "
            f"of {time.perf_counter() - start:.3f} s in all",
            file=sys.stderr,
        )


def main(argv: Sequence[str]) -> int:
    options = _parse(argv)
    install()
    if options.report:
        _report_at_exit()
    sys.argv = options.command
    program = options.command[0]
    if options.is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        # As `python script.py` would, in place of the directory that `python -m` put there.
        if not getattr(sys.flags, "safe_path", sys.flags.isolated):
            sys.path[0] = os.path.dirname(os.path.realpath(program))
        runpy.run_path(program, run_name="__main__")
    return 0
