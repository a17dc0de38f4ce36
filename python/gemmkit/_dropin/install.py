"""Makes NumPy's own products run on gemmkit."""

import os
import sys
import threading
from contextlib import AbstractContextManager

import numpy as np

from gemmkit import _native
from gemmkit._dropin import matrix_unit
from gemmkit._dropin.hooks import attach
from gemmkit._workers import hand_down

# Reentrant, because a signal handler or a finaliser may call install() or fork.
_lock = threading.RLock()
if sys.platform != "win32":
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class _Installation(AbstractContextManager[None]):
    """Counts the calls of install() that are in force, since blocks can overlap in any order."""

    def __init__(self, entries: list[str]) -> None:
        self.entries, self.holders = entries, 0

    def __repr__(self) -> str:
        return f"<gemmkit runs NumPy's {', '.join(self.entries)}>"

    def __exit__(self, *exception: object) -> None:
        with _lock:
            self.holders -= 1
            if self.holders == 0 and self is _current:
                uninstall()

    def __enter__(self) -> None:
        return None


_current: _Installation | None = None


def installed() -> list[str]:
    """Return the entry points of NumPy that run on gemmkit now."""
    current = _current
    return list(current.entries) if current else []


def install() -> AbstractContextManager[None]:
    """Make NumPy's products run on gemmkit, on every thread, until `uninstall()`.

    They are `@`, `matmul`, `matvec`, `vecmat`, `vecdot`, `dot`, `inner`, `vdot` and `einsum`, the
    functions of `np.linalg` that `gemmkit.linalg` has, and what is written with them.
    `info()["installed"]` lists those that this NumPy allows. If `matmul` is not among them, it
    raises RuntimeError and changes nothing.

    In `with gemmkit.install():` it lasts to the end of the block, or for as long as another
    `install()` is in force.
    """
    global _current
    with _lock:
        if _current is None:
            _current = _Installation(_attach_all())
            _raise_trim_threshold()
            hand_down("install", install)
        _current.holders += 1
        return _current


def _raise_trim_threshold() -> None:
    """Free one large block, as each threaded product of OpenBLAS does with 512 KiB of its own.

    glibc returns free memory to the system once there is twice as much as the largest block freed
    so far. Without this, a loop over arrays of a few hundred KiB would fault in their pages again
    and again, which it does not on OpenBLAS. The block's pages are never touched.
    """
    np.empty(1 << 20, np.uint8)


def _attach_all() -> list[str]:
    _native.set_numpy_has_matrix_unit(matrix_unit.find_user() == "numpy")
    first, *others = _native.ENTRIES
    if not attach(first):
        raise RuntimeError(
            f"Cannot replace the loops of np.matmul in NumPy {np.__version__}. "
            "Call gemmkit.matmul instead."
        )
    try:
        return [first, *filter(attach, others)]
    except BaseException:
        uninstall()
        raise


def uninstall() -> None:
    """Give NumPy its own products back, at once and on every thread."""
    global _current
    with _lock:
        for name in _native.ENTRIES:
            _native.unhook(name)
        _current = None
        hand_down("install", None)


def load_ipython_extension(shell: object) -> None:
    """Call `install()`, for `%load_ext gemmkit`."""
    install()


def unload_ipython_extension(shell: object) -> None:
    """Call `uninstall()`, for `%unload_ext gemmkit`."""
    uninstall()
