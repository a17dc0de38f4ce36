"""What only Windows has: access lists on output files and libraries, and the launcher's child."""

import ctypes
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gemmkit import _native
from gemmkit._files import exclusive_update, why_unwritable, write_atomically, write_pieces
from support.systems import not_under

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")
needs_real_lists = not_under("wine", "keeps only the rights that a POSIX mode can hold")
OWNER, DACL = 1, 4


def access_of(path, parts=OWNER | DACL):
    """In the security descriptor definition language, where WD is everyone."""
    api = ctypes.windll.advapi32
    security = ctypes.create_string_buffer(1 << 16)
    size = ctypes.byref(ctypes.c_ulong())
    assert api.GetFileSecurityW(str(path), parts, security, len(security), size)
    text = ctypes.c_wchar_p()
    to_text = api.ConvertSecurityDescriptorToStringSecurityDescriptorW
    assert to_text(security, 1, parts, ctypes.byref(text), None)
    return text.value


def share(path, entries=""):
    """Give the owner every right, and others only these entries."""
    api = ctypes.windll.advapi32
    text = f"D:P(A;OICI;FA;;;{access_of(path, OWNER)[2:]}){entries}"
    security = ctypes.c_void_p()
    parse = api.ConvertStringSecurityDescriptorToSecurityDescriptorW
    assert parse(text, 1, ctypes.byref(security), None)
    assert api.SetFileSecurityW(str(path), DACL, security)


@pytest.fixture
def path(tmp_path):
    """A file in a folder that lets everyone read what is made in it."""
    folder = tmp_path / "földer"
    folder.mkdir()
    share(folder, "(A;OICI;FRFX;;;WD)")
    (folder / "file").write_text("old")
    assert ";WD)" in access_of(folder / "file")
    return folder / "file"


@pytest.mark.parametrize("entries", [None, "", "(A;;FRFW;;;WD)"], ids=["usual", "private", "open"])
def test_a_draft_has_the_access_list_before_any_contents(path, entries):
    if entries is not None:
        share(path, entries)
    before = access_of(path)

    def pieces():
        (draft,) = path.parent.glob("*.tmp")
        assert access_of(draft) == before
        yield 0, b"new\n\x1a"

    write_pieces(path, pieces())
    assert (access_of(path), path.read_bytes()) == (before, b"new\n\x1a")
    assert os.listdir(path.parent) == ["file"]


def test_a_kill_leaks_nothing_and_the_next_writer_tidies_up(path):
    share(path)
    code = """if True:
        import os, pathlib, sys
        from gemmkit._files import write_pieces
        pieces = ((i, b"secret") for i in (0, 9) if not i or os.kill(os.getpid(), 9))
        write_pieces(pathlib.Path(sys.argv[1]), pieces)
    """
    assert subprocess.run([sys.executable, "-c", code, path], timeout=300).returncode == 9
    (draft,) = path.parent.glob("*.tmp")
    assert draft.read_text() == "secret"
    assert ";WD)" not in access_of(draft)
    write_atomically(path, "new")
    assert os.listdir(path.parent) == ["file"]


def test_a_read_only_file_is_refused(path):
    path.chmod(0o444)
    assert why_unwritable(path) == "it is read-only"


def test_threads_may_replace_one_file(path):
    share(path)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda digit: write_atomically(path, digit * 1000), "0123456789" * 4))
    assert re.fullmatch(r"(\d)\1{999}", path.read_text())
    assert ";WD)" not in access_of(path)
    assert os.listdir(path.parent) == ["file"]


def test_a_writer_waits_for_a_brief_reader(path):
    threading.Timer(0.2, path.open().close).start()
    write_atomically(path, "new")
    assert path.read_text() == "new"


def test_a_lock_left_by_a_power_cut_is_taken_over(path):
    with exclusive_update(path):
        (lock,) = path.parent.glob("*lock")
    lock.touch()
    with exclusive_update(path):
        pass
    assert os.listdir(path.parent) == ["file"]


@pytest.fixture
def library(path):
    (path.parent / "inner").mkdir()
    return path.rename(path.parent / "inner" / "library.so")


def reason(path):
    return _native.why_untrusted(os.fsencode(path))


def test_a_library_that_others_can_only_read_is_trusted(library, monkeypatch):
    share(library, "(A;;FRFX;;;WD)(A;;FA;;;SY)(A;;FA;;;BA)")
    monkeypatch.chdir(library.parent)
    for spelling in (library, library.as_posix(), rf"\\?\{library}", "../inner/library.so", "."):
        assert reason(spelling) == ""
    assert reason("absent").startswith(f"{Path.cwd() / 'absent'}: ")


@pytest.mark.parametrize("levels", range(3))
def test_others_may_write_neither_to_a_library_nor_above_it(library, levels):
    exposed = [library, *library.parents][levels]
    share(exposed, "(A;;FA;;;WD)")
    assert reason(library) == f"other users can write to {exposed}"


@needs_real_lists
@pytest.mark.parametrize("rights", ["0x2", "0x4", "SD", "WD", "WO"])
def test_one_right_of_one_group_is_too_much(library, rights):
    share(library, f"(A;;{rights};;;BU)")
    assert reason(library) == f"other users can write to {library}"


@needs_real_lists
def test_a_folder_that_opens_new_files_to_others_may_only_be_on_the_way(library):
    share(library.parent, "(A;;0x4;;;AU)(A;OICIIO;GW;;;AU)")  # Much like C:\.
    assert reason(library) == ""
    assert reason(library.parent) == f"other users can write to {library.parent}"


def launch(code):
    command = [sys.executable, "-m", "gemmkit", "run", "-c", code]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_killing_the_launcher_ends_the_program():
    with launch("import time; print('up', flush=True); time.sleep(20); print('orphan')") as parent:
        assert parent.stdout.readline() == "up\n"
        parent.kill()
        assert parent.stdout.read() == ""


def test_what_the_program_starts_may_outlive_the_launcher():
    echo = "[sys.executable, '-c', 'print(input())'], stdin=sys.stdin, stdout=sys.stdout"
    with launch(f"import subprocess, sys; subprocess.Popen({echo}); sys.exit(7)") as parent:
        assert parent.wait(300) == 7
        assert parent.communicate("alive\n")[0] == "alive\n"
