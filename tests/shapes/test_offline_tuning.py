"""`gemmkit-shapes tune`. Where a verdict matters, a made-up clock decides it."""

import dataclasses
import itertools
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from shapes_helpers import command, random_shapes, write_table

import gemmkit
from gemmkit._tuning import timing
from gemmkit._tuning.operands import Operands
from gemmkit._tuning.predict import rank
from gemmkit._tuning.tables.search import search
from gemmkit._tuning.tables.table import update_table
from gemmkit.shapes import Shape, TableEntry, load_table, read_table, tune

SHAPE = Shape(24, 40, 300, threads=1)
LIST = "m,n,k,count\n24,40,300,5\n8,8,8,1\n16,24,32,9\n"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.table"


@pytest.fixture
def pretend(monkeypatch):
    """Makes each plan take `cost(plan)` seconds, and returns the list of those timed."""

    def install(cost, cost_in_program=None, cost_when_cold=None):
        timed = []

        def seconds_per_call(call, span):
            if not isinstance(call.func, gemmkit.Plan):  # It runs on copies of the operands.
                return (cost_when_cold or cost)(call.args[-1])
            timed.append(call.func)
            return cost(call.func)

        def seconds_in_program(call, span, other_work):
            timed.append(call.func)
            return (cost_in_program or cost)(call.func)

        monkeypatch.setattr(timing, "seconds_in_program", seconds_in_program)
        monkeypatch.setattr(timing, "seconds_per_call", seconds_per_call)
        return timed

    return install


def ranked(shape=SHAPE):
    operands = Operands(shape)
    return rank(operands.shape)


def favouring(candidate, gain=2):
    return lambda plan: 1e-4 / gain if plan.as_dict() == candidate.plan else 1e-4


def test_real_timings_give_a_table_that_loads_and_is_right(out):
    shapes = [x for x in random_shapes(24, seed=5, sizes=(3, 40, 130)) if x.threads == 1]
    entries = tune(shapes, out, top=3)
    assert {entry.shape for entry in entries} == set(shapes)
    assert all(0 < x.after <= x.before and bool(x.choices) == (x.after < x.before) for x in entries)
    load_table(out)
    for operands in map(Operands, shapes):
        assert operands.is_right(operands.call())


def test_the_top_few_or_all_are_timed_and_the_fastest_wins(out, pretend):
    candidates = ranked()
    last = next(x for x in reversed(candidates) if x.choices)
    timed = pretend(favouring(last))
    [entry] = tune([SHAPE], out, top=3)
    assert (entry.choices, entry.top) == ({}, 3) and len(set(timed)) in (3, 4)

    [entry] = tune([SHAPE], out, exhaustive=True)
    assert (entry.before, entry.after, entry.top) == (1e-4, pytest.approx(5e-5), None)
    assert len(set(timed)) == len(candidates)
    load_table(out)
    assert Operands(SHAPE).plan().as_dict() == last.plan

    load_table(None)
    [kept] = tune([SHAPE], out, top=1, again=True)
    assert kept.choices == entry.choices


def test_noise_wins_nothing(pretend):
    rng = random.Random(0)
    pretend(lambda plan: 1e-4 * rng.lognormvariate(0, 0.03))
    assert [search(SHAPE).choices for _ in range(40)] == [{}] * 40


@pytest.mark.parametrize(("gain", "wins"), [(1.02, False), (1.04, True)])
def test_a_winner_needs_a_margin(pretend, gain, wins):
    pretend(favouring(next(x for x in ranked() if x.choices), gain))
    assert bool(search(SHAPE).choices) == wins


@pytest.mark.parametrize(("seconds", "workers"), [(8e-6, 1), (2e-5, 2)])
def test_a_short_product_gets_no_more_workers(pretend, seconds, workers):
    pretend(lambda plan: seconds / plan.workers)
    shape = Shape(32, 64, 32, threads=2)
    with gemmkit.tuning.override(parallel_threshold=10**9, gemv_parallel_bytes=10**9):
        choices = search(shape, also=[{"workers": 2}]).choices
        assert Operands(shape).plan(**choices).workers == workers


