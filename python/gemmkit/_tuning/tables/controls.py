"""Functions that turn on the log, a table and online tuning, as their variables do."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from gemmkit import _native
from gemmkit._text import PathLike
from gemmkit._values import check_flag
from gemmkit._workers import hand_down


def native_path(path: PathLike, mode: str) -> bytes:
    """Raise the OSError that Python would, which native code cannot."""
    if not os.path.exists(os.fspath(path)) or os.path.isfile(path) or os.path.isdir(path):
        open(path, mode).close()  # Opening a pipe twice would use it up.
    return os.fsencode(path)


@contextmanager
def capture(path: PathLike) -> Iterator[None]:
    """Add the products of every thread to a log meanwhile, as GEMMKIT_LOG_SHAPES does."""
    before = _native.use_log(native_path(path, "ab"))
    try:
        yield
    finally:
        _native.use_log(b"")
        _native.use_log(before)


def load_table(path: PathLike | None) -> None:
    """Use this tuning table from now on, on every thread; or with None, no table.

    Raise ValueError, and change nothing, if it is damaged. An entry whose plan does not exist gives
    a RuntimeWarning, and the planner chooses instead. A Plan that was made earlier stays as it is.
    """
    name = contents = b""
    if path is not None:
        name = os.fsencode(path)
        with open(path, "rb") as file:
            contents = file.read(_native.MAX_TABLE_BYTES + 1)
    for warning in _use_table(name, contents):
        warnings.warn(warning, RuntimeWarning, stacklevel=2)


def _use_table(name: bytes, contents: bytes) -> list[str]:
    """Workers get the contents, since the file may have changed or gone by the time they start."""
    whole_name = name and os.path.abspath(name)
    messages = _native.use_table(name, contents)
    hand_down("table", partial(_use_table, whole_name, contents))
    return messages


def set_online_tuning(flag: bool) -> None:
    """Turn online tuning on or off for every thread, as GEMMKIT_ONLINE_TUNING does."""
    _native.use_online_tuning(check_flag("flag", flag))
