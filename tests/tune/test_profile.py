import os
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest

import gemmkit
from gemmkit import tuning
from gemmkit._host import Host, describe_host
from gemmkit._profile import ProfileEntry, format_profile

STORED = Path(__file__).parent / "fixtures" / "profile-v1.env"
VALUES = {"gemv_threshold": 3, "kc": 320, "parallel_threshold": 1_000_000}
ENTRIES = [
    ProfileEntry("gemv_threshold", 3, False, 1.0),
    ProfileEntry("kc", 320, True, 1.07),
    ProfileEntry("parallel_threshold", 1_000_000, True, 1.25),
]


def written(host=None, bare=False):
    unswept = {"k_stream_max": "needs --large-matrices 0.38"}
    now = datetime(2026, 3, 4, 5, 6, 7)
    return format_profile(host or describe_host(), now, ENTRIES, unswept, bare=bare)


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "p.env").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return tuning.load(tmp_path / "p.env")

    return load


def knobs_at_import(**variables):
    script = (
        "import sys; from gemmkit import tuning;"
        "print(tuning.kc(), tuning.gemv_threshold(), 'cpuinfo' in sys.modules)"
    )
    command, env = [sys.executable, "-W", "error", "-c", script], os.environ | variables
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300, check=True)
    return done.stdout.split(), done.stderr


def test_version_1_is_written_as_stored():
    caches = "L1d 24 KiB, L2 512 KiB, L3 32768 KiB"
    host = Host("0.1.0", "Example CPU @ 3.00GHz", "avx2", 8, caches, 4096, 4)
    # Only comments have been added since.
    note = "# Outside strict mode, results change in their last bits with: GEMMKIT_KC.\n"
    assert note in written(host, bare=True)
    assert written(host).replace(note, "").replace(", changes bits", "") == STORED.read_text()


def test_version_1_is_applied_with_a_warning_about_its_cpu():
    with pytest.warns(RuntimeWarning, match="made on another CPU.*L1d 24 KiB.* there"):
        assert tuning.load(STORED) == VALUES
    assert (tuning.kc(), tuning.gemv_threshold()) == (320, 3)


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
def test_a_shell_reads_it():
    command = ["sh", "-c", '. "$0"; printenv GEMMKIT_KC', STORED]
    assert subprocess.run(command, capture_output=True, timeout=300).stdout == b"320\n"


def test_the_bare_form_has_only_assignments_and_whole_line_comments():
    lines = [line for line in written(bare=True).splitlines() if line and line[0] != "#"]
    assert lines == [f"GEMMKIT_{name.upper()}={value}" for name, value in VALUES.items()]


EDITS = {
    "none": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "utf-16": lambda text: text.encode("utf-16"),
    "latin-1 comment": lambda text: f"# caf\xe9\n{text}".encode("latin-1"),
    "quotes": lambda text: text.replace("=320", '="320"').replace("=1000000", "='1000000'"),
    "curly quotes": lambda text: text.replace("=320", "=\u201c320\u201d"),
    "quoted line": lambda text: text.replace("GEMMKIT_KC=320", '"GEMMKIT_KC=320"'),
    "spaces": lambda text: text.replace("=", " =\t").replace("\n", " \n\n  "),
    "odd spaces": lambda text: text.replace(" ", "\xa0").replace("=", "\u200b="),
    "fence": lambda text: f"```sh\n{text}```\n",
    "lower case": str.lower,
    "upper case": str.upper,
    "semicolon": lambda text: text.replace("=320", "=0320;"),
    "no header": lambda text: text.split("\n\n")[1],
    "repeated name": lambda text: "GEMMKIT_KC=64\n" + text,
    "emptied name": lambda text: text + "GEMMKIT_SMALL_MN_DIM=7\nGEMMKIT_SMALL_MN_DIM=\n",
}


@pytest.mark.parametrize("bare", [False, True])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_profile_reads_the_same_and_without_a_warning(load, edit, bare):
    assert load(EDITS[edit](written(bare=bare))) == VALUES


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "GEMMKIT_KC=1,024",
            "GEMMKIT_KC must be a plain decimal integer from 0 to .*, not '1,024'",
        ),
        ("GEMMKIT_KC=1.024", "GEMMKIT_KC must be"),
        ("GEMMKIT_KC=1 024", "GEMMKIT_KC must be"),
        ("GEMMKIT_KC=-1", "GEMMKIT_KC must be"),
        ("GEMMKIT_KC=$((2*64))", "GEMMKIT_KC must be"),
        (f"GEMMKIT_PARALLEL_THRESHOLD={2**63}", "GEMMKIT_PARALLEL_THRESHOLD must be"),
        ("GEMMKIT_KC: 256", "expected NAME=value or a # comment, not 'GEMMKIT_KC: 256'"),
        ("# format version: 2", "this gemmkit reads format version 1, not '2'"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_applied(load, line, message):
    before = tuning.gemv_threshold()
    with pytest.raises(ValueError, match=rf"p\.env, line 3: {message}"):
        load(f"GEMMKIT_GEMV_THRESHOLD={before + 1}\r\n\r\n{line}\r\n")
    assert tuning.gemv_threshold() == before


def test_an_unknown_name_is_skipped_with_a_hint(load):
    with pytest.warns(RuntimeWarning, match="line 1: ignoring .* mean GEMMKIT_GEMV_THRESHOLD"):
        assert load("GEMMKIT_GEMV_TRESHOLD=3\nGEMMKIT_KC=64") == {"kc": 64}


def test_an_empty_file_is_pointed_out(load):
    with pytest.warns(RuntimeWarning, match="sets nothing"):
        assert load("") == {}


def test_threads_and_strict_mode_may_be_added(load):
    assert load("GEMMKIT_NUM_THREADS=3\nGEMMKIT_STRICT=on") == {"num_threads": 3, "strict": 1}
    assert gemmkit.get_num_threads() == 3


def test_the_variable_loads_it_below_the_knobs_own_variables(tmp_path):
    (tmp_path / "p.env").write_text(written())
    found = knobs_at_import(GEMMKIT_PROFILE=str(tmp_path / "p.env"), GEMMKIT_GEMV_THRESHOLD="7")
    assert found == (["320", "7", "False"], "")


def test_the_variable_warns_about_another_cpu():
    values, stderr = knobs_at_import(GEMMKIT_PROFILE=str(STORED))
    assert values[:2] == ["320", "3"] and stderr.count("made on another CPU") == 1


@pytest.mark.parametrize(
    ("text", "cause"), [(None, "No such file"), ("GEMMKIT_KC=320\nx", "line 2")]
)
def test_the_variable_only_warns_about_a_bad_file(tmp_path, text, cause):
    if text:
        (tmp_path / "p.env").write_text(text)
    values, stderr = knobs_at_import(GEMMKIT_PROFILE=str(tmp_path / "p.env"))
    assert values[0] == str(tuning.kc())
    assert stderr.startswith("gemmkit: Ignoring GEMMKIT_PROFILE: ") and cause in stderr
    assert stderr.count("\n") == 1
