"""Functions that turn on the log, a table and online tuning, as their variables do."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from gemmkit import _native
from gemmkit._text import PathLike
from gemmkit._values import check_flag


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

    Raise ValueError, and change nothing, if it is damaged or has an impossible plan. A Plan that
    was made earlier stays as it is.
    """
    if warning := _native.use_table(b"" if path is None else native_path(path, "rb")):
        warnings.warn(warning, RuntimeWarning, stacklevel=2)


def set_online_tuning(flag: bool) -> None:
    """Turn online tuning on or off for every thread, as GEMMKIT_ONLINE_TUNING does."""
    _native.use_online_tuning(check_flag("flag", flag))
