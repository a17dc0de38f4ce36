"""The comparison of default, offline and generated, with made-up times."""

import re
import shutil

import pytest
from bench import side_by_side
from bench.__main__ import main

import gemmkit
from gemmkit._tuning.contest import Duel
from gemmkit._tuning.kernels import generate


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_each_table_is_timed_afresh_and_a_slower_shape_is_named(tmp_path, monkeypatch, capsys):
    def seconds(call, span):
        return 4e-6 if gemmkit.plan(*call.args).generated else 2e-6

    monkeypatch.setattr(generate, "duel", lambda *_: Duel(2e-6, 1e-6, True))
    monkeypatch.setattr(side_by_side, "seconds_per_call", seconds)
    (tmp_path / "s.csv").write_text("m,n,k\n1,16,1\n")
    arguments = ["tables", "--shapes", str(tmp_path / "s.csv"), "--tables", str(tmp_path / "kept")]
    for _ in range(2):
        assert main(arguments) == 0
        out = capsys.readouterr().out
        assert re.search(r"2 us +2 us +4 us +1.00 +0.50 +0.50 +\* 1x16x1 ", out)
        assert "1 shape(s) got slower" in out
        monkeypatch.setattr(side_by_side, "generate", None)  # The second run reuses the tables.
