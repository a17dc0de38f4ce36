"""Output files: checked before the work starts, and never left half written.

The contents go to a draft in the same folder, which then takes the file's name in one step.
"""

import errno
import io
import os
import stat
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform == "win32":
    from gemmkit import _windows_files
else:
    import fcntl

_ACL = "system.posix_acl_access"
# The extended attributes that describe a file. Others, such as signatures, describe its contents.
_KEPT_ATTRIBUTES = ("system.", "user.", "security.selinux")


def why_unwritable(path: Path) -> str | None:
    try:
        with _Draft(path):
            return None
    except OSError as error:
        return error.strerror


def check_writable(path: Path) -> None:
    if reason := why_unwritable(path):
        raise OSError(f"Cannot write {path}: {reason}.")


def write_atomically(path: Path, contents: str | bytes) -> None:
    write_pieces(path, [(0, contents.encode() if isinstance(contents, str) else contents)])


def write_pieces(path: Path, pieces: Iterable[tuple[int, bytes]]) -> None:
    """Like `write_atomically`, for contents that come as offsets with the bytes that go there."""
    try:
        with _Draft(path) as draft:
            for offset, data in pieces:
                draft.write(offset, data)
            draft.publish()
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


@contextmanager
def exclusive_update(path: Path) -> Iterator[None]:
    """Let one thread or process at a time read this file and write it back."""
    check_writable(path)
    target = Path(os.path.realpath(path))
    lock = target.with_name(f"{_prefix(target)}lock")
    descriptor = _acquire(lock)
    try:
        yield
    finally:
        if sys.platform != "win32":
            with suppress(OSError):
                lock.unlink()
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked child may share the descriptor.
        os.close(descriptor)


def _acquire(lock: Path) -> int:
    while True:
        if sys.platform == "win32":
            try:
                return _windows_files.hold(lock)
            except PermissionError:
                time.sleep(0.01)
        else:
            # NFS locks only a file that is open for writing, which another user's may not be.
            is_foreign = lock.exists() and not os.access(lock, os.W_OK)
            access = os.O_RDONLY if is_foreign else os.O_RDWR
            descriptor = os.open(lock, access | os.O_CREAT | os.O_NOFOLLOW, 0o666)
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            with suppress(FileNotFoundError):  # The last holder removed the file that we locked.
                if os.path.samestat(os.fstat(descriptor), lock.stat()):
                    return descriptor
            os.close(descriptor)


def _prefix(target: Path) -> str:
    """Return how the names of a file's drafts begin. Its own name may be too long to extend."""
    return f".gemmkit-{zlib.crc32(os.fsencode(target.name)):08x}-"


def _is_read_only(path: Path) -> bool:
    if sys.platform == "win32" and _windows_files.denies_writing(path):
        return True
    return not os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids)


