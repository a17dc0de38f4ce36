"""gemmkit-tune with the real planner, and timings that a fake clock makes up."""

import os
import re

import numpy as np
import pytest
from docs import knob_table

import gemmkit
from gemmkit import _native, shapes, tuning
from gemmkit._tuning.commands import tune as _tune
from gemmkit._tuning.knobs.axes import GIB, make_agenda
from gemmkit._tuning.knobs.bench import MachineBench, memory_needed
from gemmkit._tuning.shape import Shape

DEFAULTS = _tune.default_knobs()
L3 = 32 << 20


@pytest.fixture
def tune(monkeypatch, tmp_path, capsys):
    """Runs the command on a machine where everything takes equally long, but for kc = 192."""

    class FakeBench(MachineBench):
        def seconds(self, probe, knobs):
            tune.now += self._span
            return 0.8 if knobs["kc"] == 192 else 1.0

    def tune(*flags):
        tune.now = 0.0
        return _tune.main(flags, clock=lambda: tune.now), *capsys.readouterr()

    monkeypatch.setattr(_tune, "MachineBench", FakeBench)
    monkeypatch.chdir(tmp_path)
    return tune


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize("allowance", [None, 0.01, 100])
def test_every_knob_is_swept_or_has_a_reason(workers, allowance):
    agenda = make_agenda(workers, L3, allowance)
    assert sorted([*(axis.knob for axis in agenda.axes), *agenda.unswept]) == sorted(DEFAULTS)
    assert all(agenda.unswept.values())


def test_every_knob_changes_the_plan_of_one_of_its_probes():
    def plan(probe, knobs):
        with tuning.override(**knobs):
            return gemmkit.plan(*bench.operands(probe))

    agenda = make_agenda(4, 0, 100)
    bench = MachineBench(agenda.probes, 0)
    gemmkit.set_num_threads(4)
    for axis in agenda.axes:
        settings = [DEFAULTS | {axis.knob: value} for value in axis.candidates]
        plans = [{plan(probe, knobs) for knobs in settings} for probe in axis.probes]
        assert max(map(len, plans)) > 1, axis.knob


@pytest.mark.parametrize("l3", [0, L3, 1 << 40])
def test_the_allowance_that_is_asked_for_is_enough(l3):
    reason = make_agenda(2, l3, 0.1).unswept["k_stream_max"]
    needed = float(re.fullmatch(r"needs (\S+) GiB, but 0.1 are allowed", reason)[1])
    agenda = make_agenda(2, l3, needed)
    assert set(agenda.unswept) == {"fast_math"}
    assert memory_needed(agenda.probes) < needed * GIB < 3 * GIB


def test_a_full_run_writes_a_profile_that_loads(tune, tmp_path):
    status, out, err = tune("--threads", "1")
    assert (status, err) == (0, "")
    assert "with 7 repeats" in out and "-> 192: tuned (1.25x)" in out and "[pass 1, knob 1/" in out
    text = (tmp_path / "gemmkit-tune.env").read_text()
    assert (
        "\nexport GEMMKIT_KC=192  # tuned (1.25x), changes bits\n" in text
        and "\n# workers: 1\n" in text
    )
    assert "#   GEMMKIT_PARALLEL_THRESHOLD: has no effect on one worker\n" in text
    note = "results change in their last bits with: GEMMKIT_KC.\n"
    assert note in out and note in text and text.count("changes bits") == 1
    assert all(text.replace(note, "").count(name) == 1 for name in tuning.knob_env_names())
    assert tuning.load("gemmkit-tune.env").items() <= (DEFAULTS | {"kc": 192}).items()
    assert os.listdir() == ["gemmkit-tune.env"]


def test_the_environment_is_named_and_neutralised(tune, monkeypatch):
    monkeypatch.setenv("GEMMKIT_GEMV_THRESHOLD", "63")
    tuning.set_gemv_threshold(63)
    _, out, err = tune("--dry-run", "--format", "bare", "--time-budget", "20")
    assert "ignoring GEMMKIT_GEMV_THRESHOLD from the environment" in err
    assert f"\nGEMMKIT_GEMV_THRESHOLD={DEFAULTS['gemv_threshold']}\n" in out
    assert os.listdir() == []


def test_probes_are_not_the_users_shapes(tune, monkeypatch):
    def sweep(agenda, bench, *_):
        MachineBench.seconds(bench, Shape(9, 9, 9), {})
        return {}

    monkeypatch.setattr(_tune, "sweep", sweep)
    with shapes.capture("shapes.log"):
        assert tune("--dry-run", "--time-budget", "1")[0] == 0
        gemmkit.matmul(np.ones((2, 3)), np.ones((3, 4)))
    assert [shape.m for shape in shapes.read_shapes("shapes.log")] == [2]


def test_the_budget_is_kept(tune):
    _, out, _ = tune("--dry-run", "--time-budget", "3s")
    assert 2 < tune.now <= 3
    assert "\nexport " in out and ": time budget exhausted" in out


def test_it_says_so_when_nothing_was_measured(tune):
    status, out, _ = tune("--dry-run", "--time-budget", "0.1", "--threads", "999")
    assert status == 0 and "No knob was measured" in out and "\nexport " not in out
    assert f"# workers: {_native.usable_cpus()}\n" in out


@pytest.mark.parametrize(
    ("text", "seconds", "repeats"),
    [("29", 29, 3), ("30s", 30, 5), ("89", 89, 5), ("1.5m", 90, 7), ("1H", 3600, 7)],
)
def test_budgets(text, seconds, repeats):
    assert (_tune.duration(text), _tune.repeats_within(seconds)) == (seconds, repeats)


@pytest.mark.parametrize(
    "flags",
    [
        *(f"--threads {x}" for x in ("0", "-1", "two", "1.5")),
        *(f"--time-budget {x}" for x in ("0", "-5", "5d", "nan", "inf", "m")),
        *(f"--large-matrices {x}" for x in ("0", "-1", "nan", "4GB")),
        *(f"--out {x}" for x in (".", "missing/p.env")),
        "--format json",
        "stray",
    ],
)
def test_a_bad_value_exits_2_and_is_named(tune, capsys, flags):
    with pytest.raises(SystemExit) as stop:
        tune(*flags.split())
    message = capsys.readouterr().err.splitlines()[-1]
    assert stop.value.code == 2 and all(word in message for word in flags.split())


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (OSError("full"), 1)])
def test_a_failure_while_writing_leaves_the_old_profile(tune, tmp_path, monkeypatch, error, status):
    def fail(descriptor):
        raise error

    (tmp_path / "p.env").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    assert tune("--out", "p.env", "--time-budget", "0.1")[0] == status
    assert os.listdir() == ["p.env"] and (tmp_path / "p.env").read_text() == "old"


def test_the_documented_knobs_are_current():
    page = knob_table.PAGE.read_text(encoding="utf-8")
    assert knob_table.with_current_table(page) == page, "run: python docs/knob_table.py"


def test_the_documented_samples_work(tmp_path):
    blocks = dict(
        re.findall(r"^```(\w*)\n(.*?)^```", knob_table.PAGE.read_text("utf-8"), re.M | re.S)
    )
    exec(blocks["python"])
    assert tuning.kc() == 384
    (tmp_path / "p.env").write_text(blocks[""])
    with pytest.warns(RuntimeWarning, match="another CPU"):
        assert tuning.load(tmp_path / "p.env") == {"gemv_threshold": 4, "kc": 384}
