"""Shows gemmkit's pool to threadpoolctl, through which scikit-learn and joblib limit threads.

threadpoolctl has no plug-in mechanism, and importing it would double gemmkit's import time. So
gemmkit registers at once if it is loaded already, and otherwise as soon as somebody imports it.
"""

import os
from typing import Any

from gemmkit import _native
from gemmkit._import_hook import after_import
from gemmkit._settings import get_num_threads, set_num_threads


class _DefaultCount(int):
    """A count that nobody set. threadpoolctl hands it back when a limit ends, and setting it
    then would free `install()` from the limit of OPENBLAS_NUM_THREADS for good."""


def _register(threadpoolctl: Any) -> None:
    class GemmkitController(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = "blas"
        internal_api = "gemmkit"
        filename_prefixes = (os.path.basename(_native.__file__).lower(),)
        check_symbols = ("gemmkit_python_extension",)  # Other packages have a `_native` too.

        def get_num_threads(self) -> int:
            is_limited = _native.blas_threads() != _native.UNSET
            return _DefaultCount(get_num_threads()) if is_limited else get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            is_default = num_threads <= 0 or isinstance(num_threads, _DefaultCount)
            set_num_threads(None if is_default else min(num_threads, _native.MAX_THREADS))

        def get_version(self) -> str:
            return _native.VERSION

    threadpoolctl.register(GemmkitController)


def register_when_loaded() -> None:
    after_import("threadpoolctl", _register)
