"""Asks the OpenBLAS of NumPy or SciPy how it runs, since variables say only what was wished for."""

import ctypes
import os
import sys
from functools import cache
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

from gemmkit._dropin import pins

# Each OpenBLAS is named by an extension module that calls it.
OF_NUMPY = "numpy.linalg._umath_linalg"
OF_SCIPY = "scipy.linalg._flapack"


@cache
def _function(extension: str, name: str, result_type: Any) -> Any:
    """Return a function of the extension's OpenBLAS, or None if it has another LAPACK."""
    path = Path(str((sys.modules.get(extension) or import_module(extension)).__file__))
    # A search of the extension goes on into its libraries, but on Windows they must be named.
    bundled = path.parents[1].with_suffix(".libs").glob("*openblas*.dll")
    library = ctypes.PyDLL(str(next(bundled, path)))
    for prefix, suffix in product(("scipy_", ""), ("64_", "")):  # Wheels rename every symbol.
        if function := getattr(library, f"{prefix}openblas_{name}{suffix}", None):
            function.restype = result_type
            return function
    return None


@cache
def can_choose_kernels(extension: str = OF_NUMPY) -> bool:
    """Tell whether the LAPACK is an OpenBLAS that obeys OPENBLAS_CORETYPE."""
    configuration = _function(extension, "get_config", ctypes.c_char_p)
    return configuration is not None and b"DYNAMIC_ARCH" in configuration()


def is_lapack_pinned(extension: str = OF_NUMPY) -> bool:
    """Tell whether `run --strict` holds the LAPACK to one kind of kernel and one thread now."""
    return (
        pins.VARIABLE in os.environ
        and can_choose_kernels(extension)
        and _function(extension, "get_corename", ctypes.c_char_p)() == b"Haswell"
        and _function(extension, "get_num_threads", ctypes.c_int)() == 1
    )
