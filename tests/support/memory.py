"""Memory straight from the system: very large, or with pages that fault."""

import ctypes
import mmap
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)

if sys.platform == "win32":
    _VIRTUAL_PROTECT = ctypes.windll.kernel32.VirtualProtect
    _VIRTUAL_PROTECT.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_ulong, ctypes.c_void_p)
    _PAGE_NOACCESS, _PRIVATE = 1, {}

    def _protect_page(address):
        before = ctypes.c_ulong()
        assert _VIRTUAL_PROTECT(address, mmap.PAGESIZE, _PAGE_NOACCESS, ctypes.byref(before))

else:
    _MPROTECT = ctypes.CDLL(None).mprotect
    _MPROTECT.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    _PRIVATE = {"flags": mmap.MAP_PRIVATE | (_NO_RESERVE if sys.platform == "linux" else 0)}

    def _protect_page(address):
        assert _MPROTECT(address, mmap.PAGESIZE, 0) == 0


def mapped_bytes(size):
    """Zeros that take no memory until they are touched. Windows does count them against a limit."""
    try:
        return mmap.mmap(-1, size, **_PRIVATE)
    except OSError:
        if size < 1 << 30:
            raise
        pytest.skip(f"needs {size >> 30} GiB of address space")


def between_guard_pages(size):
    """At least `size` bytes, with a page on either side that faults when touched."""
    page = mmap.PAGESIZE
    room = -(-size // page) * page
    memory = np.frombuffer(mapped_bytes(room + 2 * page), np.uint8)
    for offset in (0, page + room):
        _protect_page(memory.ctypes.data + offset)
    return memory[page : page + room]


def untouched_bytes(size, *, huge_pages):
    """Zeros. Huge pages make them quick to read, but every scattered write then takes 2 MiB."""
    if sys.platform != "linux":
        pytest.skip("needs Linux's lazy mappings")
    memory = mapped_bytes(size)
    if Path("/sys/kernel/mm/transparent_hugepage").exists():
        memory.madvise(mmap.MADV_HUGEPAGE if huge_pages else mmap.MADV_NOHUGEPAGE)
    return memory


def require_free_memory(size):
    if sys.platform != "linux":
        pytest.skip("reads the free memory from /proc")
    free = int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) << 10
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        limit = Path("/sys/fs/cgroup", name)
        if limit.exists() and (text := limit.read_text().strip()).isdigit():
            free = min(free, int(text))
    if free < 2 * size:
        pytest.skip(f"needs {2 * size >> 30} GiB of free memory")


def peak_beyond_result(call):
    """The most bytes that Python and NumPy held during the call, less those that they still do."""
    tracemalloc.start()
    try:
        _result = call()
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return peak - kept
