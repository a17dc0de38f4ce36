import re

import pytest
from bench import factorisations
from bench.__main__ import main

from gemmkit import linalg


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(factorisations, "find_spec", lambda name: None)
    monkeypatch.setattr(factorisations, "STACK_ELEMENTS", 200)
    monkeypatch.setattr(factorisations, "race", lambda *args, **options: [[1.0], [3.0]])


@pytest.mark.parametrize(("kind", "rows"), [("stacked", 14), ("single", 12)])
def test_it_reports_each_case_that_gemmkit_computes(kind, rows, capsys):
    assert main(["linalg", kind, "--sides", "3", "65", "--dtype", "complex64"]) == 0
    out = capsys.readouterr().out
    assert len(re.findall(r"(?m)^\w+ +\d+ +\d+ +3.00 +1 s +3 s$", out)) == rows
    assert "geomean 3.00, worst 3.00" in out


def test_a_wrong_result_is_not_timed(monkeypatch, capsys):
    monkeypatch.setattr(linalg, "inv", lambda a: a)
    assert main(["linalg", "single", "--functions", "inv"]) == 1
    assert "gemmkit.linalg.inv disagrees" in capsys.readouterr().err
