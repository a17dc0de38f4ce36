"""The benchmarks run, check their results and add up; how fast anything is does not matter here."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from bench import against_numpy, cases, peers, random_shapes, suites, sweep, tuning
from bench.__main__ import main
from bench.peak import Level, Roofline, fma_peak, measure_roofline

import gemmkit
import gemmkit.__main__
from gemmkit._tuning import demo, timing
from gemmkit.shapes import Shape

HEADER = "suite,op,dtype,batch,m,n,k,layout\n"
SHAPES = HEADER + (
    "large,matmul,f32,1,40,30,20,nt\n"
    "large,matmul,c128,1,9,9,20,ta\n"
    "mixed,linear,f32,1,3,40,20,nn\n"
    "mixed,matmul,bf16,1,3,40,20,sp\n"
    "mixed,matmul,i8,1,24,40,32,nn\n"
    "mixed,matmul,f64,5,3,4,2,nwt\n"
)
ROOFLINE = Roofline({"f32": 2e10, "f64": 1e10}, [Level("L2", 1e5, 1e10), Level("RAM", np.inf, 1e9)])


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(timing, "wait_until_idle", lambda: None)
    monkeypatch.setattr(cases, "SPAN", 1e-4)
    monkeypatch.setattr(peers, "threadpool_limits", lambda threads: None)
    monkeypatch.setattr(suites, "measure_roofline", lambda *_: ROOFLINE)


@pytest.fixture
def shapes(tmp_path):
    (tmp_path / "shapes.csv").write_text(SHAPES)
    return str(tmp_path / "shapes.csv")


def test_the_module_prints_the_machine_and_a_checked_race():
    command = [sys.executable, "-m", "gemmkit"]
    out = subprocess.run(command, capture_output=True, text=True, timeout=600, check=True).stdout
    assert f"ISA {gemmkit.info()['isa']};" in out
    assert len(re.findall(r"\d\.\d\dx  ok$", out, re.MULTILINE)) == 8


def test_the_module_fails_on_a_wrong_result(monkeypatch, capsys):
    monkeypatch.setattr(demo, "_RACES", [("small", Shape(4, 4, 4))])
    monkeypatch.setattr(gemmkit, "matmul", lambda a, b, c: np.matmul(b, a, c))
    assert gemmkit.__main__.main([]) == 1
    assert "WRONG" in capsys.readouterr().out


def test_suites_print_what_the_raw_times_say(shapes, tmp_path, capsys):
    raw = tmp_path / "raw.json"
    assert main(["suites", "--shapes", shapes, "--peers", "numpy", "--json", str(raw)]) == 0
    out, records = capsys.readouterr().out, json.loads(raw.read_text())["cases"]
    times = [record["seconds"] for record in records]
    ratios = [np.median(np.divide(t["numpy"], t["gemmkit"])) for t in times]
    rate = 2 * 40 * 30 * 20 / np.median(times[0]["gemmkit"]) / 1e9
    assert re.search(
        rf"40x30x20 C/F/C +{rate:.2f} +{rate / 20:.0%} FMA +\S+ +{ratios[0]:.2f}\n", out
    )
    assert re.search(rf"\nall +6 +{timing.geomean(ratios):.2f} +{min(ratios):.2f} ", out)


def test_a_missing_peer_is_left_out_and_a_wrong_one_is_named(shapes, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setitem(peers.LOADERS, "mkl", lambda threads: lambda inputs: lambda: inputs.c)
    assert main(["suites", "--shapes", shapes, "--peers", "torch,mkl"]) == 1
    out, err = capsys.readouterr()
    assert "torch is left out" in out
    assert "mkl computed a wrong result for f32 40x30x20 C/F/C" in err


def test_random_shapes_are_reproducible_and_of_every_kind():
    drawn = random_shapes.draw_cases(200, seed=1)
    assert drawn == random_shapes.draw_cases(200, seed=1) != random_shapes.draw_cases(200, seed=2)
    sides = [side for shape in drawn if shape.batch == 1 for side in (shape.m, shape.n, shape.k)]
    assert min(sides) == 1 and 3500 < max(sides) <= 4096 and 40 < np.median(sides) < 100
    assert sum(shape.batch > 1 for shape in drawn) == 50
    assert {shape.layout[0] for shape in drawn} == set("ntps")
    assert {shape.layout[1] for shape in drawn} == set("ntpsw")
    assert {shape.layout[2:] for shape in drawn} == {"", "t"}


def test_saved_random_results_can_be_raced_again(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(random_shapes, "LARGEST_SIDE", 20)
    drawn, raced = tmp_path / "drawn.csv", tmp_path / "raced.csv"
    flags = ["random", "--count", "16", "--peers", "numpy,blis", "--rounds", "1", "--csv"]
    assert main([*flags, str(drawn), "--draw-only"]) == main([*flags, str(raced)]) == 0
    assert cases.read_cases(drawn) == cases.read_cases(raced) == random_shapes.draw_cases(16, 1)
    ratios = [float(row["ratio"]) for row in csv.DictReader(raced.read_text().splitlines())]
    printed = re.search(r"\nall +16 +(\S+)", capsys.readouterr().out)[1]
    assert float(printed) == pytest.approx(timing.geomean(ratios), abs=0.01)


def test_a_file_that_cannot_be_written_is_refused_before_the_race(tmp_path, capsys):
    assert main(["random", "--csv", str(tmp_path / "missing" / "results.csv")]) == 1
    out, err = capsys.readouterr()
    assert "cannot write" in err and "GFLOP/s" not in out


def test_strict_cost_names_each_suites_worst_case(shapes, capsys):
    assert main(["strict", "large", "--shapes", shapes, "--rounds", "1"]) == 0
    out = capsys.readouterr().out
    costs = {
        name: float(x) for name, x in re.findall(r"^large +(\w+ \d+x\S+ \S+) .* (\S+)$", out, re.M)
    }
    worst, name = re.search(r"^large +2 +\S+ +(\S+)  (.+)$", out, re.M).groups()
    assert len(costs) == 2 and costs[name] == float(worst) == max(costs.values())


def test_the_race_against_numpy_has_a_line_per_shape(monkeypatch, capsys):
    case = cases.Case("symmetric", "matmul", 50, 50, 70, layout="na")
    monkeypatch.setitem(against_numpy.GROUPS, "symmetric", [case])
    assert main(["numpy", "overhead", "symmetric", "--rounds", "1"]) == 0
    lines = re.findall(r"^(\w+) +f\d\d (\S+) .*s +\d+\.\d\d$", capsys.readouterr().out, re.M)
    assert lines == [("overhead", "4x4x4"), ("overhead", "4x4x4"), ("symmetric", "50x50x70")]


def test_the_sweep_reports_every_curve_and_plots_them(tmp_path, capsys):
    pytest.importorskip("matplotlib", reason="the plot needs matplotlib")
    assert main(["sweep", "--points", "3", "--rounds", "1", "--plot", str(tmp_path / "p.png")]) == 0
    out = capsys.readouterr().out
    assert out.count("NumPy's speed") == 12 and "cliff(s)" in out
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("flops", "seconds", "grows", "expected"),
    [
        ([1, 2, 3, 4], [1, 2, 3, 4], True, []),
        ([1, 2, 3, 4], [5, 5, 5, 5], True, []),
        ([10, 11, 12, 13], [10, 11, 24, 26], True, [(2, 1)]),
        ([10, 11, 12, 13], [20, 22, 12, 13], True, [(0, 2), (1, 2)]),
        ([1, 1, 1, 1], [1, 2, 1.1, 1.2], False, [(1, 0)]),
    ],
)
def test_cliffs_are_found_in_both_directions(flops, seconds, grows, expected):
    assert [(i, j) for i, j, _ in sweep.suspects(flops, seconds, grows, 1.25)] == expected


def test_the_peak_loop_counts_two_flops_per_lane():
    single, double = (gemmkit._native.fma_peak(wide, 1000) for wide in (False, True))
    assert single % 2000 == 0 and single == 2 * double > 0
    assert fma_peak("f32", threads=1, rounds=1000) > 0


@pytest.mark.parametrize(
    ("case", "other_work", "seconds", "cause"),
    [
        ((50, 50, 50, "f64"), (), 2 * 50**3 / 1e10, "FMA"),
        ((50, 50, 50, "c64", "na"), (), 4 * 50**3 / 2e10, "FMA"),
        ((1, 100, 100, "f32"), (), 4 * 10200 / 1e10, "L2"),
        ((1, 100, 100, "f32"), (0, 10**5), 4 * 10200 / 1e19**0.5, "RAM"),
        ((1, 100, 100, "f32", "nw", 3), (), 4 * 10600 / 1e10, "L2"),
        ((200, 200, 200, "i8"), (), 6 * 200**2 / 1e9, "RAM"),
    ],
)
def test_the_roofline_is_the_longer_of_summing_and_reading(case, other_work, seconds, cause):
    bound = ROOFLINE.bound(cases.Inputs(cases.Case("suite", "matmul", *case)), other_work)
    assert bound == (pytest.approx(seconds), cause)


def test_the_measured_roofline_keeps_the_best_peak_and_has_a_level_for_any_size(monkeypatch):
    monkeypatch.setattr("bench.peak.fma_peak", lambda dtype, threads: 1.0)
    peak, levels = measure_roofline(1, Roofline({"f32": 0.5, "f64": 2.0}, []))
    assert peak == {"f32": 1.0, "f64": 2.0}
    assert levels[-1].capacity == np.inf and all(x.bytes_per_second > 0 for x in levels)


def test_the_shipped_suites_cover_every_type():
    shipped = cases.read_cases(Path(cases.__file__).with_name("shapes.csv"))
    assert {case.dtype for case in shipped} == set(cases.DTYPES)


@pytest.mark.parametrize(
    ("layout", "strides"),
    [
        ("nt", [(15, 5, 1), (15, 1, 5), (9, 3, 1)]),
        ("tnt", [(15, 1, 3), (15, 3, 1), (9, 1, 3)]),
        ("ps", [(54, 18, 1), (30, 6, 2), (9, 3, 1)]),
        ("sw", [(30, 10, 2), (3, 1), (9, 3, 1)]),
        ("na", [(15, 5, 1), (15, 1, 5), (9, 3, 1)]),
    ],
)
def test_in_a_case_t_means_transposed(layout, strides):
    x = cases.Inputs(cases.Case("x", "matmul", 3, 3, 5, "f32", layout, batch=2))
    assert [tuple(step // 4 for step in array.strides) for array in (x.a, x.b, x.c)] == strides
    assert np.shares_memory(x.a, x.b) == (layout == "na")


def test_a_spreadsheets_csv_reads_like_a_clean_one(shapes, tmp_path):
    saved = "\ufeff" + SHAPES.upper().replace(",", "; ").replace("\n", "\r\n;;;\r\n")
    (tmp_path / "saved.csv").write_bytes(saved.encode())
    assert cases.read_cases(tmp_path / "saved.csv") == cases.read_cases(Path(shapes))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: no column named suite"),
        (HEADER + "x,matmul,f32,1,2,1.024,2,nn", "line 2: n must be a whole number"),
        (HEADER, "lists no shapes"),
        (HEADER + "x,matmul,f8,1,2,2,2,nn", "line 2: dtype 'f8' is not one of"),
        (HEADER + "\nx,matmul,f32,1,2,0,2,nn", "line 3: batch, m, n and k must be at least 1"),
        (HEADER + "x,matmul,f32,1,2,3,2,na", "line 2: layout 'na' needs m = n, not 2 and 3"),
    ],
)
def test_a_bad_csv_is_refused_with_its_line(tmp_path, capsys, text, message):
    (tmp_path / "bad.csv").write_text(text)
    assert main(["strict", "--shapes", str(tmp_path / "bad.csv")]) == 1
    assert message in capsys.readouterr().err


def test_one_interruption_does_not_move_a_timing():
    now, durations = [0.0], iter([0.5, 0.01, 0.01, 0.3])

    def call():
        now[0] += next(durations, 0.01)

    assert timing.seconds_per_call(call, 1.0, lambda: now[0]) == pytest.approx(0.01)


def test_no_timer_always_goes_first():
    order = iter(range(6))
    assert timing.take_turns([order.__next__] * 2, 3) == [[0, 3, 4], [1, 2, 5]]


def test_the_tuners_benchmark_on_a_made_up_machine(monkeypatch, tmp_path, capsys):
    def seconds(self, probe, knobs):
        return {16: 4.0, 0: 1.0}.get(knobs.get("kc"), 1.25)

    monkeypatch.setattr(tuning.MachineBench, "seconds", seconds)
    monkeypatch.setattr(tuning, "BAD_KNOBS", {"kc": 16})
    for name, kc in (("a", 0), ("b", 128)):
        (tmp_path / name).write_text(f"GEMMKIT_KC={kc}")
    flags = ["--shapes", "7", "--rounds", "2", "--profiles", f"{tmp_path}/a", f"{tmp_path}/b"]
    assert main(["tuning", *flags]) == 0
    out, knobs = capsys.readouterr().out, len(gemmkit.tuning.knob_env_names())
    assert f"agree on {knobs - 1} of {knobs} knobs" in out
    speeds = dict(re.findall(r"^  (\w+ ?\w+) +geomean (\S+),", out, re.M))
    assert speeds == {
        "defaults again": "1.000",
        "first sweep": "1.000",
        "second sweep": "0.800",
        "bad values": "0.250",
        "recovered": "1.000",
    }


def test_the_sweep_of_install_names_each_slow_call(monkeypatch, capsys):
    def seconds(call, span):
        return 2 if gemmkit.info()["installed"] and call.func is np.vdot else 1

    monkeypatch.setattr(timing, "seconds_per_call", seconds)
    assert main(["installed", "--count", "60", "--rounds", "1"]) == 0
    out = capsys.readouterr().out
    count = int(re.search(r"\nvdot +(\d+) +2.00 +2.00\n", out)[1])
    assert f"\n{count} of 60 calls take more than 1.1 times" in out
    assert out.count("2.00  vdot") == count
