"""The benchmark of the cost model adds up, and its lists hold the shapes that they should."""

from functools import partial

import pytest
from bench import model, workloads
from bench.__main__ import main

from gemmkit._tuning import contest, timing
from gemmkit._tuning.operands import Operands
from gemmkit.shapes import Shape, predict


def test_the_lists():
    assert [(x.m, x.n, x.k) for x in workloads.workload("deep")] == [
        (1280, 32, 5120),
        (4000, 16, 32768),
    ]
    half = workloads.workload("half")
    assert len(half) == 33 and {x.dtype_c for x in half} == {"float16"}
    assert workloads.workload("gpt2", 1) == [Shape(1, 50257, 768, layout="tpt")]


@pytest.fixture
def slow_but_for_one(monkeypatch):
    """Every plan takes twice its estimate, but the model's last takes half of its best."""
    shape = Shape(5, 40, 30)
    ranked, operands = predict(shape, top=None), Operands(shape)
    seconds = {operands.plan(**x.choices): 2 * x.seconds for x in ranked}
    seconds[operands.plan(**ranked[-1].choices)] = ranked[0].seconds / 2
    monkeypatch.setattr(timing, "seconds_per_call", lambda call, span: seconds[call.func])
    return shape


def test_the_verdict_compares_with_the_true_winner(slow_but_for_one):
    verdict = model.assess(slow_but_for_one, top=8, rounds=3)
    assert (verdict.first, verdict.top, verdict.default_error) == pytest.approx((0.25, 0.25, 0.5))
    assert verdict.default <= 0.25


def test_the_command_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(contest, "SPAN", 1e-5)
    (tmp_path / "two.csv").write_text("m,n,k\n3,20,10\n1,1,1\n")
    assert main(["model", "--shapes", str(tmp_path / "two.csv"), "--rounds", "1"]) == 0
    assert "all: 2 shape(s); worst first" in capsys.readouterr().out
    monkeypatch.setattr(model, "varied_shapes", partial(model.varied_shapes, max_work=1000))
    assert main(["model", "--random", "3", "--rounds", "1"]) == 0
    assert "random: 3 shape(s)" in capsys.readouterr().out
