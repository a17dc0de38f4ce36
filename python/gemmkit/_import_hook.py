"""Calls a function once another module has been imported, without importing that module.

The launcher runs this file while Python starts, so it imports nothing that is not loaded by then.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class _Loader:
    """Wraps the module's real loader."""

    def __init__(self, loader: "Any", callback: "Callable[[Any], object]") -> None:
        self._loader, self._callback = loader, callback

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._callback(module)


class _Finder:
    def __init__(self, name: str, callback: "Callable[[Any], object]") -> None:
        self._name, self._callback = name, callback

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name != self._name:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec.loader, self._callback)  # type: ignore[assignment]
                return spec
        return None


def after_import(name: str, callback: "Callable[[Any], object]") -> None:
    """Call `callback(module)` now if the module is loaded, and otherwise as soon as it is."""
    if name in sys.modules:
        callback(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Finder(name, callback))
