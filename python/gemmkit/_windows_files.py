"""What replacing a file needs on Windows, and `os` lacks: access lists and exclusive opens."""

import ctypes
import os
import sys
import time
from contextlib import suppress
from ctypes import wintypes
from pathlib import Path
from typing import Any

assert sys.platform == "win32"  # Type checkers skip the rest on other systems.

import msvcrt  # noqa: E402

_FILE_WRITE_DATA = 0x2
_WRITE_DAC = 0x40000
_GENERIC_WRITE = 0x40000000
_GENERIC_READ = 0x80000000
_SHARE_NOTHING = 0
_SHARE_ALL = 7
_CREATE_NEW = 1
_OPEN_EXISTING = 3
_OPEN_ALWAYS = 4
_FILE_FLAG_DELETE_ON_CLOSE = 0x4000000
_DACL = 4
_OWNER_GROUP_AND_DACL = 7
_SE_DACL_AUTO_INHERIT_REQ = 0x100
_SE_DACL_PROTECTED = 0x1000
_ERROR_INVALID_FUNCTION = 1
_ERROR_ACCESS_DENIED = 5
_ERROR_NOT_SUPPORTED = 50
_ERROR_INSUFFICIENT_BUFFER = 122
_ERROR_INVALID_OWNER = 1307
_RENAME_PATIENCE_SECONDS = 2

_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateFileW.restype = wintypes.HANDLE
_advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)


class _SecurityAttributes(ctypes.Structure):
    _fields_ = (
        ("size", wintypes.DWORD),
        ("security", wintypes.LPVOID),
        ("is_inherited", wintypes.BOOL),
    )


class OwnerError(OSError):
    """This user cannot give a file that owner."""


def _check(succeeded: object) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())


def _open(
    path: Path, access: int, sharing: int, disposition: int, *, flags: int = 0, security: Any = None
) -> int:
    address = ctypes.addressof(security) if security else None
    attributes = _SecurityAttributes(ctypes.sizeof(_SecurityAttributes), address, False)
    handle = _kernel32.CreateFileW(
        str(path),
        wintypes.DWORD(access),
        sharing,
        ctypes.byref(attributes),
        disposition,
        flags,
        None,
    )
    _check(handle != wintypes.HANDLE(-1).value)
    return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)


def hold(path: Path) -> int:
    """Open an empty file that vanishes with its descriptor. PermissionError: another holds it."""
    flags = _FILE_FLAG_DELETE_ON_CLOSE
    return _open(path, _GENERIC_READ, _SHARE_NOTHING, _OPEN_ALWAYS, flags=flags)


def denies_writing(path: Path) -> bool:
    """Ask the access list, which `os.access` ignores."""
    try:
        os.close(_open(path, _FILE_WRITE_DATA, _SHARE_ALL, _OPEN_EXISTING))
    except OSError as error:
        return error.winerror == _ERROR_ACCESS_DENIED
    return False


def _security_of(path: Path) -> bytes:
    """Return the security descriptor, which is empty on a file system that has none."""
    size = wintypes.DWORD(0)
    while True:
        found = ctypes.create_string_buffer(size.value)
        if _advapi32.GetFileSecurityW(
            str(path), _OWNER_GROUP_AND_DACL, found, len(found), ctypes.byref(size)
        ):
            return found.raw
        if ctypes.get_last_error() in (_ERROR_INVALID_FUNCTION, _ERROR_NOT_SUPPORTED):
            return b""
        _check(ctypes.get_last_error() == _ERROR_INSUFFICIENT_BUFFER)


def _with_control(security: bytes, bit: int) -> Any:
    changed = ctypes.create_string_buffer(security)
    _check(_advapi32.SetSecurityDescriptorControl(changed, bit, bit))
    return changed


def _owner_in(security: bytes) -> bytes:
    owner = wintypes.LPVOID()
    is_default = ctypes.byref(wintypes.BOOL())
    _check(_advapi32.GetSecurityDescriptorOwner(security, ctypes.byref(owner), is_default))
    return ctypes.string_at(owner, _advapi32.GetLengthSid(owner)) if owner else b""


def create_like(path: Path, model: Path, *, new_sibling: Path) -> int:
    """Create a file that has the owner and access list of `model` from its first moment.

    `new_sibling` shows what the folder gives a new file. Where that is right already, no right to
    change access lists is needed, which many network shares withhold.
    """
    wanted = _security_of(model)
    if wanted == _security_of(new_sibling):
        return _open(path, _GENERIC_WRITE, _SHARE_NOTHING, _CREATE_NEW)
    # Windows adds the folder's entries to a new file's list, unless the list is protected.
    protected = _with_control(wanted, _SE_DACL_PROTECTED)
    access = _GENERIC_WRITE | _WRITE_DAC
    try:
        descriptor = _open(path, access, _SHARE_NOTHING, _CREATE_NEW, security=protected)
    except OSError as error:
        if error.winerror == _ERROR_INVALID_OWNER:
            raise OwnerError from error
        raise
    try:
        if _owner_in(_security_of(path)) != _owner_in(wanted):  # A server may ignore the request.
            raise OwnerError
        # This call inherits nothing. Without the bit, it would clear the list's "auto-inherited".
        exact = _with_control(wanted, _SE_DACL_AUTO_INHERIT_REQ)
        handle = wintypes.HANDLE(msvcrt.get_osfhandle(descriptor))
        _check(_advapi32.SetKernelObjectSecurity(handle, _DACL, exact))
    except BaseException:
        os.close(descriptor)
        path.unlink()
        raise
    return descriptor


def replace(source: Path, target: Path) -> None:
    """Windows refuses while either is open, as in another writer or a virus scanner, so wait."""
    deadline = time.monotonic() + _RENAME_PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.01)
    source.replace(target)