@pytest.mark.parametrize(("gain", "wins"), [(1.16, False), (1.4, True)])
def test_fewer_workers_need_a_wide_margin(pretend, gain, wins):
    pretend(lambda plan: 1e-4 / gain if plan.workers == 1 else 1e-4)
    shape = Shape(256, 256, 256, threads=2)
    assert Operands(shape).plan().workers == 2
    assert bool(search(shape, also=[{"workers": 1}]).choices) == wins


def test_a_plan_that_was_lucky_in_the_search_loses_afresh(pretend):
    lucky, calls = next(x for x in ranked() if x.choices), itertools.count()
    pretend(lambda plan: 5e-5 if plan.as_dict() == lucky.plan and next(calls) < 16 else 1e-4)
    assert search(SHAPE).choices == {} and next(calls) > 16


@pytest.mark.parametrize(("logged", "wins"), [(1e-4, True), (3e-4, False)])
def test_a_program_with_cold_operands_gets_no_plan_that_loses_there(pretend, logged, wins):
    shape = Shape(2, 256, 256, threads=1, count=10, seconds=10 * logged)
    favourite = next(x for x in ranked(shape) if x.choices)
    pretend(favouring(favourite), cost_when_cold=favouring(favourite, 0.9))
    assert bool(search(shape).choices) == wins


@pytest.mark.parametrize(("gain", "wins"), [(1, True), (0.8, False)])
def test_a_plan_that_wins_only_in_a_loop_is_not_kept(pretend, gain, wins):
    favourite = next(x for x in ranked() if x.choices)
    pretend(favouring(favourite), favouring(favourite, gain))
    assert bool(search(SHAPE).choices) == wins


def test_a_winner_with_a_wrong_result_is_left_out(pretend, monkeypatch):
    wrong = next(x for x in ranked() if x.choices)
    pretend(favouring(wrong))
    bind = Operands.bind

    def faulty(operands, plan):
        def call():
            bind(operands, plan)()[-1, -1] += 0.01 * (plan.as_dict() == wrong.plan)

        call.func = plan
        return call

    monkeypatch.setattr(Operands, "bind", faulty)
    with pytest.warns(RuntimeWarning, match="gives a wrong result for 24x40x300"):
        assert search(SHAPE).choices == {}


def test_same_bits_keeps_the_results(out, pretend):
    pretend(favouring(next(x for x in ranked() if not x.same_bits)))
    assert tune([SHAPE], out, exhaustive=True, same_bits=True)[0].choices == {}
    assert tune([SHAPE], out, exhaustive=True, again=True)[0].choices


def test_other_threads_are_tuned_within_the_bits_of_the_table(tmp_path, pretend):
    out = write_table(tmp_path, "m=24 n=40 k=300 threads=7 form=chain kc=56")
    pretend(lambda plan: 1e-6 if plan.kc != 56 else 5e-5 if plan.transposed else 1e-4)
    [entry] = tune([SHAPE], out, exhaustive=True)
    assert (entry.choices["kc"], entry.choices["transposed"]) == (56, 1)
    assert len(read_table(out)) == 2


def test_the_budget_goes_to_the_costliest_shapes_and_the_next_run_continues(
    out, pretend, monkeypatch
):
    timed = pretend(lambda plan: 1e-4)
    monkeypatch.setattr(time, "monotonic", lambda: 0.002 * len(timed))
    shapes = [Shape(m, 40, 64, threads=1, count=10**6, seconds=m) for m in range(10, 30)]
    first = tune(shapes, out, budget=1)
    assert time.monotonic() <= 1 and 2 < len(first) < 20
    assert [entry.shape.m for entry in first] == list(range(29, 29 - len(first), -1))
    seen = []
    entries = tune(shapes, out, progress=lambda *x: seen.append(x))
    finished = [entry for entry in first if entry.top == 8]
    assert entries[: len(finished)] == finished and len(entries) == 20
    left = 20 - len(finished)
    assert seen == [(i + 1, left, entry) for i, entry in enumerate(entries[-left:])]


