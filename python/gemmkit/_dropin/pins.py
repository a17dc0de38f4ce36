"""`run --strict` in each process: holds other libraries to one thread and one kind of kernel.

They read their variables when they are loaded, which may be at any time. So the pinned values stay
in the environment of C for good, while `os.environ` shows, and takes, the user's own. Those still
decide gemmkit's threads, and the limits that joblib gives its workers.

The start-up hook runs this file, so it imports nothing that is not loaded by then.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Its presence turns pinning on. It holds the choice of kernels, as NAME=value;NAME=value.
VARIABLE = "_GEMMKIT_PINS"
FIRST_PROCESS_VARIABLE = "_GEMMKIT_IS_FIRST"

# With a leading zero, so that a child can tell it from a 1 that the user asked for.
ONE_THREAD = "01"
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# Before such a name, it gives the user's value. csrc/runtime/environment.cpp reads that instead.
_USER_PREFIX = "_GEMMKIT_USER_"

# The system's own, since those of `os` are guarded already if one launcher runs another.
_putenv = sys.modules[os.name].putenv
_unsetenv = sys.modules[os.name].unsetenv


def kernel_variables() -> dict[str, str]:
    """Return the launcher's choice. An empty value means that the variable is to be absent."""
    return dict(pin.partition("=")[::2] for pin in os.environ[VARIABLE].split(";"))


def say_unpinned(what: str, why: str) -> None:
    message = f"gemmkit: --strict cannot pin {what}: {why}. Results can differ between machines."
    print(message, file=sys.stderr)


def _set(name: str, value: "Any") -> None:
    if value is None:
        _unsetenv(name)
    else:
        _putenv(name, value)


def hold_threads() -> None:
    """Pin the thread counts, and leave the user's in `os.environ`."""
    for name in THREAD_VARIABLES:
        inherited = os.environ.pop(_USER_PREFIX + name, None)
        if os.environ.get(name) == ONE_THREAD:  # Pinned by the parent.
            del os.environ[name]
            if inherited is not None:
                os.environ[name] = inherited
        _set(_USER_PREFIX + name, os.environ.get(name))
        _putenv(name, ONE_THREAD)


def _guard(kernels: dict[str, str]) -> None:
    """Keep the program's changes to `os.environ`, which calls these two, away from the pins."""

    def is_diverted(key: "Any", value: "Any") -> bool:
        name = os.fsdecode(key)
        if name in THREAD_VARIABLES:
            _set(_USER_PREFIX + name, value)
        return name in THREAD_VARIABLES or name in kernels

    def putenv(name: "Any", value: "Any", /) -> None:
        if not is_diverted(name, value):
            _putenv(name, value)

    def unsetenv(name: "Any", /) -> None:
        if not is_diverted(name, None):
            _unsetenv(name)

    os.putenv = putenv
    os.unsetenv = unsetenv


def _cap_threadpoolctl(threadpoolctl: "Any") -> None:
    """A limit such as `threadpool_limits(os.cpu_count())` would raise a pinned count."""

    def cap(controller: "Any") -> None:
        set_num_threads = controller.set_num_threads
        controller.set_num_threads = lambda self, num_threads: set_num_threads(self, 1)

    for name in ("OpenBLAS", "OpenMP", "MKL", "BLIS", "FlexiBLAS"):
        if hasattr(threadpoolctl, f"{name}Controller"):
            cap(getattr(threadpoolctl, f"{name}Controller"))


def hold(after_import: "Callable[[str, Callable[[Any], object]], None]") -> None:
    """Pin this process, before its program starts."""
    hold_threads()
    kernels = kernel_variables()
    for name, value in kernels.items():
        _set(name, value or None)
    _guard(kernels)
    after_import("threadpoolctl", _cap_threadpoolctl)
