"""Windows cannot replace a process, so there the launcher runs a child that dies with it."""

import ctypes
import os
import signal
import subprocess
import sys
from ctypes import wintypes
from typing import NoReturn

assert sys.platform == "win32"  # Type checkers skip the rest on other systems.

_EXTENDED_LIMIT_INFORMATION = 9
_BREAKAWAY_OK = 0x800
_SILENT_BREAKAWAY_OK = 0x1000
_KILL_ON_JOB_CLOSE = 0x2000

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateJobObjectW.restype = wintypes.HANDLE


class _JobLimits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only the flags are used."""

    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set_limits", ctypes.c_size_t * 2),
        ("process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("scheduling_classes", wintypes.DWORD * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory_limits", ctypes.c_size_t * 4),
    )


def _set_flags(job: wintypes.HANDLE, flags: int) -> None:
    limits = _JobLimits(flags=flags)
    size = ctypes.sizeof(limits)
    _kernel32.SetInformationJobObject(job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), size)


def run_and_exit(command: list[str]) -> NoReturn:
    """Exit with the command's status. It still runs in a sandbox that forbids jobs."""
    signal.signal(signal.SIGINT, lambda *_: None)  # The child gets Ctrl-C too, and decides.
    signal.signal(signal.SIGBREAK, lambda *_: None)
    # Only this process has the job's handle, so the job closes however this process ends.
    job = wintypes.HANDLE(_kernel32.CreateJobObjectW(None, None))
    _set_flags(job, _KILL_ON_JOB_CLOSE)
    # The child is born into its parent's job, so no kill can come too early.
    _kernel32.AssignProcessToJobObject(job, wintypes.HANDLE(_kernel32.GetCurrentProcess()))
    child = subprocess.Popen(command, close_fds=False)
    # What the program starts may outlive it, as under plain Python.
    _set_flags(job, _KILL_ON_JOB_CLOSE | _BREAKAWAY_OK | _SILENT_BREAKAWAY_OK)
    status = child.wait()
    os._exit(status - (status >> 31 << 32))  # As a signed 32-bit number.
