"""Which CPUs the pool uses, how many threads it has, and what a fork sees of them."""

import ast
import ctypes.util
import os
import subprocess
import sys

import pytest
from api_helpers import python, run_script

from support.systems import not_under

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and affinity masks")

CPUS = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
OPENMP = ctypes.util.find_library("gomp")
needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
needs_openmp = pytest.mark.skipif(not OPENMP, reason="needs GCC's OpenMP runtime")

# `run_script` imports gemmkit first, and here the order of imports matters.
CHILD = """
import ctypes, os, threading, time
def load_openmp():
    ctypes.CDLL({openmp!r})
    assert len(os.sched_getaffinity(0)) < {count}, "OpenMP has not pinned this thread"
def load_gemmkit():
    global gemmkit, np
    import gemmkit, numpy as np
def multiply():
    gemmkit.matmul(*np.ones((2, 400, 400)), threads=2)
def pin(*cpus):
    os.sched_setaffinity(0, cpus)
def on_pinned_thread(*steps):
    thread = threading.Thread(target=lambda: [pin({first}), *(step() for step in steps)])
    thread.start(), thread.join()
{steps}
multiply()
time.sleep(0.05)  # A worker narrows its mask for a moment, to leave its caller's CPU.
tasks = [t for t in os.listdir("/proc/self/task") if int(t) != os.getpid()]
workers = [int(t) for t in tasks if open(f"/proc/self/task/{{t}}/comm").read() == "gemmkit\\n"]
masks = [sorted(os.sched_getaffinity(t)) for t in workers]
print((gemmkit.get_num_threads(), masks, len(gemmkit.info()["topology"])))
"""


def threads_and_masks(steps, cpus=CPUS, **variables):
    """Return the default thread count and each worker's CPUs, in a process started on `cpus`."""
    code = CHILD.format(steps=steps, openmp=OPENMP, first=CPUS[0], count=max(len(cpus), 2))
    command = [sys.executable, "-c", code]
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("GEMMKIT_", "OMP_", "GOMP_"))}
    printed = subprocess.check_output(
        ["taskset", "-c", ",".join(map(str, cpus)), *command], env=kept | variables, text=True
    )
    threads, masks, groups = ast.literal_eval(printed)
    # Among several groups of cores, a free worker has whichever its caller was in.
    return threads, [cpus if groups > 1 and len(mask) > 1 else mask for mask in masks]


@pytest.fixture(scope="module")
def unpinned():
    threads, masks = threads_and_masks("load_gemmkit()")
    assert masks == [CPUS]
    return threads, masks


@needs_two_cpus
@needs_openmp
@pytest.mark.parametrize(
    ("steps", "variables"),
    [
        ("load_openmp(), load_gemmkit()", {"OMP_PROC_BIND": "true", "OMP_PLACES": "threads"}),
        ("load_gemmkit(), load_openmp()", {"OMP_PROC_BIND": "true", "OMP_PLACES": "threads"}),
        ("load_openmp(), load_gemmkit()", {"GOMP_CPU_AFFINITY": " ".join(map(str, CPUS))}),
        (
            "load_gemmkit(), multiply(), load_openmp(), os.fork() or os._exit(0)",
            {"OMP_PLACES": "threads"},
        ),
    ],
)
def test_openmp_pins_the_main_thread_but_not_the_pool(unpinned, steps, variables):
    assert threads_and_masks(steps, **variables) == unpinned


@needs_two_cpus
def test_a_pinned_thread_that_comes_first_does_not_confine_the_pool(unpinned):
    assert threads_and_masks("on_pinned_thread(load_gemmkit, multiply)") == unpinned


@needs_two_cpus
def test_the_pool_spreads_once_the_process_has_more_cpus(unpinned):
    steps = f"load_gemmkit(), pin({CPUS[0]}), multiply(), pin(*{CPUS}), time.sleep(0.11)"
    assert threads_and_masks(steps) == unpinned


@needs_two_cpus
def test_the_pool_leaves_the_cpus_that_the_process_gives_up():
    steps = f"load_gemmkit(), multiply(), pin({CPUS[-1]}), time.sleep(0.11)"
    assert threads_and_masks(steps)[1] == [[CPUS[-1]]]


def test_the_topology_has_the_cores_of_the_default_threads():
    code = "info = gemmkit.info(); print((info['threads'], info['topology']))"
    threads, groups = ast.literal_eval(run_script(code, GEMMKIT_NUM_THREADS="", OMP_NUM_THREADS=""))
    assert sum(group["cores"] for group in groups) == threads
    assert [sorted(group) for group in groups] == [["class", "cores", "node"]] * len(groups)
    assert groups[0]["class"] == 0


