"""The cost model can be fitted again from a recording, on any machine."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from bench.__main__ import main

from gemmkit import _native
from gemmkit._tuning.fit import Sample
from gemmkit._tuning.recording import Recording

RECORDINGS = Path(__file__).parents[2] / "bench/recordings"
CONSTANTS = _native.model_constants()


@pytest.fixture(scope="module")
def zen3():
    return Recording.read(RECORDINGS / "zen3.json.xz")


@pytest.mark.parametrize("cpu", ["zen2", "zen3", "zen4", "zen5"])
def test_the_compiled_constants_explain_each_recording(cpu):
    quality = Sample([Recording.read(RECORDINGS / f"{cpu}.json.xz")]).quality(CONSTANTS)
    assert quality.speed > 0.9
    assert quality.error < 0.2


def test_a_fit_from_wrong_constants_ends_as_good_as_the_compiled_ones(zen3):
    factors = np.random.default_rng(0).choice([1 / 3, 3], len(CONSTANTS))
    wrong = dict(zip(CONSTANTS, factors * [*CONSTANTS.values()], strict=True))
    fitted = Sample([zen3], slice(0, None, 2)).fit(wrong, rounds=12)
    held_out = Sample([zen3], slice(1, None, 2))
    before, after, compiled = map(held_out.quality, (wrong, fitted, CONSTANTS))
    assert before.speed < compiled.speed - 0.01 < after.speed
    assert before.error > compiled.error + 0.03 > after.error


def test_the_command_prints_every_constant(zen3, tmp_path, capsys):
    replace(zen3, rows=zen3.rows[:40]).write(tmp_path / "few.json")
    assert main(["fit", str(tmp_path / "few.json"), "--rounds", "2"]) == 0
    assert set(CONSTANTS) <= set(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    "damage",
    [{"tile_rows": 0}, {"family": "bf16_dot"}, {"route": "scenic"}, {"quantizes_lhs": True}],
)
def test_a_plan_that_cannot_be_is_refused(zen3, tmp_path, capsys, damage):
    row = next(row for row in zen3.rows if not row.shape.bits)
    plan = replace(row.plans[0], fields=row.plans[0].fields | damage)
    replace(zen3, rows=[row, replace(row, plans=[plan])]).write(tmp_path / "bad.json")
    assert main(["fit", str(tmp_path / "bad.json")]) == 1
    assert "plan" in capsys.readouterr().err
