"""How every output file is replaced: `save`, tables, profiles, reports and generated kernels."""

import errno
import os
import signal
import stat
import struct
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from gemmkit._files import exclusive_update, why_unwritable, write_atomically, write_pieces
from support.systems import needs_posix

needs_root = pytest.mark.skipif(
    os.name != "posix" or os.geteuid() != 0, reason="needs root, to act as several users"
)
ACL = "system.posix_acl_access"


@pytest.fixture(params=["unnamed drafts", "named drafts"])
def folder(request, monkeypatch):
    """Unlike tmp_path, other users can reach it."""
    if request.param == "named drafts":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)
        yield Path(name)


@pytest.fixture
def path(folder):
    (folder / "file").write_text("old")
    return folder / "file"


def access_of(path):
    status = path.stat()
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


def contents_of(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_threads_keep_their_files_apart_and_whole(folder):
    names = [str(number % 10) for number in range(40)] if os.name == "posix" else "0123456789"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: write_atomically(folder / name, name * 100_000), names))
    assert contents_of(folder) == {name: name * 100_000 for name in names}


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "full")])
def test_a_failure_leaves_the_old_file_and_no_other(path, error):
    def pieces():
        yield 0, b"new"
        raise error

    with pytest.raises(type(error)):
        write_pieces(path, pieces())
    assert contents_of(path.parent) == {"file": "old"}


def run_python(code, *arguments):
    prelude = "import os, sys, pathlib\nfrom gemmkit._files import *\npath = Path(sys.argv[1])\n"
    if not hasattr(os, "O_TMPFILE"):
        prelude += "vars(os).pop('O_TMPFILE', None)\n"
    command = [sys.executable, "-c", prelude + code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


@needs_posix
def test_a_short_write_is_an_error_that_names_the_file(path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
    done = run_python(limit + "write_atomically(path, bytes(2000))", path)
    assert done.stderr.endswith(f"{os.strerror(errno.EFBIG)}: {str(path)!r}\n")
    assert contents_of(path.parent) == {"file": "old"}


@needs_posix
def test_a_kill_leaks_nothing_and_the_next_writer_tidies_up(path):
    path.chmod(0o600)
    code = (
        "write_pieces(path, ((i, b'secret') for i in (0, 9) if not i or os.kill(os.getpid(), 9)))"
    )
    assert run_python(code, path).returncode == -signal.SIGKILL
    assert path.read_text() == "old"
    assert {access_of(left)[2] for left in path.parent.iterdir()} == {0o600}
    write_atomically(path, "new")
    assert contents_of(path.parent) == {"file": "new"}


def test_a_second_writer_leaves_the_draft_of_the_first_alone(path):
    def pieces():
        yield 0, b"fir"
        write_atomically(path, "second")
        yield 3, b"st"

    write_pieces(path, pieces())
    assert contents_of(path.parent) == {"file": "first"}


@needs_posix
def test_a_child_forked_during_a_write_does_not_disturb_it(path):
    code = """if True:
        import threading
        begun, forked = threading.Event(), threading.Event()
        def pieces():
            yield 0, b"one "
            begun.set(), forked.wait()
            yield 4, b"two"
        writer = threading.Thread(target=write_pieces, args=(path, pieces()))
        writer.start(), begun.wait()
        if os.fork() == 0:
            sys.exit()
        os.wait(), forked.set(), writer.join()
    """
    assert run_python(code, path).returncode == 0
    assert contents_of(path.parent) == {"file": "one two"}


@needs_posix
def test_a_symbolic_link_stays_and_a_hard_link_keeps_the_old_contents(path, folder):
    (folder / "link").symlink_to("file")
    (folder / "dangling").symlink_to("absent")
    os.link(path, folder / "snapshot")
    write_atomically(folder / "link", "new")
    write_atomically(folder / "dangling", "made")
    assert (folder / "link").is_symlink() and (folder / "dangling").is_symlink()
    found = [contents_of(folder)[name] for name in ("file", "absent", "snapshot")]
    assert found == ["new", "made", "old"]


@needs_posix
def test_only_a_regular_file_is_replaced(folder):
    os.mkfifo(folder / "pipe")
    (folder / "loop").symlink_to("loop")
    for name in ("pipe", "loop", ".", "absent/file"):
        assert why_unwritable(folder / name)
        with pytest.raises(OSError):
            write_atomically(folder / name, "new")
    assert (folder / "pipe").is_fifo() and len(os.listdir(folder)) == 2


@needs_posix
def test_a_new_file_has_the_usual_mode_and_an_old_one_its_own(path, folder):
    write_atomically(longest := folder / ("n" * 255), "new")
    assert access_of(longest) == access_of(path)
    for mode in (0o600, 0o666, 0o751):
        path.chmod(mode)
        write_atomically(path, "new")
        assert access_of(path)[2] == mode


@needs_root
def test_the_owner_and_group_stay(path):
    os.chown(path, 1234, 5678)
    before = access_of(path)
    write_atomically(path, "new")
    assert access_of(path) == before


@contextmanager
def as_user(user, groups):
    before = os.getgroups(), os.getegid()
    os.setgroups(groups)
    os.setegid(user)
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setgroups(before[0])
        os.setegid(before[1])


@needs_root
@pytest.mark.parametrize(
    ("before", "outcome"),
    [
        ((1234, 5678, 0o640), (1234, 5678, 0o640)),
        ((1234, 9999, 0o644), (1234, 1234, 0o644)),  # The group has no rights of its own.
        ((1234, 9999, 0o640), "change its group"),
        ((4321, 5678, 0o660), "change its owner"),
        ((1234, 1234, 0o444), "read-only"),
    ],
)
def test_an_ordinary_user_changes_nobodys_access(path, before, outcome):
    os.chown(path, *before[:2])
    path.chmod(before[2])
    is_refused = isinstance(outcome, str)
    with as_user(1234, [5678]):
        if is_refused:
            assert outcome in why_unwritable(path)
            with pytest.raises(PermissionError, match=outcome):
                write_atomically(path, "new")
        else:
            write_atomically(path, "new")
    assert access_of(path) == (before if is_refused else outcome)
    assert contents_of(path.parent) == {"file": "old" if is_refused else "new"}


def acl_that_lets_read(user):
    """In Linux's form: a version, then the tag, rights and id of each entry."""
    entries = [(1, 6, -1), (2, 4, user), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's extended attributes")
def test_access_lists_are_neither_gained_nor_lost(path, folder):
    try:
        os.setxattr(folder, "system.posix_acl_default", acl_that_lets_read(1111))
        os.setxattr(path, "user.origin", b"here")
    except OSError:
        pytest.skip("this file system has no access lists")
    write_atomically(path, "new")
    assert ACL not in os.listxattr(path)
    os.setxattr(path, ACL, acl_that_lets_read(2222))
    write_atomically(path, "newer")
    assert os.getxattr(path, ACL) == acl_that_lets_read(2222)
    assert os.getxattr(path, "user.origin") == b"here"


def test_updates_from_threads_and_processes_all_count(path):
    def update():
        for _ in range(10):
            with exclusive_update(path):
                write_atomically(path, path.read_text() + "t")

    code = """for _ in range(10):
        with exclusive_update(path):
            write_atomically(path, path.read_text() + "p")"""
    with ThreadPoolExecutor(4) as pool:
        for job in [pool.submit(run_python, code, path), *(pool.submit(update) for _ in "abc")]:
            job.result()
    assert sorted(path.read_text()) == sorted("old" + "p" * 10 + "t" * 30)
    assert os.listdir(path.parent) == ["file"]
