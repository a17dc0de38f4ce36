"""The cost model obeys the limits of the hardware, and its Plans are real. Nothing is timed."""

import csv
import io
import json
import math
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest

import gemmkit
from gemmkit._tuning.commands.shapes import main
from gemmkit._tuning.hardware import built_in
from gemmkit._tuning.operands import Operands
from gemmkit.shapes import Shape, find_hardware, predict

FIXTURE = Path(__file__).parent / "hardware_1.json"
SIXTEEN = find_hardware(FIXTURE)
LARGE, GEMV = Shape(3000, 3000, 3000), Shape(1, 50000, 50000)


def typed(a, b=None, c=None):
    return {"dtype_a": a, "dtype_b": b or a, "dtype_c": c or a}


KINDS = [
    Shape(37, 150, 300),
    Shape(3, 200, 64, **typed("float16")),
    Shape(2, 90, 700, layout="tnt", lda=800, **typed("float64")),
    Shape(20, 12, 3000, layout="ntn", beta=True),
    Shape(9, 130, 260, layout="tpt", bias="col", activation="gelu_tanh", residual=True),
    Shape(70, 5, 90, layout="ptt", bias="row"),
    Shape(4, 140, 256, layout="tpt", bits=4, group=32),
    Shape(33, 70, 300, layout="sss", strict=True),
    Shape(80, 80, 100, layout="tnt", symmetric=True),
    Shape(2, 300, 400),
    Shape(3, 200, 100, **typed("int8", c="int32")),
    Shape(4, 4, 4, batch_count=50),
    Shape(10, 40, 30, batch_count=6, broadcast="b", **typed("complex64")),
    Shape(30, 70, 130, scale="col", zero_points="ab", **typed("uint8", "int8", "int8")),
    Shape(30, 70, 130, **typed("int64")),
]


def best_seconds(shape, hardware=SIXTEEN, **options):
    return predict(shape, hardware=hardware, top=1, **options)[0].seconds


def capacity(hardware):
    """In fast cores."""
    return hardware.cores - hardware.slow_cores * (1 - hardware.slow_core_speed)


@pytest.mark.parametrize("shape", KINDS, ids=str)
def test_a_described_product_ranks_as_the_real_one_and_every_plan_is_right(shape):
    operands = Operands(replace(shape, threads=3))
    ranked = predict(operands.shape, top=None)
    assert [x.seconds for x in ranked] == sorted(x.seconds for x in ranked)
    few = predict(operands.shape, top=8)
    assert len(few) == min(8, len(ranked)) and few[0] == ranked[0]
    assert few == [x for x in ranked if x in few]
    assert sum(not x.choices for x in ranked) == 1
    usual = operands.result_of(operands.bind(operands.plan())).tobytes()
    for candidate in ranked:
        plan = operands.plan(**candidate.choices)
        assert plan.as_dict() == candidate.plan
        if candidate.same_bits:
            assert operands.result_of(operands.bind(plan)).tobytes() == usual, candidate.choices
        else:
            assert not shape.strict and operands.is_right(operands.bind(plan)), candidate.choices


@pytest.mark.parametrize("name", built_in())
def test_no_estimate_beats_the_hardware_and_the_best_come_near_it(name):
    hardware = find_hardware(name)
    lanes = 16 if "512" in hardware.isa else 8 if "avx" in hardware.isa else 4
    peak = 2e9 * hardware.ghz * hardware.fma_per_cycle * lanes * capacity(hardware)
    workers = hardware.cores
    if hardware.isa == "sme":  # One unit, with 16 x 16 multiply-adds a cycle.
        peak = 2e9 * hardware.ghz * 256
        workers = 1
    huge = Shape(20000, 20000, 20000)
    assert 1 < best_seconds(huge, name) / (huge.flops / peak) < 1.8
    streaming = 4 * GEMV.n * GEMV.k / (1e9 * hardware.total_memory_gbps)
    assert 0.95 < best_seconds(GEMV, name) / streaming < 2  # The L3s hold a little of B.
    assert predict(huge, hardware=name)[0].plan["workers"] == workers
    assert predict(Shape(8, 8, 8), hardware=name)[0].plan["workers"] == 1


