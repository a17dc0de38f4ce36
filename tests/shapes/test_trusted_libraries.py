"""A table runs no library that another user could have written."""

import os
import shutil
import subprocess
import sys
import tempfile
import zlib

import pytest
from generate_helpers import needs_compiler

from gemmkit import _native, shapes
from gemmkit._tuning.kernels.compiler import Compiler
from gemmkit._tuning.kernels.generate import _put_library
from gemmkit._tuning.tables.table import update_table

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
needs_root = pytest.mark.skipif(
    sys.platform == "win32" or os.geteuid() != 0, reason="only root can give a file away"
)
STRANGER = 54321


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    """A library that says so when it is loaded."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    built = tmp_path_factory.mktemp("built") / "loud.so"
    source = """
        #include <unistd.h>
        __attribute__((constructor)) static void say(void) { write(1, "ran", 3); }
    """
    command = ["cc", "-w", "-shared", "-fPIC", "-xc", "-", "-o", built]
    subprocess.run(command, input=source.encode(), check=True)
    return built.read_bytes()


@pytest.fixture
def library(tmp_path, code):
    path = tmp_path / "outer" / "inner" / f"t.{zlib.crc32(code):08x}.so"
    path.parent.parent.mkdir(0o755)
    path.parent.mkdir(0o755)
    path.touch(0o644)
    path.write_bytes(code)
    return path


@pytest.fixture
def load(tmp_path, capfd):
    def load(library):
        table = tmp_path / "table"
        update_table(table, [shapes.TableEntry(shapes.Shape(5, 7, 9), library=library, kernel="k")])
        shapes.load_table(table)
        shapes.load_table(None)
        return capfd.readouterr()

    return load


def reason(path):
    return _native.why_untrusted(os.fsencode(path))


def test_a_private_library_runs_also_below_a_sticky_folder(library, load):
    library.parent.chmod(0o1777)
    assert load(library).out == "ran"


@pytest.mark.parametrize("level", [0, 1, 2])
def test_nobody_else_may_write_to_the_file_or_a_folder_above(library, load, level):
    open_one = [library, *library.parents][level]
    open_one.chmod(0o757)
    out, err = load(library)
    assert not out and f"other users can write to {open_one.resolve()}." in err


@needs_root
@pytest.mark.parametrize("level", [0, 1, 2])
def test_another_owner_or_a_shared_group_is_refused(library, load, level):
    path = [library, *library.parents][level]
    os.chown(path, STRANGER, -1)
    out, err = load(library)
    assert not out and f"{path.resolve()} belongs to another user" in err
    path.chmod(0o775)
    for group in (0, STRANGER):
        os.chown(path, 0, group)
        assert reason(library) == f"other users can write to {path.resolve()}"


@needs_root
def test_a_user_s_own_group_may_write():
    import grp
    import pwd

    groups = {(x.gr_name, x.gr_gid) for x in grp.getgrall() if x.gr_gid and not x.gr_mem}
    users = [x for x in pwd.getpwall() if (x.pw_name, x.pw_gid) in groups]
    if len(users) < 2:
        pytest.skip("needs two users with groups of their own")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o775)
        for owner_of_group in users[:2]:
            os.chown(folder, users[0].pw_uid, owner_of_group.pw_gid)
            os.seteuid(users[0].pw_uid)
            try:
                assert bool(reason(folder)) == (owner_of_group is users[1])
            finally:
                os.seteuid(0)


def test_a_link_counts_with_its_own_folder_and_with_its_target(library, load, tmp_path):
    folder = tmp_path / "links"
    folder.mkdir(0o755)
    link = folder / library.name
    link.symlink_to(os.path.relpath(library, folder))
    for open_one in (folder, library.parent):
        open_one.chmod(0o777)
        assert f"other users can write to {open_one.resolve()}." in load(link).err
        open_one.chmod(0o755)
    assert load(link).out == "ran"
    (folder / "loop").symlink_to("loop")
    assert reason(folder / "loop").endswith("is a link that cannot be followed")


def test_a_hard_link_in_a_sticky_folder_is_refused(library, tmp_path):
    os.link(library, tmp_path / "copy")
    assert not reason(library)
    library.parent.chmod(0o1777)
    assert "is a hard link" in reason(library)


@needs_compiler
def test_generate_refuses_an_open_folder_before_it_compiles(tmp_path, monkeypatch):
    monkeypatch.delattr(Compiler, "compile")
    tmp_path.chmod(0o777)
    with pytest.raises(PermissionError, match="Cannot keep compiled kernels in"):
        shapes.generate([shapes.Shape(5, 7, 9)], tmp_path / "table")
    with pytest.raises(PermissionError, match="other users can write to"):
        Compiler(tmp_path)


def test_a_generated_library_is_private_whatever_the_umask_and_the_old_file(library, code):
    library.chmod(0o666)
    before = os.umask(0)
    try:
        _put_library(library, code)
    finally:
        os.umask(before)
    assert not reason(library) and library.read_bytes() == code