@needs_two_cpus
@needs_openmp
@pytest.mark.parametrize(
    ("cpu", "variables"),
    [
        (-1, {}),
        (-1, {"OMP_PROC_BIND": "true"}),
        (0, {"GOMP_CPU_AFFINITY": " ".join(map(str, CPUS))}),
    ],
)
def test_taskset_is_obeyed(cpu, variables):
    found = threads_and_masks("load_openmp(), load_gemmkit()", [CPUS[cpu]], **variables)
    assert found == (1, [[CPUS[cpu]]])


@needs_two_cpus
@needs_openmp
def test_a_program_that_confines_itself_is_obeyed():
    # NumPy's idle threads and OpenMP's places still have every CPU.
    steps = f"import numpy; load_openmp(), pin({CPUS[-1]}), load_gemmkit()"
    assert threads_and_masks(steps, OMP_PLACES="threads") == (1, [[CPUS[-1]]])


def workers_after(code, **variables):
    """Return how many threads the pool has after `code`, where the default would be four."""
    setup = "a, b = np.ones((2, 300, 300)); gemmkit.install()\n"
    variables = {"OMP_NUM_THREADS": "4", "OPENBLAS_NUM_THREADS": "", **variables}
    code = f"{setup}{code}\nprint(gemmkit._native.pool_thread_count())"
    return int(run_script(code, GEMMKIT_PAR_MNK_PER_WORKER="1", **variables))


@pytest.mark.parametrize(
    ("code", "variables", "workers"),
    [
        ("a @ b", {}, 3),
        ("a @ b", {"OPENBLAS_NUM_THREADS": "1"}, 0),
        ("a @ b", {"MKL_NUM_THREADS": "2"}, 1),
        ("a @ b", {"MKL_NUM_THREADS": "9"}, 3),
        ("a @ b", {"MKL_NUM_THREADS": "1", "GEMMKIT_NUM_THREADS": "3"}, 2),
        ("gemmkit.set_num_threads(3); a @ b", {"MKL_NUM_THREADS": "1"}, 2),
        ("gemmkit.matmul(a, b)", {"MKL_NUM_THREADS": "1"}, 3),
    ],
)
def test_a_blas_variable_limits_the_products_that_install_takes_over(code, variables, workers):
    assert workers_after(code, **variables) == workers


def test_a_blas_variable_holds_again_after_a_limit_of_threadpoolctl():
    pytest.importorskip("threadpoolctl")
    code = "import threadpoolctl\nwith threadpoolctl.threadpool_limits(2): a @ b\na @ b"
    assert workers_after(code, MKL_NUM_THREADS="1") == 1


@pytest.mark.parametrize(("limit", "workers"), [("1", "0"), ("2", "1")])
def test_a_blas_variable_limits_the_launcher(tmp_path, limit, workers):
    script = tmp_path / "program.py"
    script.write_text(
        "import numpy as np, gemmkit\n"
        "np.ones((300, 300)) @ np.ones((300, 300))\n"
        "print(gemmkit._native.pool_thread_count())"
    )
    variables = {"OMP_NUM_THREADS": "4", "GEMMKIT_PAR_MNK_PER_WORKER": "1"}
    done = python("-m", "gemmkit", "run", script, OPENBLAS_NUM_THREADS=limit, **variables)
    assert done.stdout.strip() == workers


@not_under("qemu", "has a thread of its own")
def test_a_fork_finds_no_idle_worker_and_both_sides_get_new_ones():
    # Python 3.12 and later count the threads just after the fork, and warn if there are others.
    printed = run_script(
        """
        import warnings
        warnings.simplefilter("always")
        a, counts = np.ones((300, 300)), set()
        def has_workers():
            c = gemmkit.matmul(a, a.copy(), threads=3)
            return (c == 300).all() and gemmkit._native.pool_thread_count() == 2
        for _ in range(20):
            assert has_workers()
            if (child := os.fork()) == 0:
                os._exit(0 if has_workers() else 1)
            counts.add((len(os.listdir("/proc/self/task")), os.waitpid(child, 0)[1]))
        print(counts)
        """,
        GEMMKIT_PAR_MNK_PER_WORKER="1",
    )
    assert printed == "{(1, 0)}"
