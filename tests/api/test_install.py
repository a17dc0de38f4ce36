"""install(), `python -m gemmkit run` and threadpoolctl."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from api_helpers import normal, ones, python, refuses, run_script, small_integers
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import gemmkit as gk
from gemmkit import _native, shapes


@pytest.fixture
def installed():
    with gk.install():
        yield


def products_in(call):
    before = _native.loop_totals()[0]
    call()
    return _native.loop_totals()[0] - before


def is_installed():
    return products_in(lambda: ones(2, 2) @ ones(2, 2)) == 1


def test_installing_and_uninstalling():
    assert not is_installed()
    with pytest.raises(KeyError), gk.install():
        with gk.install():
            assert is_installed()
        assert is_installed()
        raise KeyError
    assert not is_installed()
    gk.install(), gk.install()
    assert is_installed()
    gk.uninstall(), gk.uninstall()
    assert not is_installed()


def test_overlapping_blocks_last_until_the_last_one_ends():
    first, second = gk.install(), gk.install()
    first.__exit__(None, None, None)
    assert is_installed()
    second.__exit__(None, None, None)
    assert not is_installed()
    with gk.install():
        gk.uninstall()
        assert not is_installed()
        later = gk.install()
    with later:
        assert is_installed()
    assert not is_installed()


@pytest.mark.parametrize("uninstalls", [False, True])
def test_many_threads_install_at_once(uninstalls):
    run_script(
        f"""
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-5)
        x, w = np.random.default_rng(0).standard_normal((2, 3, 1000), "f")
        numpys, strict = x @ w.T, gemmkit.matmul(x, w.T, strict=True)
        assert not np.array_equal(numpys, strict)
        allowed = [strict, numpys] if {uninstalls} else [strict]
        def work(number):
            for _ in range(60):
                with gemmkit.install(), gemmkit.strict():
                    if {uninstalls} and number == 0:
                        gemmkit.uninstall()
                    product = x @ w.T
                    assert any(np.array_equal(product, bits) for bits in allowed)
        list(ThreadPoolExecutor(4).map(work, range(4)))
        with gemmkit.strict():
            assert np.array_equal(x @ w.T, numpys)
        """
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_while_another_thread_installs_can_install():
    run_script(
        """
        import signal, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        def keep_installing():
            while True:
                with gemmkit.install():
                    pass
        threading.Thread(target=keep_installing, daemon=True).start()
        for _ in range(5):
            time.sleep(0.002)
            if os.fork() == 0:
                signal.alarm(60)
                gemmkit.uninstall(), gemmkit.install()
                os._exit(0)
            assert os.wait()[1] == 0
        """
    )


@pytest.mark.parametrize("fault", ["not a ufunc", "never called"])
def test_a_numpy_where_it_cannot_work_is_left_unchanged(monkeypatch, fault):
    with monkeypatch.context() as patch:
        if fault == "not a ufunc":
            patch.setattr(np, "matmul", np.dot)
        else:
            patch.setattr(_native, "loop_totals", lambda: (0, 0.0))
        with refuses(
            RuntimeError,
            f"Cannot replace the loops of np.matmul in NumPy {np.__version__}. "
            "Call gemmkit.matmul instead.",
        ):
            gk.install()
    assert not is_installed()


@pytest.mark.parametrize("dtype", "?bBhHiIlLqQefdFD")
def test_every_type_and_shape_gives_what_numpy_gave(dtype):
    shapes = [((5, 7), (7, 3)), ((7,), (7,)), ((4, 5, 7), (7,)), ((2, 1, 5, 7), (3, 7, 2))]
    for shape_a, shape_b in [*shapes, ((3, 0), (0, 2))]:
        a, b = small_integers(*shape_a, dtype=dtype)[::-1], small_integers(*shape_b, dtype=dtype)
        expected = a @ b
        with gk.install():
            assert products_in(lambda: assert_array_equal(a @ b, expected, strict=True))  # noqa: B023


def test_it_has_the_bits_and_the_settings_of_gemmkit(installed):
    a, b = normal(70, 900), normal(80, 900).T
    for strict in (False, True):
        with gk.strict(strict):
            assert_array_equal(a @ b, gk.matmul(a, b))


def test_what_it_reaches_and_what_it_does_not(installed):
    a = ones(3, 3)
    assert products_in(lambda: np.linalg.matrix_power(a, 4)) == 2
    assert products_in(lambda: a.copy().__imatmul__(a)) == 1
    assert products_in(lambda: ones(5, 3, 3) @ a) == 5
    assert products_in(lambda: (np.dot(a, a), np.tensordot(a, a), np.cov(a), np.inner(a, a))) == 0


def test_what_is_left_to_numpy(installed):
    dense = ones(200, 200, dtype="?")
    assert products_in(lambda: assert_array_equal(dense @ dense, dense)) == 0
    row = ones(3)
    a, out = ones(3, 3), as_strided(row, (3, 3), (0, 4))
    with gk.strict(False):
        assert products_in(lambda: np.matmul(a, a, out)) == 0
    message = "A strict product needs an out whose elements share no memory."
    with gk.strict(), refuses(ValueError, message):
        np.matmul(a, a, out)


@pytest.mark.parametrize("dtype", "efd")
def test_errstate(installed, dtype):
    with np.errstate(all="raise"):
        for m, k, n in [(1, 3, 5), (7, 5, 3), (33, 17, 19), (131, 300, 77)]:
            a, b = ones(m, k, dtype=dtype), ones(k, n, dtype=dtype)
            assert (a @ b == k).all()
            a[-1, -1] = b[0, 0] = np.inf
            assert (a @ b)[-1, 0] == np.inf
        # NumPy calls the loop once for each outer matrix, and only the first overflows.
        stack = ones(3, 4, 200, 200, dtype=dtype)[:, :2]
        stack[0, 0, -1, -1] = np.finfo(dtype).max
        with pytest.raises(FloatingPointError, match="overflow encountered in matmul"):
            stack @ stack


def test_a_deep_product_with_a_small_result_releases_the_gil():
    printed = run_script(
        """
        gemmkit.install()
        deep = np.broadcast_to(np.float32(1), (4, 10**15))
        threading.Thread(target=lambda: deep @ deep.T, daemon=True).start()
        time.sleep(0.05)
        print("running", flush=True)
        os._exit(0)
        """
    )
    assert printed == "running"


def test_numpys_own_tests_pass(tmp_path):
    core = Path(np.__file__).parent / "_core" / "tests"
    if not core.exists():
        pytest.skip("this NumPy was installed without its tests")
    classes = ("TestMatmul", "TestMatmulOperator", "TestMatmulInplace", "test_matmul_axes")
    (tmp_path / "pytest.ini").touch()
    done = python(
        *("-m", "gemmkit", "run", "--report", "-m", "pytest", "-q", "-c", "pytest.ini"),
        *("--noconftest", "--assert=plain", "-pno:cacheprovider"),
        *(f"{core / 'test_multiarray.py'}::{name}" for name in classes),
        *(core / "test_einsum.py", core.parents[1] / "linalg" / "tests" / "test_linalg.py"),
        *("-m", "not slow"),
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stdout
    assert re.search(r"gemmkit: [\d,]{3,} products", done.stderr)


def test_run_gives_a_script_its_arguments_its_directory_and_its_exit_status(tmp_path):
    (tmp_path / "neighbour.py").write_text("SIZE = 3")
    script = tmp_path / "job.py"
    script.write_text(
        "import sys, numpy, neighbour\n"
        "numpy.ones((5, 3, 3)) @ numpy.ones(neighbour.SIZE)\n"
        "print(__name__, sys.argv[1:])\n"
        "sys.exit(7)\n"
    )
    done = python("-m", "gemmkit", "run", "--report", script, "-m", "--report", "-h")
    assert (done.returncode, done.stdout) == (7, "__main__ ['-m', '--report', '-h']\n")
    assert re.fullmatch(r"gemmkit: 5 products in [\d.]+ s, of [\d.]+ s in all\n", done.stderr)
    assert python("-m", "gemmkit", "run", script).stderr == ""
    done = python("-m", "gemmkit", "run", "missing.py")
    assert (done.returncode, done.stderr.splitlines()[-1][-22:]) == (2, "cannot find missing.py")


@pytest.mark.parametrize("imports", ["gemmkit, threadpoolctl", "threadpoolctl, gemmkit"])
def test_threadpoolctl_lists_and_limits_the_pool(imports):
    code = f"""
import {imports}, numpy
a = numpy.ones((500, 500))
def show():
    [entry] = [e for e in threadpoolctl.threadpool_info() if e["internal_api"] == "gemmkit"]
    print(entry["num_threads"], gemmkit.plan(a, a).workers)
with threadpoolctl.threadpool_limits(1, user_api="blas"):
    show()
show()
"""
    done = python("-c", code, GEMMKIT_NUM_THREADS="3")
    assert (done.stdout, done.stderr) == ("1 1\n3 3\n", "")


def test_the_trial_of_the_loops_stays_out_of_the_log(tmp_path):
    with shapes.capture(tmp_path / "log"), gk.install():
        ones(2, 7) @ ones(7, 5)
    assert [(x.m, x.n, x.k) for x in shapes.read_shapes(tmp_path / "log")] == [(2, 5, 7)]
