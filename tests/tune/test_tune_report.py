import json
import sys
from pathlib import Path

import pytest

from gemmkit._host import Host
from gemmkit._tuning.shape import Shape
from gemmkit.tune import _routes
from gemmkit.tune._document import render
from gemmkit.tune._grid import shape_grid
from gemmkit.tune._regret import noise_by_duration, summarize, threshold_curve
from gemmkit.tune._report import main
from gemmkit.tune._timings import Arm, Row, Timings

STORED = Path(__file__).parent / "fixtures" / "timings-v1.json"


def made_up(gemv_times):
    """The planner takes `blocked`, in 1 ms; thresholds of 8 and 16 would take `gemv`."""
    rows = [
        Row(
            Shape(8, 100 + i, 300),
            [Arm("blocked", "", [1e-3] * 3), Arm("gemv", "", [1e-3 * time] * 2)],
            {"blocked": 0, "gemv": 1},
            {"gemv_threshold": [0, 0, 1, 1]},
        )
        for i, time in enumerate(gemv_times)
    ]
    host = Host("0.1.0", "Example CPU", "avx2", 2, "L1d 32 KiB", 4096, 2)
    knobs, tried = {"gemv_threshold": 4}, {"gemv_threshold": [2, 4, 8, 16]}
    return Timings("2026-03-04T05:06:07Z", host, knobs, tried, {"p": 1.0}, {"p": 1.1}, rows)


@pytest.fixture
def without_charts(monkeypatch):
    monkeypatch.setitem(sys.modules, "gemmkit.tune._charts", None)


def test_regret():
    regret = summarize(made_up([0.5, 0.95, 2, 3]).rows)
    assert regret.geomean == pytest.approx((2 / 0.95) ** 0.25)
    assert (regret.worst, regret.over_ten_percent) == (2, 1)
    assert regret.total == pytest.approx(4 / 3.45)


def test_a_real_gain_is_proposed_with_its_line(without_charts):
    timings = made_up([0.5, 0.5, 0.5, 0.8] * 5)
    curve = threshold_curve(timings, "gemv_threshold")
    assert curve.plateau == (8, 16) and curve.regrets[2:] == [1, 1]
    assert (curve.proposal.fitted, curve.proposal.judged) == pytest.approx((2, 2.5**0.5))
    assert 1.25 < curve.proposal.low < curve.proposal.judged < curve.proposal.high < 2
    text = render(timings)["report.md"]
    assert text.endswith(
        "It holds. To try it:\n\n    GEMMKIT_GEMV_THRESHOLD=8 gemmkit-tune-report\n"
    )
    assert "| gemv 20 |" in text and "| +10.0% |" in text and "Install matplotlib" in text


def test_a_loss_shows_how_the_plans_differ(without_charts):
    timings = made_up([0.5, 0.99])
    for arm, workers in zip(timings.rows[0].arms, (1, 2), strict=True):
        arm.plan = f"Plan(route={arm.route!r}, kc=256, workers={workers})"
    text = render(timings)["report.md"]
    assert "| f32 8x100x300 nn | 1 ms | blocked | gemv | 2.00 | workers 1 to 2 |" in text
    assert "| gemv 1, blocked 1 |" in text


def test_a_gain_on_the_fitted_half_alone_is_not_confirmed(without_charts):
    assert "does not confirm it" in render(made_up([0.5, 1.1] * 10))["report.md"]


def test_a_gain_within_the_plateau_is_not_proposed():
    curve = threshold_curve(made_up([0.997] * 4), "gemv_threshold")
    assert (curve.plateau, curve.proposal) == ((2, 16), None)


def test_noise_is_the_step_between_rounds():
    rows = made_up([1]).rows
    rows[0].arms[0].seconds = [2e-3, 2.2e-3, 2e-3]
    (noise,) = noise_by_duration(rows)
    assert (noise.from_seconds, noise.shapes, noise.median) == (1e-3, 1, pytest.approx(0.1))


def test_the_grid_is_fixed_by_its_seed():
    grid = shape_grid(280, 1)
    assert len(set(grid)) == 280 and grid == shape_grid(280, 1)
    assert not set(grid) & set(shape_grid(280, 2))


def test_a_measured_report_is_rebuilt_from_its_json(tmp_path, monkeypatch, without_charts):
    monkeypatch.setattr(_routes, "SPAN", 1e-5)
    first, second = tmp_path / "first", tmp_path / "second"
    assert main(["--shapes", "7", "--repeats", "2", "--out", str(first)]) == 0
    assert main(["--from-json", str(first / "timings.json"), "--out", str(second)]) == 0
    assert (first / "report.md").read_text() == (second / "report.md").read_text()
    for row in Timings.from_json((first / "timings.json").read_text()).rows:
        assert "blocked" in row.routes and len({arm.plan for arm in row.arms}) == len(row.arms)
        for route, arm in row.routes.items():
            has_own_driver = {route, row.arms[arm].route} & {"direct", "deep_k"}
            assert row.arms[arm].route == route or not has_own_driver


def test_in_stored_timings_t_means_transposed():
    data = json.loads(STORED.read_text())
    stored = {"m": 3, "n": 4, "k": 5, "dtype": "f64", "layout": "nt", "batch": 1}
    data["rows"][0]["shape"] = stored
    timings = Timings.from_json(json.dumps(data))
    assert timings.rows[0].shape == Shape(3, 4, 5, dtype_a="float64", layout="tnt")
    assert json.loads(timings.to_json()) == data


def test_version_1_gives_a_report_with_charts(tmp_path, capsys):
    pytest.importorskip("matplotlib", reason="the charts need matplotlib")
    assert main(["--from-json", str(STORED), "--out", str(tmp_path)]) == 0
    assert "2 shapes: geomean 1.414, worst 2.00, 1 over 10%" in capsys.readouterr().out
    for name, label in (("routes.svg", ">gemv<"), ("thresholds.svg", ">GEMV_THRESHOLD<")):
        assert f"]({name})" in (tmp_path / "report.md").read_text()
        assert label in (tmp_path / name).read_text()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data.clear(), "does not hold the timings"),
        (lambda data: data.update(version=2), "format version 2"),
        (lambda data: data.pop("host"), "damaged"),
        (lambda data: data["rows"][0]["routes"].update(gemv=9), "damaged"),
        (lambda data: data["rows"][0]["arms"][1].update(seconds=[0, 1]), "damaged"),
    ],
)
def test_damaged_timings_are_refused_by_name(tmp_path, capsys, damage, cause):
    data = json.loads(STORED.read_text())
    damage(data)
    (tmp_path / "bad.json").write_text(json.dumps(data))
    with pytest.raises(SystemExit) as stop:
        main(["--from-json", str(tmp_path / "bad.json"), "--out", str(tmp_path)])
    message = capsys.readouterr().err
    assert stop.value.code == 2 and "bad.json" in message and cause in message
