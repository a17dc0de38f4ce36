"""Where the C header and the shared library are inside the installed package."""

import os  # Not pathlib, which would add milliseconds to the import.

from gemmkit import _native


def find_built(*candidates: str) -> str:
    # Beside the extension: an editable install keeps built files apart from the sources.
    folder = os.path.dirname(_native.__file__)
    for candidate in candidates:
        if os.path.isfile(path := os.path.normpath(os.path.join(folder, candidate))):
            return path
    raise FileNotFoundError(f"{folder} has no {candidates[0]}. Install gemmkit with pip to get it.")


def get_include() -> str:
    """Return the folder to give a C compiler, so that it finds ``<gemmkit/gemmkit.h>``."""
    return os.path.dirname(os.path.dirname(find_built("include/gemmkit/gemmkit.h")))


def get_library() -> str:
    """Return the path of the shared library that has the C API and the BLAS ``gemm`` symbols.

    Importing gemmkit does not load it. It has its own threads and settings.
    """
    names = ("libgemmkit.so", "libgemmkit.dylib", "libgemmkit.dll", "gemmkit.dll")
    return find_built(*(f"lib/{name}" for name in names))
