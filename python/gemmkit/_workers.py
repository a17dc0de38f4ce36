"""Hands what decides the bits down to processes that are not forked.

A forked child has its parent's settings. One made by `spawn`, `forkserver` or joblib gets only a
pickle of its Process object, and the environment, which for a running fork server is an old one.
So the settings travel in that pickle, in the part that multiprocessing keeps for all descendants.
"""

import pickle
import sys
from collections.abc import Callable
from typing import Any

from gemmkit import _native
from gemmkit._import_hook import after_import

# For each setting, the call that gave it its value. A worker repeats those calls.
_calls: dict[object, Callable[[], object]] = {}


def hand_down(setting: object, call: Callable[[], object] | None) -> None:
    """Have workers that start from now on make this call, which must be picklable; or none."""
    if call:
        _calls[setting] = call
    else:
        _calls.pop(setting, None)
    attach()


def attach() -> None:
    """Call it again with every change: a worker's Process object replaces that of its import."""
    if module := sys.modules.get("multiprocessing.process"):
        _attach_to(module)


def attach_when_loaded() -> None:
    after_import("multiprocessing.process", _attach_to)
    after_import("joblib._parallel_backends", _renew_stale_joblib_workers)


def _renew_stale_joblib_workers(backends: Any) -> None:
    """joblib reuses its workers until their variables change, so let one follow the settings."""
    import hashlib  # Here, since it would slow `import gemmkit`.

    backend = getattr(backends, "LokyBackend", None)  # Another thread may still be importing it.
    if backend is None or not hasattr(backend, "_prepare_worker_env"):
        return
    prepare = backend._prepare_worker_env

    def with_settings(*arguments: Any, **keywords: Any) -> Any:
        digest = hashlib.sha256(pickle.dumps(_InheritedSettings()))
        return {**prepare(*arguments, **keywords), "_GEMMKIT_SETTINGS": digest.hexdigest()}

    backend._prepare_worker_env = with_settings


def _attach_to(process_module: Any) -> None:
    if hasattr(process_module, "_current_process"):  # Another thread may still be importing it.
        process_module.current_process()._config["gemmkit"] = _InheritedSettings()


class _InheritedSettings:
    """It is pickled by the thread that starts a worker, and holds the settings of that moment."""

    def __reduce__(self) -> tuple[Any, ...]:
        calls, overrides = list(_calls.values()), _native.OVERRIDES.get(())
        if calls or any(value != _native.UNSET for value in overrides):
            return _inherit, (calls, overrides)
        return tuple, ()  # The worker need not import gemmkit.


def _inherit(calls: list[Callable[[], object]], overrides: tuple[int, ...]) -> _InheritedSettings:
    for call in calls:
        call()
    if overrides:
        _native.set_overrides(overrides)
    return _InheritedSettings()
