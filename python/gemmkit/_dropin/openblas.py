"""Asks the OpenBLAS behind NumPy how it runs, since its variables say only what was wished for."""

import ctypes
import os
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np


@cache
def _function(name: str, result_type: Any) -> Any:
    """Return a function of NumPy's OpenBLAS, or None if NumPy has another LAPACK."""
    # A search of the extension goes on into its libraries, but on Windows they must be named.
    bundled = Path(np.__file__).parent.with_name("numpy.libs").glob("*openblas*.dll")
    path = next(bundled, np.linalg._umath_linalg.__file__)
    library = ctypes.PyDLL(str(path))
    for prefix, suffix in product(("scipy_", ""), ("64_", "")):  # Wheels rename every symbol.
        if function := getattr(library, f"{prefix}openblas_{name}{suffix}", None):
            function.restype = result_type
            return function
    return None


@cache
def can_choose_kernels() -> bool:
    """Tell whether NumPy's LAPACK is an OpenBLAS that obeys OPENBLAS_CORETYPE."""
    configuration = _function("get_config", ctypes.c_char_p)
    return configuration is not None and b"DYNAMIC_ARCH" in configuration()


def is_lapack_pinned() -> bool:
    """Tell whether `run --strict` holds NumPy's LAPACK to one kernel and one thread right now."""
    return (
        "_GEMMKIT_PINS" in os.environ
        and can_choose_kernels()
        and _function("get_corename", ctypes.c_char_p)() == b"Haswell"
        and _function("get_num_threads", ctypes.c_int)() == 1
    )
