"""`run --report`: which calls ran on gemmkit and which escaped it, with their time.

The start-up hook runs this file, so it imports nothing that is not built in or loaded by then.
"""

import atexit
import os
import sys
import time
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Rows = dict[str, tuple[int, float]]

_BLIND_SPOT = "gemmkit: this report cannot see compiled code that calls a BLAS or LAPACK"
_PINNED = """\
gemmkit: OpenBLAS and OpenMP were held to one thread, and OpenBLAS and NumPy to AVX2. That slows
  the work outside gemmkit, and gives it the same bits on every x86-64 machine with AVX2 that has
  the same wheels and C library"""
_PARTLY = """\
gemmkit: OpenBLAS and OpenMP were asked for one thread, which slows them. But not everything could
  be pinned, as said above: outside gemmkit, bits can change between machines"""
_UNPINNED = """\
gemmkit: strict mode covers only what ran on gemmkit. Elsewhere bits can change with the CPU and
  the threads, unless `run --strict` pins them"""
_MATRIX_UNIT = {
    "gemmkit": "gemmkit: large floating-point products use this CPU's matrix unit, through SME",
    "numpy": """\
gemmkit: NumPy's Accelerate can use this CPU's matrix unit, and gemmkit cannot. So large
  floating-point products and factorisations are left to NumPy, except in strict mode""",
}

# How the names of np.linalg's ufuncs begin, if their hooks count their calls.
_HOOKED_UFUNCS = ("solve", "inv", "det", "slogdet", "cholesky", "qr", "eigh", "eigvalsh", "svd")


class Report:
    def __init__(self) -> None:
        self._start, self._process = time.perf_counter(), os.getpid()
        self._trials: Rows = {}  # The products with which install() tried its hooks.
        self._escaped: Rows = {}
        self._busy_threads: set[int] = set()

    def follow(self, after_import: "Callable[[str, Callable[[Any], object]], None]") -> None:
        after_import("gemmkit", self._begin)
        after_import("numpy.linalg._linalg", self._watch_numpy)
        after_import("scipy.linalg", self._watch_scipy)
        atexit.register(self._show)

    def _begin(self, gemmkit: "Any") -> None:
        self._trials = _tallies(has_escaped=False)
        gemmkit._native.start_timing()

    def _timed(self, function: "Any", name: "Callable[[], str]") -> "Callable[..., Any]":
        def timed(*args: "Any", **keywords: "Any") -> "Any":
            if get_ident() in self._busy_threads:  # Only the outermost call counts.
                return function(*args, **keywords)
            self._busy_threads.add(get_ident())
            start = time.perf_counter()
            try:
                return function(*args, **keywords)
            finally:
                self._busy_threads.discard(get_ident())
                calls, seconds = self._escaped.get(key := name(), (0, 0.0))
                self._escaped[key] = calls + 1, seconds + time.perf_counter() - start

        return timed

    def _watch_numpy(self, linalg: "Any") -> None:
        """Every function of np.linalg reaches LAPACK through one private module."""

        def caller() -> str:
            return f"np.linalg.{sys._getframe(2).f_code.co_name}"

        if lapack := getattr(linalg, "_umath_linalg", None):
            linalg._umath_linalg = type(sys)(lapack.__name__)
            for name, value in vars(lapack).items():
                is_unseen = hasattr(value, "nin") and not name.startswith(_HOOKED_UFUNCS)
                watched = self._timed(value, caller) if is_unseen else value
                setattr(linalg._umath_linalg, name, watched)

    def _watch_scipy(self, linalg: "Any") -> None:
        for name in linalg.__all__:
            function = getattr(linalg, name)
            if type(function) is type(_tallies) and not name.startswith(("get_", "find_")):
                timed = self._timed(function, f"scipy.linalg.{name}".__str__)
                setattr(linalg, name, sys.modules["functools"].update_wrapper(timed, function))
                timed.__module__ = linalg.__name__  # Where pickle finds it.

    def _show(self) -> None:
        if os.getpid() != self._process:  # A forked child.
            return
        taken = {
            name: (calls - self._trials.get(name, (0,))[0], seconds)
            for name, (calls, seconds) in _tallies(has_escaped=False).items()
        }
        total = time.perf_counter() - self._start
        lines = _section(taken, "product", f", of {total:.3f} s in all")
        escaped = {**_tallies(has_escaped=True), **self._escaped}
        if any(calls for calls, _ in escaped.values()):
            lines += _section(escaped, "call", " did not run on gemmkit")
        matrix_unit = sys.modules.get("gemmkit._dropin.matrix_unit")
        if user := matrix_unit and matrix_unit.find_user():
            lines.append(_MATRIX_UNIT[user])
        lines.append(_BLIND_SPOT)
        if "gemmkit" in sys.modules and sys.modules["gemmkit"].get_strict():
            checks = sys.modules.get("gemmkit._dropin.pin_checks")  # Only --strict loads it.
            lines.append(_UNPINNED if not checks else _PARTLY if checks.has_gaps else _PINNED)
        print(*lines, sep="\n", file=sys.stderr)


def _tallies(*, has_escaped: bool) -> "Rows":
    native = sys.modules.get("gemmkit._native")
    return {
        name if name in ("@", "ndarray.dot") else f"np.{name}": native.tally(name, has_escaped)
        for name in (native.ENTRIES if native else ())
        if native
    }


def _section(rows: "Rows", noun: str, ending: str) -> list[str]:
    count, seconds = (sum(row[column] for row in rows.values()) for column in (0, 1))
    lines = [f"gemmkit: {count:,} {noun}{'s' * (count != 1)} in {seconds:.3f} s{ending}"]
    for name, (calls, seconds) in sorted(rows.items(), key=lambda row: -row[1][1]):
        if calls:
            lines.append(f"  {name:32}{calls:12,}{seconds:10.3f} s")
    return lines