@pytest.mark.parametrize(
    ("shape", "change", "lowest", "highest"),
    [
        (LARGE, {"fma_per_cycle": 1}, 1.5, 2.05),
        (LARGE, {"loads_per_cycle": 0.25}, 1.5, 8),
        (LARGE, {"cores": 8}, 1.7, 2.1),
        (LARGE, {"total_memory_gbps": 25}, 1, 1.2),
        (GEMV, {"total_memory_gbps": 25}, 1.8, 2.05),
        (GEMV, {"fma_per_cycle": 1}, 1, 1.1),
        (Shape(1, 8, 768, layout="tpt", threads=1), {"fma_latency": 8}, 1.2, 2.05),
        (Shape(1, 1024, 2048, threads=1), {"l3_bytes": 1 << 20}, 1.8, 6),
        (Shape(128, 128, 128), {"handoff_ns": 20000}, 2, 16),
    ],
)
def test_each_rate_slows_what_it_bounds(shape, change, lowest, highest):
    assert lowest <= best_seconds(shape, replace(SIXTEEN, **change)) / best_seconds(shape) < highest


def test_a_partial_vector_costs_a_whole_one():
    options = {"fixed": {"form": "chain", "transposed": 0}, "routes": ["direct"]}
    below, whole, above = (
        best_seconds(Shape(96, n, 64, threads=1), **options) for n in (9, 16, 17)
    )
    assert below > 0.95 * whole
    assert above > 1.25 * whole


def test_an_idle_worker_does_not_help():
    one_tile = Shape(4, 16, 200)
    alone = best_seconds(one_tile, fixed={"workers": 1})
    assert best_seconds(one_tile, fixed={"workers": 16}) >= 0.99 * alone


def test_any_shape_on_any_hardware_gets_finite_estimates():
    rng, limits = random.Random(1), gemmkit._native.hardware_limits()
    for _ in range(300):
        sizes = {name: int(2 ** rng.uniform(0, 19)) for name in "mnk"}
        kind = rng.choice([x for x in KINDS if not x.symmetric and not x.lda])
        shape = replace(kind, **sizes, batch_count=rng.choice([1, 1, 7]))
        hardware = replace(
            SIXTEEN,
            isa=rng.choice(limits["isas"]),
            **{name: rng.choice([1, 3, 192, 65536]) for name in ("cores", "cores_per_l3")},
            **{f"{x}_bytes": rng.choice([0, *limits["bytes"]]) for x in ("l1d", "l2", "l3")},
            **{name: rng.choice(ends) for name, ends in limits["rates"].items()},
        )
        ranked = predict(shape, hardware=hardware, top=None)
        assert ranked and all(0 < x.seconds < math.inf for x in ranked), (shape, hardware)


def test_a_short_list_has_variety_at_little_cost():
    shape = Shape(100, 4800, 128, threads=2, **typed("float16"))
    every, few = (predict(shape, hardware="epyc-9755", top=top) for top in (None, 8))

    def kinds(candidates):
        return {(x.plan["tasks"], x.plan["pack_rhs"]) for x in candidates}

    assert len(kinds(few)) > len(kinds(every[:8]))
    assert few[-1].seconds < 1.25 * every[7].seconds


def test_restrictions_hold_for_every_plan():
    shape = Shape(24, 3000, 2000)
    options = {"top": None, "hardware": SIXTEEN}
    ranked = predict(shape, routes=["skinny", "blocked"], fixed={"workers": 2, "kc": 96}, **options)
    assert {(x.plan["route"], x.plan["workers"], x.plan["kc"]) for x in ranked} == {
        ("skinny", 2, 96),
        ("blocked", 2, 96),
    }
    assert {x.same_bits for x in predict(shape, **options)} == {False, True}
    assert {x.same_bits for x in predict(shape, same_bits=True, **options)} == {True}
    assert predict(shape, routes="small_k", **options) == []


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"top": 0}, ValueError, "top must be between 1"),
        ({"routes": ["fast"]}, ValueError, "route must be"),
        ({"fixed": {"tile": 4}}, ValueError, "'tile'"),
        ({"fixed": {"kc": -1}}, ValueError, "kc must be between"),
        ({"fixed": ["kc"]}, TypeError, "fixed must be a dict"),
        ({"hardware": "pentium"}, ValueError, "neither a file nor .*graviton3"),
        ({"hardware": 3}, TypeError, "a name or a path"),
    ],
)
def test_bad_arguments_are_named(options, error, words):
    with pytest.raises(error, match=words):
        predict(LARGE, **options)


