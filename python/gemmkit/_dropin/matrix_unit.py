"""Decides who can use the CPU's matrix unit: gemmkit, or only NumPy's BLAS.

The answer comes from names and never from a timing, so a program's bits are the same on every run.
"""

import ctypes
from importlib import import_module
from typing import Literal, TypeAlias

import numpy as np

from gemmkit import _native

UnitUser: TypeAlias = Literal["gemmkit", "numpy"] | None


def choose_user(cpu: str, isa: str, has_accelerate: bool) -> UnitUser:
    """Return who runs large floating-point products on a matrix unit, or None if nobody does."""
    if isa == "sme":
        return "gemmkit"
    # Every Arm CPU of Apple's has a unit. Before the M4 its instructions are not public.
    return "numpy" if cpu.startswith("Apple") and has_accelerate else None


def numpy_has_accelerate() -> bool:
    name = np.show_config("dicts")["Build Dependencies"]["blas"].get("name")
    if name in ("blas", "cblas"):
        # conda-forge's NumPy gets its BLAS when it is loaded. Only Accelerate has this routine.
        extension = import_module("numpy._core._multiarray_umath")
        return hasattr(ctypes.CDLL(extension.__file__), "appleblas_dgeadd")
    return bool(name == "accelerate")


def find_user() -> UnitUser:
    isa = _native.describe_machine()["isa"]
    return choose_user(_native.cpu_name(), isa, numpy_has_accelerate())
