"""Finds what a hook for np.linalg replaces, and proves that the hook works."""

from importlib import import_module
from typing import Any

import numpy as np

from gemmkit import _native, linalg
from gemmkit._settings import strict

# Between them, the options reach every ufunc behind a function.
_OPTIONS: dict[str, list[dict[str, Any]]] = {
    "cholesky": [{"upper": True}],
    "qr": [{"mode": "complete"}],
    "eigh": [{"UPLO": "U"}],
    "eigvalsh": [{"UPLO": "U"}],
    "svd": [{"full_matrices": False}],
}


def target_of(entry: str) -> tuple[object, dict[str, Any]]:
    """Return the Python code of an entry such as "linalg.inv", and NumPy's ufuncs for LAPACK."""
    function = getattr(np.linalg, entry.removeprefix("linalg."))
    ufuncs = import_module("numpy.linalg._umath_linalg")
    return getattr(function, "_implementation", None), vars(ufuncs)


def passes_trial(entry: str) -> bool:
    """Tell whether calls reach gemmkit, and give the bits that gemmkit.linalg does."""
    name = entry.removeprefix("linalg.")
    square = np.arange(18).reshape(2, 3, 3) * (0.1 + 0.2j) + 20 * np.eye(3)
    a = square[..., :2] if name in ("qr", "svd", "svdvals") else square
    operands = [(a, square[..., :2]), (a, square[0, 0])] if name == "solve" else [(a,)]
    with strict(), np.errstate(all="ignore"):
        return all(
            _agrees(entry, name, arrays, options)
            for arrays in operands
            for options in [{}, *_OPTIONS.get(name, [])]
        )


def _agrees(entry: str, name: str, arrays: tuple[Any, ...], options: dict[str, Any]) -> bool:
    before = _native.tally(entry, False)[0]
    # Lists go through NumPy's Python code and its ufuncs, which arrays might skip.
    found = getattr(np.linalg, name)(*(array.tolist() for array in arrays), **options)
    expected = getattr(linalg, name)(*arrays, **options)
    has_reached = _native.tally(entry, False)[0] > before
    return has_reached and all(map(np.array_equal, found, expected))
