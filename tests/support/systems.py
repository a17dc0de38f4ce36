"""What differs between the systems that run the tests."""

import os

import pytest

import gemmkit

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")
needs_no_matrix_unit = pytest.mark.skipif(
    gemmkit.info()["isa"].startswith("sme"),
    reason="the matrix unit takes these products; GEMMKIT_REQUIRE_ISA=neoni8mm runs the test",
)
# 64 KiB, unless the system allows no stack that small.
SMALL_STACK = max(64 << 10, os.sysconf("SC_THREAD_STACK_MIN") if hasattr(os, "sysconf") else 0)


def not_under(emulator, reason):
    """Skip under "qemu" or "wine", which tools/test_platforms.sh names in EMULATOR."""
    return pytest.mark.skipif(os.environ.get("EMULATOR") == emulator, reason=f"{emulator} {reason}")
