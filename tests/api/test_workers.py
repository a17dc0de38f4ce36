"""Whatever decides the bits reaches worker processes, however they are started."""

import multiprocessing
import textwrap

import pytest
from api_helpers import python, run_script

PROGRAM = """
import multiprocessing, os, sys
from concurrent.futures import ProcessPoolExecutor
import numpy as np
import gemmkit
from gemmkit import shapes, tuning

def state():
    a = np.random.default_rng(0).standard_normal((9, 700), np.float32)
    info = gemmkit.info()
    return info["strict"], info["knobs"], info["installed"], gemmkit.plan(a, a[:8].T).kc

def in_worker(function, *arguments):
    if sys.argv[1] == "joblib":
        from joblib.externals.loky import ProcessPoolExecutor as Pool
        pool = Pool(1)
    else:
        pool = ProcessPoolExecutor(1, multiprocessing.get_context(sys.argv[1]))
    with pool:
        return pool.submit(function, *arguments).result(200)

def start_strict_worker():
    gemmkit.set_strict(True)
    return in_worker(gemmkit.get_strict)

if __name__ == "__main__":
"""
STEPS = """
assert in_worker(start_strict_worker)  # A fork server is running from here on.
before = state()
entry = shapes.TableEntry(shapes.Shape(9, 8, 700, layout="tnt"), {"form": "chain", "kc": 56})
from gemmkit._tuning.tables.table import update_table
update_table("table", [entry])
shapes.load_table("table")
os.remove("table")
with open("profile", "w") as file:
    file.write("GEMMKIT_SMALL_MN_DIM=7")
tuning.load("profile")
tuning.set_fast_math(1)
with gemmkit.install(), tuning.override(deep_kc_bytes=4096):
    assert state()[3] == 56
    assert in_worker(in_worker, state) == state()
gemmkit.set_strict(True)
shapes.load_table(None)
assert in_worker(state) == state() != before
"""


@pytest.mark.parametrize("method", [*multiprocessing.get_all_start_methods(), "joblib"])
def test_workers_and_their_workers_have_the_settings(method, tmp_path):
    if method in ("joblib", "loky"):
        pytest.importorskip("joblib")
    (tmp_path / "main.py").write_text(PROGRAM + textwrap.indent(STEPS, "    "))
    done = python("main.py", method.replace("loky", "joblib"), cwd=tmp_path)
    assert done.returncode == 0, done.stderr


def test_a_worker_takes_the_settings_of_its_start_and_imports_gemmkit_only_for_them():
    printed = run_script(
        """
        from multiprocessing import get_context
        code = "import sys; print('gemmkit' in sys.modules and sys.modules['gemmkit'].get_strict())"
        idle = "import sys; print('gemmkit' in sys.modules)"
        workers = [get_context("spawn").Process(target=exec, args=(x,)) for x in (idle, code)]
        for worker in workers:
            worker.start()
            worker.join()
            gemmkit.set_strict(True)
        """
    )
    assert printed.split() == ["False", "True"]


def test_joblib_renews_its_workers_when_the_settings_change_and_only_then():
    pytest.importorskip("joblib")
    run_script(
        """
        from joblib import Parallel, delayed
        from joblib.externals.loky import reusable_executor
        def ask():
            [is_strict] = Parallel(2)([delayed(gemmkit.get_strict)()])
            return is_strict, reusable_executor._executor
        before = ask()
        assert ask() == before and not before[0]
        with gemmkit.strict():
            inside = ask()
            assert ask() == inside and inside[0]
        assert not ask()[0]
        """
    )