def _replaceable(path: Path) -> os.stat_result | None:
    """Return the status of the file, or None if there is none yet."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, "it is a directory")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is not a regular file")
    if _is_read_only(path):
        raise OSError(errno.EACCES, "it is read-only")
    return status


class _Draft:
    """The next contents of a file, which nobody can read who could not read the file."""

    def __init__(self, path: Path) -> None:
        self._old = _replaceable(path)
        self._target = Path(os.path.realpath(path))  # A symbolic link stays one.
        self._name = self._target.with_name(f"{_prefix(self._target)}{os.urandom(8).hex()}.tmp")
        self._mode = 0o600 if self._old else 0o666
        self._has_name = False
        self._marker: int | None = None

    def __enter__(self) -> "_Draft":
        # With no buffer, a child that is forked meanwhile has nothing to write a second time.
        try:
            self._file = io.FileIO(self._name, "x", opener=self._create)
        except BaseException:
            self._release_marker()
            raise
        try:
            if sys.platform != "win32":
                with suppress(OSError):  # The lock tells that this draft is not abandoned.
                    fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if self._old:
                _copy_access(self._target, self._old, self._file.fileno())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._file.close()
        finally:
            self._release_marker()
            self._name.unlink(missing_ok=True)

    def _release_marker(self) -> None:
        if self._marker is not None:
            os.close(self._marker)
            self._marker = None

    def _create(self, name: object, flags: int) -> int:
        # A file without a name vanishes with its process, however that ends.
        if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
            with suppress(OSError):  # Not every file system has them.
                return os.open(self._target.parent, os.O_TMPFILE | os.O_WRONLY, self._mode)
        _remove_abandoned_drafts(self._target)
        self._has_name = True
        if sys.platform == "win32":
            marker = _marker_of(self._name)
            self._marker = _windows_files.hold(marker)
            if self._old:
                try:
                    return _windows_files.create_like(self._name, self._target, new_sibling=marker)
                except _windows_files.OwnerError as error:
                    raise _would_change("owner") from error
        return os.open(self._name, flags, self._mode)

    def write(self, offset: int, data: bytes) -> None:
        self._file.seek(offset)
        rest = memoryview(data)
        while rest:
            rest = rest[self._file.write(rest) :]

    def publish(self) -> None:
        descriptor = self._file.fileno()
        os.fsync(descriptor)
        if not self._has_name:
            # Only with a folder's descriptor does Python follow the link. The absolute path wins.
            os.link(f"/proc/self/fd/{descriptor}", self._name, src_dir_fd=descriptor)
        if sys.platform == "win32":
            self._file.close()  # It cannot rename an open file.
            _windows_files.replace(self._name, self._target)
        else:
            self._name.replace(self._target)
        with suppress(OSError):  # Makes the new name last, where a folder can be synchronised.
            folder = os.open(self._target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def _marker_of(draft: Path) -> Path:
    """On Windows a writer holds this file, since it has to close its draft before renaming it."""
    return draft.with_suffix(".lock")


def _remove_abandoned_drafts(target: Path) -> None:
    """Remove what killed writers of this file left. An empty draft may not be locked yet."""
    for draft in target.parent.glob(f"{_prefix(target)}*.tmp"):
        with suppress(OSError):
            status = draft.lstat()
            if not (stat.S_ISREG(status.st_mode) and status.st_size):
                continue
            if sys.platform == "win32":
                os.close(_windows_files.hold(_marker_of(draft)))  # Fails while the writer lives.
                draft.unlink()
            else:
                with draft.open("r+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    draft.unlink()


def _attributes(file: Path | int) -> list[str]:
    if sys.platform == "linux":
        with suppress(OSError):
            return [name for name in os.listxattr(file) if name.startswith(_KEPT_ATTRIBUTES)]
    return []


def _copy_access(source: Path, old: os.stat_result, draft: int) -> None:
    """Give the draft the owner, group, attributes and mode of the source, or raise OSError."""
    if sys.platform != "win32":
        attributes = _attributes(source)
        _copy_ownership(old, draft, has_acl=_ACL in attributes)
        if sys.platform == "linux":
            if _ACL in _attributes(draft):  # The folder's default, which may grant more.
                os.removexattr(draft, _ACL)
            for name in attributes:
                try:
                    os.setxattr(draft, name, os.getxattr(source, name))
                except OSError:
                    if name.startswith("system."):
                        raise
        if os.fstat(draft).st_mode != old.st_mode:
            os.fchmod(draft, stat.S_IMODE(old.st_mode))


def _copy_ownership(old: os.stat_result, draft: int, *, has_acl: bool) -> None:
    new = os.fstat(draft)
    if (new.st_uid, new.st_gid) == (old.st_uid, old.st_gid):
        return
    try:
        os.fchown(draft, old.st_uid, old.st_gid)
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.EINVAL):  # The second: not in this container.
            raise
        group_matters = has_acl or (old.st_mode >> 3 ^ old.st_mode) & 0o7
        if new.st_uid != old.st_uid or group_matters:
            raise _would_change("owner" if new.st_uid != old.st_uid else "group") from error


def _would_change(what: str) -> OSError:
    reason = f"replacing it would change its {what}; remove it first, or use another name"
    return OSError(errno.EPERM, reason)
