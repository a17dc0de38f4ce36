"""The launcher's start-up hook: it calls `gemmkit.install()` once the program imports NumPy.

Python runs this file because the launcher puts its folder on PYTHONPATH, which worker processes
inherit. It imports nothing that a program could notice: a module loaded now would hide the
program's own module of that name.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FOLDER = os.path.dirname(__file__)
_IS_PINNED = "_GEMMKIT_PINS" in os.environ


def _import_gemmkit(numpy: object) -> None:
    try:
        __import__("gemmkit")
    except ModuleNotFoundError as error:  # The program has started another Python.
        print(f"gemmkit: {sys.executable} keeps NumPy's own products: {error}", file=sys.stderr)


def _install(gemmkit: "Any") -> None:
    gemmkit.install()
    gemmkit._workers.hand_down("install", None)  # Workers run this hook, once they import NumPy.
    if _IS_PINNED:
        from gemmkit._dropin.pin_checks import check_pins

        check_pins()


def _load(*path: str) -> "Any":
    """Run a file of gemmkit's. To import it would import gemmkit, and NumPy."""
    module = type(sys)("gemmkit")
    with open(os.path.join(_FOLDER, os.pardir, *path), "rb") as file:
        exec(compile(file.read(), file.name, "exec"), vars(module))
    return module


after_import = _load(os.pardir, "_import_hook.py").after_import

# An idle worker of OpenBLAS spins for 0.1 s, on a core that gemmkit's next product needs.
if "OPENBLAS_THREAD_TIMEOUT" not in os.environ:
    os.putenv("OPENBLAS_THREAD_TIMEOUT", "18")  # The logarithm of a number of cycles.

if _IS_PINNED:
    _load("pins.py").hold(after_import)

# Two steps, because it may be gemmkit, half loaded, that imports NumPy.
after_import("gemmkit", _install)
after_import("numpy", _import_gemmkit)

if os.environ.pop("_GEMMKIT_REPORT", None):  # Removed, so that workers do not report.
    _load("report.py").Report().follow(after_import)

sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
sys.path_importer_cache.pop(_FOLDER, None)

if __name__ == "sitecustomize":
    # Make way for the user's own. If there is none, `site` expects the ImportError.
    del sys.modules[__name__]
    __import__(__name__)
