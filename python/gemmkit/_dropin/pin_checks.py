"""`run --strict` in each process: checks that the pins took hold, and says where they did not."""

import os
from importlib import import_module
from types import ModuleType

from gemmkit._dropin import openblas, pins
from gemmkit._import_hook import after_import

# They choose or compile their kernels for the CPU, by means of their own.
_UNPINNED_LIBRARIES = ("jax", "numba", "tensorflow", "torch")

has_gaps = False  # Whether something in this process is known not to be pinned.


def _note_gap(what: str, why: str) -> None:
    global has_gaps
    has_gaps = True
    pins.say_unpinned(what, why)


def _check_instructions(wanted: list[str]) -> None:
    core = import_module("numpy._core._multiarray_umath")
    if any(core.__cpu_features__[name] != (name in wanted) for name in core.__cpu_dispatch__):
        _note_gap("NumPy's instructions", "it was loaded too early, or is another version")


def _check_lapack(extension: ModuleType) -> None:
    if not openblas.is_lapack_pinned(extension.__name__):
        package = extension.__name__.partition(".")[0]
        _note_gap(f"the LAPACK of {package}", "it was loaded too early, or is not from pip's wheel")


def _note_library(library: ModuleType) -> None:
    _note_gap(f"the kernels of {library.__name__}", "it chooses them by the CPU")


def check_pins() -> None:
    """Call it once NumPy is loaded. What the launcher could not pin, it has named already."""
    global has_gaps
    if pins.VARIABLE not in os.environ:
        _note_gap("this process", "the program has cleared its environment")
        return
    variables = pins.kernel_variables()
    if features := variables["NPY_ENABLE_CPU_FEATURES"]:
        _check_instructions(features.split())
    if variables["OPENBLAS_CORETYPE"]:
        after_import(openblas.OF_NUMPY, _check_lapack)
        after_import(openblas.OF_SCIPY, _check_lapack)
    else:
        has_gaps = True
    if os.environ.pop(pins.FIRST_PROCESS_VARIABLE, None):  # So that workers do not repeat it.
        for name in _UNPINNED_LIBRARIES:
            after_import(name, _note_library)
