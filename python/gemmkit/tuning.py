"""The planner's knobs.

Each has a getter such as `kc()`, a setter such as `set_kc(value)` and an environment variable
such as `GEMMKIT_KC`. `override` comes before a setter, and a setter before the environment.
"""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from gemmkit import _native
from gemmkit._settings import KNOBS, Knob, overridden, set_setting, variable_of

__all__ = ["knob_env_names", "load", "override"]


def knob_env_names() -> list[str]:
    """Return the name of every knob's environment variable."""
    return [variable_of(name) for name in KNOBS]


def override(**knobs: int) -> AbstractContextManager[None]:
    """Give knobs other values within a `with` block, for this thread or asyncio task."""
    for name in knobs:
        if name not in KNOBS:
            from gemmkit._text import suggestion

            raise TypeError(f"There is no knob named {name!r}.{suggestion(KNOBS, name.lower())}")
    return overridden({KNOBS[name].setting: KNOBS[name].check(knobs[name]) for name in knobs})


def load(path: str | os.PathLike[str]) -> dict[str, int]:
    """Apply a profile from gemmkit-tune, as setters would, and return its values by name.

    A line that cannot be read is a ValueError, and then nothing is applied. An unknown name, or a
    profile from another CPU, is a RuntimeWarning.
    """
    from gemmkit._profile import load_as_setters

    return load_as_setters(os.fspath(path))


def _publish(name: str, function: Callable[..., Any], documentation: str) -> None:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = documentation
    globals()[name] = function
    __all__.append(name)


def _publish_knob(knob: Knob) -> None:
    def getter() -> int:
        return _native.get_setting(knob.setting)

    def setter(value: int | None) -> None:
        set_setting(knob.setting, _native.UNSET if value is None else knob.check(value))

    _publish(knob.name, getter, knob.meaning)
    _publish(
        f"set_{knob.name}",
        setter,
        f"Set `{knob.name}` for all threads. None goes back to the environment or default.",
    )


for _knob in KNOBS.values():
    _publish_knob(_knob)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[..., Any]: ...