def test_this_machine_is_measured_once():
    hardware, info = find_hardware(), gemmkit.info()
    assert hardware == find_hardware()
    assert (hardware.isa, hardware.l2_bytes) == (info["isa"], info["caches"]["l2"])
    assert gemmkit._native.usable_cpus() / 8 <= hardware.cores <= gemmkit._native.usable_cpus()


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "cpu.json").write_bytes(text.encode(encoding))
    return find_hardware(tmp_path / "cpu.json")


def test_format_1_is_read_and_format_2_is_written():
    assert (SIXTEEN.isa, SIXTEEN.cores, SIXTEEN.total_memory_gbps) == ("avx2", 16, 50)
    second = FIXTURE.with_name("hardware_2.json")
    mixed = replace(SIXTEEN, slow_cores=8, slow_core_speed=0.5, wake_ns=20e3)
    assert find_hardware(second) == mixed
    assert mixed.to_json() == second.read_text()


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (lambda text: text, "utf-8-sig"),
        (lambda text: text.replace("\n", "\r\n"), "utf-16"),
        (lambda text: text.upper().replace("TRUE", "1"), "utf-8"),
        (lambda text: re.sub(r": ([0-9.]+|true)", r': "\1"', text), "utf-8"),
        (lambda text: "Our new server\n\n" + text, "utf-8"),
        (lambda text: text.replace("400.0", "4e2,").replace("16,", "16.0,"), "utf-8"),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(tmp_path, change, encoding):
    assert read(tmp_path, change(FIXTURE.read_text()), encoding) == SIXTEEN


