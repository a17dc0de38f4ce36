"""Makes NumPy's own matmul run on gemmkit."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy as np

from gemmkit import _native
from gemmkit._dtypes import LOOP_TYPES
from gemmkit._settings import untuned

_installed = False


class _Undo(AbstractContextManager[None]):
    def __init__(self, undo: Callable[[], None] | None) -> None:
        self._undo = undo

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        if self._undo:
            self._undo()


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
    with untuned():  # It is none of the program's shapes.
        product = a.astype(dtype) @ b.astype(dtype)
    return _native.loop_totals()[0] > before and np.array_equal(product, expected)


def install() -> AbstractContextManager[None]:
    """Make `a @ b` and `np.matmul` run on gemmkit, on every thread, until `uninstall()`.

    In `with gemmkit.install():` it lasts to the end of the block, unless it was in force before.
    On a NumPy where this cannot work, it raises RuntimeError and changes nothing.
    """
    global _installed
    if _installed:
        return _Undo(None)
    ufunc = _matmul_ufunc()
    try:
        _installed = (
            ufunc is not None
            and _native.replace_loops(ufunc) == len(LOOP_TYPES)
            and all(map(_reaches_gemmkit, LOOP_TYPES))
        )
    finally:
        if not _installed:
            uninstall()
    if not _installed:
        raise RuntimeError(
            f"Cannot replace the loops of np.matmul in NumPy {np.__version__}. "
            "Call gemmkit.matmul instead."
        )
    return _Undo(uninstall)


def uninstall() -> None:
    """Give NumPy its own loops back. Does nothing unless `install()` is in force."""
    global _installed
    _native.restore_loops()
    _installed = False