@pytest.mark.parametrize("timings", range(2, 200, 9))
def test_the_budget_holds_when_every_challenger_is_tried_and_loses(
    out, pretend, monkeypatch, timings
):
    default = next(x.plan for x in ranked() if not x.choices)
    # They gain too little time to be kept, which only a whole duel shows.
    timed = pretend(lambda plan: 4e-8 if plan.as_dict() == default else 2e-8)
    monkeypatch.setattr(time, "monotonic", lambda: 0.002 * len(timed))
    entries = tune([Shape(24, 40, 300, threads=1, seconds=1e-8)], out, budget=0.002 * timings)
    assert len(timed) <= timings
    assert entries or timings < 150


def test_the_command_prints_before_and_after(tmp_path, out, capsys, pretend):
    (tmp_path / "list.csv").write_text(LIST)
    pretend(favouring(next(x for x in ranked() if x.choices)))
    arguments = ("tune", tmp_path / "list.csv", "--out", out, "--threads", 1)
    for earlier in (0, 3):
        status, said, err = command(capsys, *arguments)
        rows = [line.split() for line in said.splitlines()[5:8]]
        assert (status, err, said.count("earlier run")) == (0, "", earlier)
        assert rows[0][:6] == ["100", "us", "50", "us", "2.00x", "24x40x300"]
        assert rows[2][4:10] == ["1.00x", "8x8x8", "C/C/C", "float32", "threads=1", "default"]
        assert "1 of 3 shape(s) got faster, by 2.00x as a geometric mean." in said
        assert "All timed products together should run 1.20x as fast" in said


@pytest.mark.parametrize("same_bits", [False, True])
def test_the_command_marks_a_plan_that_changes_bits(tmp_path, out, capsys, pretend, same_bits):
    (tmp_path / "list.csv").write_text("m,n,k,threads\n24,40,300,1\n")
    pretend(favouring(next(x for x in ranked() if x.choices and x.same_bits == same_bits)))
    said = command(capsys, "tune", tmp_path / "list.csv", "--out", out, "--exhaustive")[1]
    assert "2.00x" in said and ("changes bits" in said) != same_bits


WHOLE = "The whole program should run 1.11x as fast: products took 40% of its 10 s."
PRODUCTS = "All logged products together should run 1.33x as fast."


@pytest.mark.parametrize(
    ("program", "products", "promise"),
    [(10, 4, WHOLE), (None, None, PRODUCTS), (10, 2, PRODUCTS), (3, 4, PRODUCTS)],
    ids=["known", "killed", "one of two killed", "threads"],
)
def test_the_gain_is_that_of_the_whole_program_if_its_time_is_known(
    tmp_path, out, capsys, pretend, program, products, promise
):
    lines = ["gemmkit-log 2", f"{SHAPE.record()} count=20000 seconds=2"]
    lines.append("m=8 n=8 k=8 threads=1 count=20000 seconds=2")
    if program:
        lines.append(f"program_seconds={program:.9f} product_seconds={products:.9f}")
    (tmp_path / "log").write_text("\n".join(lines) + "\n")
    pretend(favouring(next(x for x in ranked() if x.choices)))
    assert promise in command(capsys, "tune", tmp_path / "log", "--out", out)[1]


