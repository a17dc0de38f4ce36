"""Makes NumPy's own matmul run on gemmkit."""

import os
import sys
import threading
from contextlib import AbstractContextManager

import numpy as np

from gemmkit import _native
from gemmkit._dtypes import LOOP_TYPES
from gemmkit._settings import untuned

# Reentrant, because a signal handler or a finaliser may call install() or fork.
_lock = threading.RLock()
if sys.platform != "win32":
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class _Installation(AbstractContextManager[None]):
    """Counts the calls of install() that are in force, since blocks can overlap in any order."""

    holders = 0

    def __exit__(self, *exception: object) -> None:
        with _lock:
            self.holders -= 1
            if self.holders == 0 and self is _current:
                uninstall()

    def __enter__(self) -> None:
        return None


_current: _Installation | None = None


def _matmul_ufunc() -> np.ufunc | None:
    """Return NumPy's ufunc, unless it has been replaced with something else."""
    ufunc: object = np.matmul
    if isinstance(ufunc, np.ufunc) and ufunc.signature == "(n?,k),(k,m?)->(n?,m?)":
        return ufunc
    return None


def _reaches_gemmkit(dtype: str) -> bool:
    """Tell whether `@` calls gemmkit's loop, and passes it what the loop expects."""
    a = np.arange(12).reshape(2, 2, 3) % 5
    b = np.arange(12).reshape(3, 4) % 7
    expected = (a[..., None] * b).sum(axis=-2).astype(dtype)
    before = _native.loop_totals()[0]
    with untuned():  # Keeps this trial out of the log of shapes.
        product = a.astype(dtype) @ b.astype(dtype)
    return _native.loop_totals()[0] > before and np.array_equal(product, expected)


def _replace_loops() -> None:
    ufunc, works = _matmul_ufunc(), False
    try:
        works = (
            ufunc is not None
            and _native.replace_loops(ufunc) == len(LOOP_TYPES)
            and all(map(_reaches_gemmkit, LOOP_TYPES))
        )
    finally:
        if not works:
            _native.restore_loops()
    if not works:
        raise RuntimeError(
            f"Cannot replace the loops of np.matmul in NumPy {np.__version__}. "
            "Call gemmkit.matmul instead."
        )


def install() -> AbstractContextManager[None]:
    """Make `a @ b` and `np.matmul` run on gemmkit, on every thread, until `uninstall()`.

    In `with gemmkit.install():` it lasts to the end of the block, or for as long as another
    `install()` is in force. On a NumPy where this cannot work, it raises RuntimeError and changes
    nothing.
    """
    global _current
    with _lock:
        if _current is None:
            _replace_loops()
            _current = _Installation()
        _current.holders += 1
        return _current


def uninstall() -> None:
    """Give NumPy its own loops back, at once and on every thread."""
    global _current
    with _lock:
        _native.restore_loops()
        _current = None
