"""Puts one entry point of NumPy on gemmkit, and proves that the hook works."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gemmkit import _native
from gemmkit._arrays import Array
from gemmkit._dropin import linalg_hooks
from gemmkit._dtypes import LOOP_TYPES
from gemmkit._settings import strict, untuned


class EntryPoint(NamedTuple):
    target: str  # The attribute of numpy that is changed.
    trial: Callable[[Array, Array], Any]  # Computes a @ b for matrices, through that entry point.
    types: str = "fD"


def _by_elements(a: Array, b: Array) -> Any:
    with strict():  # Otherwise NumPy keeps sums as short as these.
        return [[np.vdot(row.conj(), column) for column in b.T] for row in a]


def _ufunc(name: str) -> Any:
    return getattr(np, name)  # NumPy 2.0 and 2.1 lack some.


HOOKS = {
    "matmul": EntryPoint("matmul", lambda a, b: np.matmul(np.stack([a, a]), b)[1], LOOP_TYPES),
    "matvec": EntryPoint("matvec", lambda a, b: _ufunc("matvec")(a, b.T).T),
    "vecmat": EntryPoint("vecmat", lambda a, b: _ufunc("vecmat")(a.conj(), b)),
    "vecdot": EntryPoint("vecdot", lambda a, b: np.vecdot(a.conj()[:, None], b.T)),
    "@": EntryPoint("ndarray", lambda a, b: a @ b),
    "dot": EntryPoint("dot._implementation", lambda a, b: np.dot(a, b)),
    "ndarray.dot": EntryPoint("ndarray.dot", lambda a, b: a.dot(b)),
    "inner": EntryPoint("inner._implementation", lambda a, b: np.inner(a, b.T)),
    "vdot": EntryPoint("vdot._implementation", _by_elements),
    "einsum": EntryPoint("_core.multiarray.c_einsum", lambda a, b: np.einsum("ij,jk", a, b)),
    "einsum(optimize)": EntryPoint(
        "einsum._implementation", lambda a, b: np.einsum("ij,jk", a, b, optimize=True)
    ),
}


_proven: set[str] = set()  # The trials take milliseconds, and a block may be entered often.


def _passes_trial(name: str, code: str) -> bool:
    """Tell whether a call reaches gemmkit, and passes it what the hook expects."""
    # Large and sparse enough that no hook leaves it to NumPy as the quicker.
    a = np.arange(17 * 32).reshape(17, 32) % 3 * (1 + 1j if code in "FD" else 1)
    b = np.arange(32 * 17).reshape(32, 17) % 23 // 22
    expected = (a[..., None] * b).sum(axis=1).astype(code)
    before = _native.tally(name, False)[0]
    with untuned():  # Keeps the trial out of the log of shapes.
        product = HOOKS[name].trial(a.astype(code), b.astype(code))
    return _native.tally(name, False)[0] > before and np.array_equal(product, expected)


def _passes_trials(name: str) -> bool:
    if name not in HOOKS:
        return linalg_hooks.passes_trial(name)
    return all(_passes_trial(name, code) for code in HOOKS[name].types)


def _target_of(name: str) -> object:
    if name not in HOOKS:
        return linalg_hooks.target_of(name)
    target: object = np
    for part in HOOKS[name].target.split("."):
        target = getattr(target, part, None)
    return target


@cache
def _dot_warns() -> bool:
    """Tell whether NumPy's dot reports floating-point errors, which older ones do not."""
    errors = []
    large = np.full((2, 2), 1e300)
    with np.errstate(over="call", call=lambda *error: errors.append(error)):
        large.dot(large)
    return bool(errors)


def attach(name: str) -> bool:
    """Hook an entry point. If that fails it stays NumPy's."""
    works = False
    try:
        if name == "dot":  # The first hook of its family.
            _native.set_dot_warns(_dot_warns())
        works = _native.hook(name, _target_of(name)) and (name in _proven or _passes_trials(name))
    finally:
        if works:
            _proven.add(name)
        else:
            _native.unhook(name)
    return works
