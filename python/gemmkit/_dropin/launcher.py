"""`python -m gemmkit run`: an unchanged program, with its products on gemmkit.

The launcher replaces itself with the plain `python` command, and adds only a start-up hook. So it
is Python that sets up `__main__`, prints tracebacks and exits.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from gemmkit._dropin import in_process, pins

_STRICT_HELP = """give the same bits on every x86-64 machine with AVX2 that has the same wheels and
C library, at any thread count. gemmkit runs in strict mode, on all its threads. OpenBLAS and OpenMP
get one thread, and OpenBLAS and NumPy no instructions beyond AVX2, so their share of the work can
be several times slower. What cannot be pinned is named on standard error"""
_REPORT_HELP = """list at exit what ran on gemmkit, and what did not. It cannot see compiled code
that calls a BLAS or LAPACK, as parts of SciPy and scikit-learn do"""


def _prepare(argv: Sequence[str]) -> list[str]:
    """Set the environment for the hook, and return what follows `python` in the plain command."""
    parser = argparse.ArgumentParser(
        prog="python -m gemmkit run",
        usage="%(prog)s [-h] [--strict] [--report] (script | -m module | -c code) [arguments ...]",
        description="Run a Python program with NumPy's products on gemmkit.",
        allow_abbrev=False,
    )
    parser.add_argument("--strict", action="store_true", help=_STRICT_HELP)
    parser.add_argument("--report", action="store_true", help=_REPORT_HELP)
    kinds = parser.add_mutually_exclusive_group()
    for flag, meaning in (("-m", "run a module by name"), ("-c", "run the code in a string")):
        kinds.add_argument(flag, dest="kind", action="store_const", const=flag, help=meaning)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the program and its arguments")
    options = parser.parse_args(argv)
    if not options.command:
        parser.error("name a script, a module or some code")
    if not options.kind and options.command[0] != "-" and not os.path.exists(options.command[0]):
        parser.error(f"cannot find {options.command[0]}")

    # An empty entry would stand for the current directory.
    paths = filter(None, (in_process.HOOK_FOLDER, os.environ.get("PYTHONPATH")))
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    if options.strict:
        os.environ["GEMMKIT_STRICT"] = "1"
        from gemmkit._dropin.pin_choice import request_pins  # Slow to import.

        request_pins()
    if options.report:
        os.environ["_GEMMKIT_REPORT"] = "1"
    return [options.kind, *options.command] if options.kind else list(options.command)


def launch(flags: list[str], argv: Sequence[str]) -> NoReturn:
    """Replace this process with the program."""
    runner = [in_process.__file__] if in_process.is_hook_ignored() else []
    arguments = [*flags, *runner, *_prepare(argv)]
    # Python replaces the C locale in the environment, and turns UTF-8 mode on. Let it do so again.
    coerced = sys.flags.utf8_mode and os.environ.get("LC_CTYPE") in ("C.UTF-8", "C.utf8")
    if coerced and not os.environ.get("LC_ALL"):
        os.environ["LC_CTYPE"] = "C"
    if sys.platform == "win32":  # Its exec would return to the shell at once.
        from gemmkit._dropin.windows_child import run_and_exit

        run_and_exit([sys.executable, *arguments])
    os.execv(sys.executable, [sys.orig_argv[0], *arguments])


def main(argv: Sequence[str]) -> int:
    """Run the program inside another tool, as in `python -m cProfile -m gemmkit run`."""
    from gemmkit._settings import set_strict

    command = _prepare(argv)
    if pins.VARIABLE in os.environ:
        set_strict(True)  # This process has read GEMMKIT_STRICT already.
    in_process.run(command)
    return 0
