"""The state of the library."""

from typing import Any

from gemmkit import _native
from gemmkit._dropin.install import installed
from gemmkit._settings import KNOBS, get_num_threads, get_strict


def info() -> dict[str, Any]:
    """Return the version, the ISA in use and those available, caches, cores and settings."""
    return {
        "version": _native.VERSION,
        **_native.describe_machine(),
        "threads": get_num_threads(),
        "strict": get_strict(),
        "installed": installed(),
        **_native.describe_tuning(),
        "knobs": {name: _native.get_setting(knob.setting) for name, knob in KNOBS.items()},
    }
