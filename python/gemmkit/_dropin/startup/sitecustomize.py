"""The launcher's start-up hook: it calls `gemmkit.install()` once the program imports NumPy.

Python runs this file because the launcher puts its folder on PYTHONPATH, which worker processes
inherit. It imports nothing that a program could notice: a module loaded now would hide the
program's own module of that name.
"""

import os
import sys
import time

_FOLDER = os.path.dirname(__file__)


def _import_gemmkit(numpy: object) -> None:
    try:
        __import__("gemmkit")
    except ModuleNotFoundError as error:  # The program has started another Python.
        print(f"gemmkit: {sys.executable} keeps NumPy's own products: {error}", file=sys.stderr)


class _Report:
    def __init__(self) -> None:
        self.start, self.process = time.perf_counter(), os.getpid()
        self.earlier = 0  # The products with which install() tried the loops.

    def begin(self, gemmkit: object) -> None:
        native = sys.modules["gemmkit._native"]
        native.time_loops()
        self.earlier = native.loop_totals()[0]

    def show(self) -> None:
        if os.getpid() != self.process:  # A forked child.
            return
        native = sys.modules.get("gemmkit._native")
        total, seconds = native.loop_totals() if native else (0, 0.0)
        count = total - self.earlier
        print(
            f"gemmkit: {count:,} product{'s' * (count != 1)} in {seconds:.3f} s, "
            f"of {time.perf_counter() - self.start:.3f} s in all",
            file=sys.stderr,
        )


_hooks = type(sys)("gemmkit._import_hook")  # To import it would import gemmkit, and NumPy.
with open(os.path.join(_FOLDER, os.pardir, os.pardir, "_import_hook.py"), "rb") as _file:
    exec(compile(_file.read(), _file.name, "exec"), vars(_hooks))
after_import = _hooks.after_import

# Two steps, because it may be gemmkit, half loaded, that imports NumPy.
after_import("gemmkit", lambda gemmkit: gemmkit.install())
after_import("numpy", _import_gemmkit)

if os.environ.pop("_GEMMKIT_REPORT", None):  # Removed, so that workers do not report.
    import atexit

    _report = _Report()
    after_import("gemmkit", _report.begin)
    atexit.register(_report.show)

sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
sys.path_importer_cache.pop(_FOLDER, None)

if __name__ == "sitecustomize":
    # Make way for the user's own. If there is none, `site` expects the ImportError.
    del sys.modules[__name__]
    __import__(__name__)
