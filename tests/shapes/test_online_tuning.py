"""GEMMKIT_ONLINE_TUNING. It remembers every shape, so each test has sizes of its own.

tests/native/unit/tuning_test.cpp checks who wins a trial.
"""

import itertools
import threading
from pathlib import Path

import numpy as np
import pytest
from shapes_helpers import write_table

import gemmkit
from api.api_helpers import PRELUDE, normal, python, run_script
from gemmkit import _native
from gemmkit.shapes import load_table, read_shapes, set_online_tuning

FOLDER = str(Path(__file__).parent)


def test_no_shape_changes_its_bits_or_its_inputs():
    # A process of its own has the whole allowance of time.
    code = """
        from shapes_helpers import random_shapes
        from gemmkit.shapes import set_online_tuning
        from gemmkit._tuning.operands import Operands
        for shape in random_shapes(40, seed=6, sizes=(3, 40, 40, 300)):
            x, results = Operands(shape), set()
            for is_on in (False, True, True, False):
                set_online_tuning(is_on)
                results.add(x.result_of(x.call()).tobytes())
            assert len(results) == 1, shape
        set_online_tuning(True)
        print(gemmkit._native.online_totals()[0])
    """
    assert int(run_script(f"\n        sys.path.append({FOLDER!r}){code}")) >= 3


def test_every_entry_tries_a_new_shape_once_and_the_log_has_only_the_calls(tmp_path):
    code = """
        w = np.ones((64, 64), "f")
        def x(m): return np.ones((m, 64), "f")
        gemmkit.install()
        for _ in range(3):
            results = [gemmkit.matmul(x(20), w), gemmkit.gemm(x(21), w), x(22) @ w,
                       gemmkit.plan(x(23), w)(x(23), w), gemmkit.matmul(x(2), w),
                       *gemmkit.gemm_batched([x(24)] * 2, [w] * 2)]
            assert all((result == 64).all() for result in results)
            print(gemmkit._native.online_totals()[0])
    """
    log = tmp_path / "log"
    said = run_script(code, GEMMKIT_ONLINE_TUNING="On", GEMMKIT_LOG_SHAPES=str(log))
    assert said.split() == ["5"] * 3
    assert {x.m: x.count for x in read_shapes(log)} == {20: 3, 21: 3, 22: 3, 23: 3, 24: 6, 2: 3}


def test_a_trial_of_a_mapped_product_does_not_call_the_map():
    code = """
        from shapes_helpers import ROW_FUNCTION
        seen = []
        function = ROW_FUNCTION(lambda values, count, row, col, context: seen.append(count))
        a, b = np.ones((40, 64), "f"), np.ones((64, 64), "f")
        gemmkit.gemm_map(a, b, function=function)
        gemmkit.gemm(a, gemmkit.quantize(b, activations="int8"))
        print(gemmkit._native.online_totals()[0], sum(seen))
    """
    said = run_script(f"\n        sys.path.append({FOLDER!r}){code}", GEMMKIT_ONLINE_TUNING="1")
    assert said == f"2 {40 * 64}"


def test_trials_stop_when_they_have_had_their_time():
    code = """
        a, b = np.ones((3000, 256), "f"), np.ones((256, 256), "f")
        for calls, rows in enumerate(range(200, 3000), 1):
            gemmkit.matmul(a[:rows], b)
            trials, _, seconds = gemmkit._native.online_totals()
            if calls > trials + 20:
                break
        print(calls - trials, seconds >= 1)
    """
    assert run_script(code, GEMMKIT_ONLINE_TUNING="1") == "21 True"


def test_trials_touch_neither_c_nor_the_error_flags():
    set_online_tuning(True)
    a, b = np.full((37, 64), 2.0**60, "f"), np.full((64, 64), 2.0**60, "f")
    parent = np.ones((74, 128), "f")
    with np.errstate(all="raise"):
        before = _native.online_totals()[0]
        gemmkit.gemm(a, b, parent[::-2, ::2], beta=1)  # A few repeats would overflow.
        assert (gemmkit.matmul(a, b) == 2.0**126).all()
    assert _native.online_totals()[0] == before + 2
    assert (parent[::-2, ::2] == 2.0**126).all() and (parent == 1).sum() == 3 * 37 * 64


def test_a_shape_of_the_table_is_not_tried(tmp_path):
    load_table(write_table(tmp_path, "m=38 n=64 k=64 transposed=1"))
    set_online_tuning(True)
    assert gemmkit.info()["online_tuning"] is True
    before = _native.online_totals()
    assert gemmkit.plan(normal(38, 64), normal(64, 64)).transposed
    assert _native.online_totals() == before


def test_threads_may_meet_new_shapes_together():
    b, wrong = normal(64, 64), []
    cases = [(a, gemmkit.matmul(a, b).tobytes()) for a in (normal(m, 64) for m in range(40, 48))]

    def work():
        for a, expected in itertools.islice(itertools.cycle(cases), 200):
            if gemmkit.matmul(a, b).tobytes() != expected:
                wrong.append(len(a))

    set_online_tuning(True)
    before = _native.online_totals()[0]
    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == [] and before < _native.online_totals()[0] <= before + len(cases)


def test_a_bad_value_warns():
    done = python("-c", PRELUDE, GEMMKIT_ONLINE_TUNING="maybe")
    assert done.stderr == (
        "gemmkit: Ignoring GEMMKIT_ONLINE_TUNING='maybe': expected 0 or 1. Using 0.\n"
    )
    with pytest.raises(TypeError, match="flag must be True or False"):
        set_online_tuning("yes")
