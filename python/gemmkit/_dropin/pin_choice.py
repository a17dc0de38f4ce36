"""`run --strict` in the launcher: chooses the kernels that the program's libraries are held to.

They are those for AVX2, which Intel's and AMD's processors share.
"""

import os
from importlib import import_module

from gemmkit._dropin import openblas, pins

# An empty value removes the variable. These go on any CPU, since they overrule the others.
_REMOVED = dict.fromkeys(
    (
        "MKL_DOMAIN_NUM_THREADS",
        "NPY_DISABLE_CPU_FEATURES",
        "NPY_ENABLE_CPU_FEATURES",
        "OPENBLAS_BLOCK_FACTOR",
        "OPENBLAS_CORETYPE",
    ),
    "",
)
# OpenBLAS may derive its blocks from the size of L2, in KiB.
_OPENBLAS = {"OPENBLAS_CORETYPE": "Haswell", "OPENBLAS_L2_SIZE": "256"}
# NumPy's names for the instructions up to AVX2. Version 2.4 replaced the others by the last two.
_NUMPY_FEATURES = "SSSE3 SSE41 POPCNT SSE42 AVX F16C FMA3 AVX2 X86_V2 X86_V3"


def _unmask_glibc() -> None:
    """glibc's exp, log and sin give other bits if a tunable hides FMA from them."""
    tunables = os.environ.get("GLIBC_TUNABLES", "").split(":")
    kept = [tunable for tunable in tunables if not tunable.startswith("glibc.cpu.hwcaps=")]
    if kept != tunables:
        os.environ["GLIBC_TUNABLES"] = ":".join(kept)


def _choose_kernels() -> dict[str, str]:
    """Ask NumPy what this CPU and this build allow, and say what cannot be pinned."""
    core = import_module("numpy._core._multiarray_umath")
    # NumPy turns off every feature that is not named, and warns of a name that it lacks.
    known = {*core.__cpu_baseline__, *core.__cpu_dispatch__}
    features = [name for name in _NUMPY_FEATURES.split() if name in known]
    if not all(core.__cpu_features__.get(name) for name in ("AVX2", "FMA3", *features)):
        pins.say_unpinned("the kernels of NumPy, SciPy and the C library", "NumPy finds no AVX2")
        return {}

    variables = {"NPY_ENABLE_CPU_FEATURES": " ".join(features)}
    if openblas.can_choose_kernels():
        return variables | _OPENBLAS
    pins.say_unpinned("the kernels of LAPACK", "this NumPy lacks the OpenBLAS of pip's wheels")
    return variables


def request_pins() -> None:
    """Set the variables that make the start-up hook pin the program and its workers."""
    for name in _REMOVED:
        os.environ.pop(name, None)  # Before NumPy is imported, so that it sees the real CPU.
    _unmask_glibc()
    pins.hold_threads()
    variables = _REMOVED | _choose_kernels()
    os.environ[pins.VARIABLE] = ";".join(f"{name}={value}" for name, value in variables.items())
    os.environ[pins.FIRST_PROCESS_VARIABLE] = "1"
    # Already now, for a library that is loaded before the hook runs.
    os.environ.update({name: value for name, value in variables.items() if value})
