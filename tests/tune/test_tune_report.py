import shutil
import sys
from functools import partial
from pathlib import Path

import pytest

from gemmkit._host import Host
from gemmkit._tuning.commands import report
from gemmkit._tuning.recording import Recording, TimedPlan, TimedShape
from gemmkit._tuning.report.document import render
from gemmkit._tuning.report.regret import noise_by_duration, regrets, threshold_curve
from gemmkit.shapes import Shape

STORED = Path(__file__).parent / "fixtures" / "timings-v1.json"


def made_up(gemv_times):
    """The planner takes `blocked`, in 1 ms; thresholds of 8 and 16 would take `gemv`."""
    rows = [
        TimedShape(
            Shape(8, 100 + i, 300),
            [
                TimedPlan({}, {"route": "blocked", "kc": 256, "workers": 1}, [1e-3] * 3),
                TimedPlan(None, {"route": "gemv", "kc": 256, "workers": 2}, [1e-3 * time] * 2),
            ],
            {"gemv_threshold": [0, 0, 1, 1]},
        )
        for i, time in enumerate(gemv_times)
    ]
    return Recording(
        created="2026-03-04T05:06:07Z",
        host=Host("0.1.0", "Example CPU", "avx2", 2, "L1d 32 KiB", 4096, 2),
        hardware={},
        knobs={"gemv_threshold": 4},
        thresholds={"gemv_threshold": [2, 4, 8, 16]},
        other_work=[],
        drift_before={"p": 1.0},
        drift_after={"p": 1.1},
        rows=rows,
    )


def text_of(recording):
    return " ".join(render(recording)["report.md"].split())


@pytest.fixture
def without_charts(monkeypatch):
    monkeypatch.setitem(sys.modules, "gemmkit._tuning.report.charts", None)


def test_regret():
    [regret] = regrets(made_up([0.5, 0.95, 2, 3])).values()
    assert regret == pytest.approx(((2 / 0.95) ** 0.25, 2, 1, 4 / 3.45))


def test_a_loop_and_a_program_each_have_their_regret():
    recording = made_up([0.5])
    recording.other_work = [1000]
    for plan, seconds in zip(recording.rows[0].plans, (1, 8), strict=True):
        plan.program = [seconds] * len(plan.loop)
    worst = {way: regret.worst for way, regret in regrets(recording).items()}
    assert worst == pytest.approx({"in a loop": 2, "in a program": 1})
    assert recording.rows[0].speedups() == pytest.approx([1, 0.5])


def test_a_real_gain_is_proposed_with_its_line(without_charts):
    recording = made_up([0.5, 0.5, 0.5, 0.8] * 5)
    curve = threshold_curve(recording, "gemv_threshold")
    assert curve.plateau == (8, 16) and curve.regrets[2:] == [1, 1]
    value, fitted, held_out = curve.proposal
    assert (value, fitted.speedup, held_out.speedup) == pytest.approx((8, 2, 2.5**0.5))
    text = text_of(recording)
    assert text.endswith("It holds. To try it: GEMMKIT_GEMV_THRESHOLD=8 gemmkit-tune-report")
    assert "| gemv 20 |" in text and "| +10.0% |" in text and "Install matplotlib" in text


def test_a_loss_shows_how_the_plans_differ(without_charts):
    text = text_of(made_up([0.5, 0.99]))
    assert "| 8x100x300 C/C/C float32 | 1 ms | blocked | gemv | 2.00 | workers 1 to 2 |" in text
    assert "| gemv 1, blocked 1 |" in text


def test_a_gain_on_the_fitted_half_alone_is_not_confirmed(without_charts):
    assert "does not confirm it" in text_of(made_up([0.5, 1.1] * 10))


def test_a_gain_within_the_plateau_is_not_proposed():
    curve = threshold_curve(made_up([0.997] * 8), "gemv_threshold")
    assert (curve.plateau, curve.proposal) == ((2, 16), None)


def test_a_gain_on_too_few_shapes_is_not_proposed():
    assert threshold_curve(made_up([0.5] * 4), "gemv_threshold").proposal is None


def test_noise_is_the_step_between_rounds():
    rows = made_up([1]).rows
    rows[0].plans[0].loop = [2e-3, 2.2e-3, 2e-3]
    (noise,) = noise_by_duration(rows)
    assert (noise.from_seconds, noise.shapes, noise.median) == (1e-3, 1, pytest.approx(0.1))


def test_a_measured_report_is_rebuilt_from_its_json(tmp_path, monkeypatch, without_charts):
    monkeypatch.setattr(report, "SPAN", 1e-5)
    monkeypatch.setattr(report, "varied_shapes", partial(report.varied_shapes, max_work=10**6))
    first = tmp_path / "first"
    second = tmp_path / "second"
    assert report.main(["--shapes", "7", "--repeats", "2", "--out", str(first)]) == 0
    assert report.main(["--from-json", str(first / "timings.json"), "--out", str(second)]) == 0
    for name in ("report.md", "timings.json"):
        assert (first / name).read_text() == (second / name).read_text()
    recording = Recording.read(first / "timings.json")
    assert len(recording.rows) == 7 and len(recording.thresholds) == 8
    for knob, values in recording.thresholds.items():
        current = values.index(recording.knobs[knob])
        assert {row.thresholds[knob][current] for row in recording.rows} == {0}


def test_version_1_gives_a_report_with_charts_and_is_left_as_it_is(tmp_path, capsys):
    pytest.importorskip("matplotlib", reason="the charts need matplotlib")
    copy = shutil.copy(STORED, tmp_path / "timings.json")
    assert report.main(["--from-json", str(copy), "--out", str(tmp_path)]) == 0
    assert "in a loop 2 1.414 2.00 1 1.333" in " ".join(capsys.readouterr().out.split())
    assert copy.read_bytes() == STORED.read_bytes()
    for name, label in (("routes.svg", ">gemv<"), ("thresholds.svg", ">GEMV_THRESHOLD<")):
        assert f"]({name})" in (tmp_path / "report.md").read_text()
        assert label in (tmp_path / name).read_text()
