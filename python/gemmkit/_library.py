"""Where the C header and the shared library are inside the installed package."""

from pathlib import Path

from gemmkit import _native


def _find(*candidates: str) -> Path:
    # Beside the extension: an editable install keeps built files apart from the sources.
    folder = Path(_native.__file__).parent
    for candidate in candidates:
        if (folder / candidate).is_file():
            return folder / candidate
    raise FileNotFoundError(f"{folder} has no {candidates[0]}. Install gemmkit with pip to get it.")


def get_include() -> str:
    """Return the folder to give a C compiler, so that it finds ``<gemmkit/gemmkit.h>``."""
    return str(_find("include/gemmkit/gemmkit.h").parents[1])


def get_library() -> str:
    """Return the path of the shared library that has the C API and the BLAS ``gemm`` symbols.

    Importing gemmkit does not load it. It has its own threads and settings.
    """
    names = ("libgemmkit.so", "libgemmkit.dylib", "libgemmkit.dll", "gemmkit.dll")
    return str(_find(*(f"lib/{name}" for name in names)))
