"""Threads, strict mode and the other settings."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import NamedTuple, TypeVar

from gemmkit import _native, _workers
from gemmkit._values import check_flag, check_integer

_Value = TypeVar("_Value")


def variable_of(name: str) -> str:
    return f"GEMMKIT_{name.upper()}"


class Knob(NamedTuple):
    """A row of the table in csrc/core/knobs.h."""

    setting: int
    name: str
    default: int
    lowest: int
    highest: int
    changes_bits: bool = False
    meaning: str = ""

    def check(self, value: object) -> int:
        return check_integer(self.name, value, self.lowest, self.highest)


KNOBS = {row[0]: Knob(setting, *row) for setting, row in enumerate(_native.KNOBS)}
_NO_OVERRIDES = (_native.UNSET,) * (_native.STRICT_SETTING + 1)  # Strict is the last setting.


def set_setting(setting: int, value: int) -> None:
    """Set it for all threads, and for the worker processes that start from now on."""
    _native.set_setting(setting, value)
    if setting != _native.THREADS_SETTING:  # It changes no bit, and joblib gives workers their own.
        _workers.hand_down(setting, partial(set_setting, setting, value))


def _exchange_overrides(values: dict[int, int]) -> dict[int, int]:
    before = _native.OVERRIDES.get(_NO_OVERRIDES)
    after = list(before)
    for setting, value in values.items():
        after[setting] = value
    _native.set_overrides(tuple(after))
    _workers.attach()
    return {setting: before[setting] for setting in values}


@contextmanager
def exchanged(exchange: Callable[[_Value], _Value], value: _Value) -> Iterator[None]:
    """Put a value in place for a block. `exchange` returns the one that it replaces."""
    before = exchange(value)
    try:
        yield
    finally:
        exchange(before)


def overridden(values: dict[int, int]) -> AbstractContextManager[None]:
    """Give settings, by their native numbers, other values in this thread or asyncio task."""
    # Not ContextVar.reset, which raises if another task closes the generator that holds the block.
    return exchanged(_exchange_overrides, values)


def untuned() -> AbstractContextManager[None]:
    """Within the block, this thread's products take the default plans and are not logged."""
    return exchanged(_native.exchange_bypass, True)


def set_num_threads(n: int | None) -> None:
    """Set the most threads that a product uses. None goes back to the environment or default."""
    value = _native.UNSET if n is None else check_integer("n", n, 1, _native.MAX_THREADS)
    set_setting(_native.THREADS_SETTING, value)


def get_num_threads() -> int:
    """Return the most threads that a product uses, the calling one included."""
    return _native.get_setting(_native.THREADS_SETTING)


def set_strict(flag: bool | None) -> None:
    """Turn strict mode on or off for all threads, and for worker processes that start later.

    None goes back to the environment or default.
    """
    value = _native.UNSET if flag is None else int(check_flag("flag", flag))
    set_setting(_native.STRICT_SETTING, value)


def get_strict() -> bool:
    """Tell whether products in this thread or task are in strict mode."""
    return bool(_native.get_setting(_native.STRICT_SETTING))


def strict(flag: bool = True) -> AbstractContextManager[None]:
    """Turn strict mode on, or off, within a `with` block, for this thread or asyncio task.

    In strict mode an element of a product depends only on its row of a and its column of b: not
    on the CPU, the threads, the layout, the knobs or the rest of the batch.
    """
    return overridden({_native.STRICT_SETTING: int(check_flag("flag", flag))})
