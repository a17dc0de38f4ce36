"""Recordings: what is drawn and timed, and the stored form."""

import json
import lzma
from pathlib import Path

import pytest
from bench import record
from bench.__main__ import main as bench_main

from gemmkit._tuning.commands.report import main
from gemmkit._tuning.operands import Operands, what_runs
from gemmkit._tuning.recording import Recording
from gemmkit._tuning.sampling import plain_shapes, varied_shapes
from gemmkit.shapes import Hardware, Shape

FIRST = Path(__file__).parent / "fixtures" / "timings-v1.json"
SECOND = FIRST.with_name("timings-v2.json")


@pytest.mark.parametrize("draw", [plain_shapes, varied_shapes])
def test_a_sample_is_fixed_by_its_seed(draw):
    shapes = draw(280, 1)
    assert len(set(shapes)) == 280 and shapes == draw(280, 1)
    assert not set(shapes) & set(draw(280, 2))


def test_varied_shapes_have_every_kind_of_product():
    shapes = varied_shapes(600, 1)
    types = {"float16", "float64", "complex64", "int8", "uint8", "int32", "int64", "bool"}
    assert {shape.dtype_a for shape in shapes} >= types
    assert {letter for shape in shapes for letter in shape.layout} == set("tnps")
    stated = {name for shape in shapes for name in shape.fields()}
    assert stated >= {"batch_count", "broadcast", "symmetric", "ldb", "beta", "bias", "scale"}
    assert stated >= {"bits", "offsets", "activations", "mapped", "strict"}


def test_the_choices_of_a_recording_force_its_plans(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(record, "SPAN", 1e-6)
    monkeypatch.setattr(record, "OTHER_WORK", (1000,))
    path = tmp_path / "new.json.xz"
    flags = ["--count", "40", "--rounds", "2", "--plans", "4", "--max-work", "200000"]
    assert bench_main(["record", str(path), *flags]) == 0
    assert "in a program" in capsys.readouterr().out
    recording = Recording.read(path)
    assert Hardware(**recording.hardware).isa == recording.host.isa
    assert [row.shape for row in recording.rows] == varied_shapes(40, 100, 200000)
    assert sum(len(row.plans) for row in recording.rows) > 80
    for row in recording.rows:
        operands = Operands(row.shape)
        assert operands.plan().as_dict() == row.plans[0].fields
        plans = [operands.plan(**timed.choices) for timed in row.plans]
        assert len(set(map(what_runs, plans))) == len(plans)
        for plan, timed in zip(plans, row.plans, strict=True):
            assert len(timed.loop) == len(timed.program) >= 2
            for name in ("form", "tile_rows", "tile_cols", "mc", "nc", "pack_rhs", "tasks"):
                assert getattr(plan, name) == timed.fields[name]


def test_version_2_is_read_and_written(tmp_path):
    recording = Recording.read(SECOND)
    assert recording.hardware["isa"] == "avx2" and len(recording.rows) == 3
    assert all(plan.loop and plan.program for row in recording.rows for plan in row.plans)
    recording.write(tmp_path / "copy.json")
    assert (tmp_path / "copy.json").read_text() == SECOND.read_text()


def test_version_1_is_read_whole_and_its_t_means_transposed(tmp_path):
    data = json.loads(FIRST.read_text())
    data["rows"][0]["shape"] = {"m": 3, "n": 4, "k": 5, "dtype": "f64", "layout": "nt", "batch": 1}
    data["rows"][0]["arms"][1]["plan"] = "Plan(route='gemv', kc=256, pack_rhs=False, gone='x')"
    (tmp_path / "old.json").write_text(json.dumps(data))
    recording = Recording.read(tmp_path / "old.json")
    row = recording.rows[0]
    assert row.shape == Shape(3, 4, 5, dtype_a="float64", layout="C/F/C")
    assert row.plans[1].fields == {"route": "gemv", "kc": 256, "pack_rhs": False, "gone": "x"}
    assert (row.plans[1].choices, row.plans[1].loop) == ({"route": "gemv"}, [0.0005] * 2)
    recording.write(tmp_path / "new.json")
    assert Recording.read(tmp_path / "new.json") == recording


@pytest.mark.parametrize(
    ("stored", "damage", "cause"),
    [
        (SECOND, lambda data: data.clear(), "does not hold timings"),
        (SECOND, lambda data: data.update(version=3), "format version 3"),
        (SECOND, lambda data: data.pop("host"), "damaged"),
        (SECOND, lambda data: data["rows"][0]["plans"][0]["program"].pop(), "damaged"),
        (FIRST, lambda data: data["rows"][0]["routes"].update(gemv=9), "damaged"),
        (FIRST, lambda data: data["rows"][0]["arms"][1].update(seconds=[0, 1]), "damaged"),
    ],
)
def test_a_damaged_recording_is_refused_by_name(tmp_path, capsys, stored, damage, cause):
    data = json.loads(stored.read_text())
    damage(data)
    (tmp_path / "bad.json").write_text(json.dumps(data))
    with pytest.raises(SystemExit) as stop:
        main(["--from-json", str(tmp_path / "bad.json"), "--out", str(tmp_path)])
    message = capsys.readouterr().err
    assert stop.value.code == 2 and "bad.json" in message and cause in message


def test_a_compressed_recording_that_is_cut_short_is_refused(tmp_path):
    (tmp_path / "cut.xz").write_bytes(lzma.compress(SECOND.read_bytes())[:-20])
    with pytest.raises(ValueError, match=r"cut\.xz: it is damaged"):
        Recording.read(tmp_path / "cut.xz")