@pytest.mark.parametrize(
    "fields",
    [
        {"mapped": True},
        {"layout": "tpt", "bits": 4, "group": 32, "offsets": True},
        {"layout": "tpt", "bits": 8, "group": 32, "activations": "int8"},
    ],
    ids=["map", "offsets", "int8 activations"],
)
def test_a_map_offsets_and_int8_activations_are_tuned_too(out, pretend, fields):
    shape = Shape(256, 512, 256, threads=2, **fields)
    pretend(lambda plan: 1e-3 * plan.workers)
    update_table(out, [TableEntry(shape, {"workers": 1})])  # It joins the model's candidates.
    [entry] = tune([shape], out, top=2)
    assert entry.before == pytest.approx(2 * entry.after)
    operands = Operands(shape)
    assert operands.plan().workers == 2
    load_table(out)
    assert operands.plan().workers == 1 and operands.is_right(operands.call())
    plain = dataclasses.replace(shape, mapped=False, offsets=False, activations="")
    assert Operands(plain).plan().workers == 2


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_a_stopped_run_continues(tmp_path, out, pretend, capsys, name):
    (tmp_path / "list.csv").write_text("m,n,k\n" + "".join(f"{m},9,9\n" for m in range(1, 31)))
    arguments = ["tune", str(tmp_path / "list.csv"), "--out", str(out), "--threads", "1"]
    with subprocess.Popen(
        [sys.executable, "-m", "gemmkit.shapes", *arguments],
        env={**os.environ, "GEMMKIT_LOG_SHAPES": str(tmp_path / "log")},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not out.exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(getattr(signal, name))
        _, err = process.communicate()
    if name == "SIGINT":
        assert process.returncode == 130 and "Run it again to continue." in err
    saved = read_table(out)
    assert 0 < len(saved) < 30
    assert (tmp_path / "log").read_text() == "gemmkit-log 2\n"

    pretend(lambda plan: 1e-4)
    assert command(capsys, *arguments)[1].count("earlier") == len(saved)
    assert read_table(out)[: len(saved)] == saved and len(read_table(out)) == 30


def test_only_a_table_is_ever_overwritten(tmp_path, capsys):
    shapes = tmp_path / "list.csv"
    shapes.write_text(LIST)
    for out, cause in ((shapes, "this is not a tuning table"), (tmp_path, "it is a directory")):
        status, said, err = command(capsys, "tune", shapes, "--out", out)
        assert (status, said) == (1, "") and cause in err and str(out) in err
    assert shapes.read_text() == LIST


@pytest.mark.parametrize(
    ("shape", "cause"),
    [(Shape(8, 8, 8, threads=1024), "more threads"), (Shape(2**20, 2**20, 2**20), "memory")],
)
def test_a_shape_that_this_machine_cannot_time_is_skipped(out, pretend, shape, cause):
    pretend(lambda plan: 1e-4)
    with pytest.warns(RuntimeWarning, match=f"Skipping .*{cause}"):
        assert [entry.shape for entry in tune([shape, SHAPE], out)] == [SHAPE]


def test_strict_mode_is_tuned_for_when_it_is_on(tmp_path, out, capsys, pretend):
    (tmp_path / "list.csv").write_text(LIST)
    pretend(lambda plan: 5e-5 if plan.transposed else 1e-4)
    a, b = np.random.default_rng(0).random((2, 300, 300), "f")
    a, b = a[:24].copy(), b[:, :40].copy()
    with gemmkit.strict():
        expected = gemmkit.matmul(a, b).tobytes()
        command(capsys, "tune", tmp_path / "list.csv", "--out", out, "--exhaustive")
        load_table(out)
        assert gemmkit.plan(a, b).transposed and gemmkit.matmul(a, b).tobytes() == expected


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"shapes": "list.csv"}, "read_shapes"),
        ({"shapes": [(1, 2, 3)]}, "only Shape, not tuple"),
        ({"top": 0}, "top must be between 1"),
        ({"budget": 0}, "budget must be more than 0"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(out, arguments, error):
    with pytest.raises((TypeError, ValueError), match=error):
        tune(**{"shapes": [SHAPE], "out": out, **arguments})
    assert not out.exists()