def test_a_file_may_change_built_in_hardware(tmp_path):
    text = '{"gemmkit_hardware": 1, "cores": 8, "base": "Graviton 3"}'
    assert read(tmp_path, text) == replace(find_hardware("graviton3"), cores=8)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('ware": 1', 'ware": 3', "line 2: this gemmkit reads format 2, not 3"),
        ('"gemmkit_hardware": 1,', "", 'line 1: .* has "gemmkit_hardware": 2'),
        ('"avx2"', '"sse2"', "line 3: isa must be .*'sme', not 'sse2'"),
        ('"cores": 16', '"cores": 0', "line 4: cores must be between 1 and"),
        ('"cores": 16', '"cores": 1.5', "line 4: cores must be an integer"),
        ('"cores": 16', '"kores": 16', "line 4: 'kores' is no field .* Did you mean cores"),
        ('"cores": 16', '"cores": 16, "cores": 2', "line 4: cores is given twice"),
        ('"cores": 16', '"base": "z80"', "line 4: base must be .*'graviton3'"),
        ('"cores": 16,', "", "no value for cores\\."),
        ('"cores": 16', '"cores": 16, "slow_cores": 16', "slow_cores must be fewer than the 16"),
        ("32768", "32", "line 6: l1d_bytes must be between 1024"),
        ("3.0", "3e9", "line 10: ghz must be between 0.01 and 100"),
        ("3.0", "NaN", "line 10: ghz must be between"),
        ("3.0", '"3 GHz"', "line 10: ghz must be a number"),
        ("3.0", "3,0", "line 10: this is not valid JSON"),
        ("}", "", "line 20: this is not valid JSON"),
        ("}", "}{}", "line 19: this is not valid JSON: more follows"),
        ("{", "[", "line 1: expected a JSON object"),
        ("3.0", "[" * 20000, "nested too deeply|not valid JSON"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_gets_its_line_and_cause(tmp_path, old, new, words):
    with pytest.raises(ValueError, match=f"cpu.json.*({words})"):
        read(tmp_path, FIXTURE.read_text().replace(old, new))


@pytest.fixture
def listed(tmp_path):
    half = dict.fromkeys(("dtype_a", "dtype_b", "dtype_c", "dtype_d"), "f16")
    shapes = [
        {
            "m": 4096,
            "n": 64,
            "k": 512,
            "batch_count": 2,
            "layout": "tnn",
            "dtype_acc": "f32",
            **half,
        },
        {"m": 3, "n": 200, "k": 64},
    ]
    (tmp_path / "shapes.json").write_text(json.dumps(shapes))
    return str(tmp_path / "shapes.json")


def test_the_command_writes_the_same_ranking_as_csv_and_as_json(listed, tmp_path, capsys):
    arguments = ["predict", listed, "--top", "3", "--hardware", str(FIXTURE), "--threads", "4"]
    assert main(arguments) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert main([*arguments, "--out", str(tmp_path / "out.json")]) == 0
    document = json.loads((tmp_path / "out.json").read_text())
    assert (document["gemmkit_predictions"], document["hardware"]) == (1, vars(SIXTEEN))

    shape = Shape(4096, 64, 512, batch_count=2, layout="tnn", threads=4, **typed("float16"))
    assert Shape(**document["shapes"][0]["shape"]) == shape
    assert [row["rank"] for row in rows] == list("123123")
    expected = predict(shape, top=3, hardware=SIXTEEN)
    for candidate, row, plan in zip(expected, rows, document["shapes"][0]["plans"], strict=False):
        assert (plan["choices"], plan["plan"]) == (candidate.choices, candidate.plan)
        assert row["choices"].split() == [f"{k}={v}" for k, v in candidate.choices.items()]
        assert float(row["estimated_seconds"]) == plan["estimated_seconds"]
        assert plan["estimated_seconds"] == pytest.approx(candidate.seconds, rel=1e-3)


def test_the_command_restricts_and_says_what_is_left_without_a_plan(listed, capsys):
    assert main(["predict", listed, "--only", "route=small_k,scale", "--only", "Workers=1"]) == 0
    out, err = capsys.readouterr()
    rows = list(csv.DictReader(io.StringIO(out)))
    assert {(row["m"], row["route"], row["workers"]) for row in rows} == {("3", "small_k", "1")}
    assert "no plan of 2*4096x64x512" in err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--only", "kc=deep"], "--only needs kc= and a whole number"),
        (["--only", "speed=1"], "not 'speed'"),
        (["--only", "kc=8 kc=16"], "gives kc twice"),
        (["--only", "tile_cols=999"], "no plan of any"),
        (["--hardware", "z80"], "neither a file nor"),
        (["--out", "."], "it is a directory"),
        (["--out", None], "one of the inputs"),
    ],
)
def test_the_command_refuses_by_name(listed, capsys, arguments, words):
    assert main(["predict", listed, *(x or listed for x in arguments)]) == 1
    out, err = capsys.readouterr()
    assert not out and words in err


@pytest.mark.parametrize("name", ["out.csv", "out.json"])
def test_the_command_replaces_only_its_own_kind_of_file(listed, tmp_path, capsys, name):
    out = tmp_path / name
    for top in "12":
        assert main(["predict", listed, "--top", top, "--out", str(out)]) == 0
    out.write_text("gemmkit-table 1\n")
    assert main(["predict", listed, "--out", str(out)]) == 1
    assert out.read_text() == "gemmkit-table 1\n"
    assert "other than predictions" in capsys.readouterr().err


def test_what_the_hardware_command_prints_is_read_back(tmp_path, capsys):
    assert main(["hardware"]) == 0
    assert read(tmp_path, capsys.readouterr().out) == find_hardware()
    assert main(["hardware", "--list"]) == 0
    rows = capsys.readouterr().out.splitlines()[2:]
    assert [row.split()[0] for row in rows] == list(built_in())


@pytest.mark.parametrize("shape", KINDS, ids=str)
def test_a_plan_shows_the_seconds_that_predict_gives_it(shape):
    operands = Operands(replace(shape, threads=2))
    for candidate in predict(operands.shape, top=None):
        assert operands.plan(**candidate.choices).seconds == candidate.seconds


def test_workers_take_whole_rows_of_b_if_those_are_short():
    candidates = predict(Shape(1, 384, 6000, threads=2), hardware="xeon-8380", top=None)
    assert [x.plan["split_k_slots"] > 0 for x in candidates if not x.choices] == [True]
