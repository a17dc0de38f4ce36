"""Many threads at once, which on a free-threaded Python no lock keeps apart."""

import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from api_helpers import run_script

import gemmkit as gk
import gemmkit.shapes

THREADS, ROUNDS = 8, 60
# More sizes than a thread's cache has Plans, and a few that reach the pool.
SIZES = [(m, k, n) for m in range(1, 7) for k in (1, 3, 8, 17, 40) for n in range(1, 7)]
SIZES += [(96, 300, 80), (2, 700, 500)]


def together(*jobs):
    """Run each job(rng) ROUNDS times on a thread of its own, and raise what any raises."""
    start = threading.Barrier(len(jobs))

    def repeat(seed, job):
        rng = np.random.default_rng(seed)
        start.wait()
        for _ in range(ROUNDS):
            job(rng)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(len(jobs)) as pool:
            list(pool.map(repeat, range(len(jobs)), jobs))
    finally:
        sys.setswitchinterval(interval)


def operands(rng):
    m, k, n = SIZES[rng.integers(len(SIZES))]
    return rng.integers(-4, 5, (m, k)).astype("f"), rng.integers(-4, 5, (k, n)).astype("f")


def multiply_every_way(rng):
    a, b = operands(rng)
    exact = np.einsum("ik,kj", a, b)
    results = [gk.matmul(a, b), gk.gemm(a, b), a @ b, gk.plan(a, b)(a, b)]
    results += [gk.gemm_fused(a, gk.pack_rhs(b)), *gk.gemm_batched([a, a], [b, b])]
    assert all(np.array_equal(result, exact) for result in results)


@pytest.mark.skipif(
    not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python always has a GIL"
)
def test_the_import_leaves_the_gil_off():
    assert run_script("print(sys._is_gil_enabled())").strip() == "False"


def test_products_while_settings_and_loops_change():
    def change_settings(rng):
        gk.set_num_threads(int(rng.integers(1, 5)))
        gk.set_strict(bool(rng.integers(2)))

    def change_loops(_):
        gk.install()
        gk.uninstall()

    threads, strict = gk.get_num_threads(), gk.get_strict()
    try:
        together(change_settings, change_loops, change_loops, *[multiply_every_way] * THREADS)
    finally:
        gk.set_num_threads(threads)
        gk.set_strict(strict)


def test_products_while_the_tuning_state_changes(tmp_path):
    def change(rng):
        gk.shapes.set_online_tuning(bool(rng.integers(2)))
        gk.shapes.load_table(None)

    try:
        with gk.shapes.capture(tmp_path / "log"):
            together(change, change, *[multiply_every_way] * 4)
    finally:
        gk.shapes.set_online_tuning(False)
    assert sum(shape.count for shape in gk.shapes.read_shapes(tmp_path / "log")) >= 4 * ROUNDS * 6


def test_each_thread_gets_the_bits_of_its_own_settings():
    a, b = np.random.default_rng(0).standard_normal((2, 40, 600), np.float32)
    expected = {}
    for kc in range(8, 8 + THREADS):
        with gk.tuning.override(kc=kc):
            expected[kc] = gk.matmul(a, b.T)
    assert len({result.tobytes() for result in expected.values()}) == THREADS

    def with_depth(kc):
        def job(_):
            with gk.tuning.override(kc=kc):
                assert np.array_equal(gk.matmul(a, b.T), expected[kc])

        return job

    together(*map(with_depth, expected))


def test_threads_share_a_plan_and_a_packed_operand():
    a, b = np.random.default_rng(0).standard_normal((2, 70, 70), np.float32)
    packed = gk.pack_rhs(b)
    plan = gk.plan(a, packed)
    expected = plan(a, packed)

    def job(_):
        assert np.array_equal(plan(a, packed), expected)
        assert np.array_equal(packed.unpack(), b)

    together(*[job] * THREADS)
