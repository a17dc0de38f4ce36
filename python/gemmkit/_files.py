"""Output files: checked before the measuring starts, and never left half written."""

import os
import shutil
import tempfile
from pathlib import Path


def why_unwritable(path: Path) -> str | None:
    try:
        if path.is_dir():
            return "it is a directory"
        if path.exists() and not path.is_file():
            return "it is not a regular file"
        if path.exists() and not os.access(path, os.W_OK):
            return "it is read-only"
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        return error.strerror
    return None


def check_writable(path: Path) -> None:
    if reason := why_unwritable(path):
        raise OSError(f"Cannot write {path}: {reason}.")


def write_atomically(path: Path, contents: str | bytes) -> None:
    target = path.resolve()  # A symbolic link stays one.
    draft = target.with_name(f".gemmkit-{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(contents.encode() if isinstance(contents, str) else contents)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
