"""Shows gemmkit's pool to threadpoolctl, through which scikit-learn and joblib limit threads.

threadpoolctl has no plug-in mechanism, and importing it would double gemmkit's import time. So
gemmkit registers at once if it is loaded already, and otherwise as soon as somebody imports it.
"""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from typing import Any

from gemmkit import _native
from gemmkit._settings import get_num_threads, set_num_threads


def _register(threadpoolctl: Any) -> None:
    if not hasattr(threadpoolctl, "register"):  # Before version 3.2.
        return

    class GemmkitController(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = "blas"
        internal_api = "gemmkit"
        filename_prefixes = (os.path.basename(_native.__file__).lower(),)
        check_symbols = ("gemmkit_python_extension",)  # Other packages have a `_native` too.

        def get_num_threads(self) -> int:
            return get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            set_num_threads(min(num_threads, _native.MOST_THREADS) if num_threads > 0 else None)

        def get_version(self) -> str:
            return _native.VERSION

    threadpoolctl.register(GemmkitController)


class _RegisteringLoader:
    """Another loader, but for registering once the module has run."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _register(module)


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        if name != "threadpoolctl":
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _RegisteringLoader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


def register_when_loaded() -> None:
    if "threadpoolctl" in sys.modules:
        _register(sys.modules["threadpoolctl"])
    else:
        sys.meta_path.insert(0, _Finder())
