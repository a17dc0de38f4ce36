"""install(), `python -m gemmkit run` and threadpoolctl."""

import importlib.util
import itertools
import operator
import os
import platform
import re
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from api_helpers import (
    assert_same,
    normal,
    ones,
    outcome,
    python,
    refuses,
    run_script,
    small_integers,
)
from numpy import dot as early_dot
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import gemmkit as gk
from gemmkit import _native, shapes
from gemmkit._dropin import hooks, matrix_unit
from support.systems import not_under

needs_large_products = pytest.mark.skipif(
    matrix_unit.find_user() == "numpy", reason="install() leaves large products to Accelerate here"
)


@pytest.fixture
def installed():
    with gk.install():
        yield


def products_in(call):
    before = sum(_native.tally(name, False)[0] for name in _native.ENTRIES)
    call()
    return sum(_native.tally(name, False)[0] for name in _native.ENTRIES) - before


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
            patch.setattr(hooks, "_proven", set())
            patch.setattr(_native, "tally", lambda *_: (0, 0.0))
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
            assert_array_equal(np.matmul(a, b), expected, strict=True)
            count = products_in(lambda: assert_array_equal(a @ b, expected, strict=True))  # noqa: B023
            assert count or dtype == "?"  # NumPy's loop keeps a few bool terms.


@needs_large_products
def test_it_has_the_bits_and_the_settings_of_gemmkit(installed):
    a, b = normal(70, 900), normal(80, 900).T
    for strict in (False, True):
        with gk.strict(strict):
            assert_array_equal(a @ b, gk.matmul(a, b))


REACHED = {
    "matmul": lambda a: np.matmul(a, a),
    "matvec": lambda a: np.matvec(a, a[0]),
    "vecmat": lambda a: np.vecmat(a[0], a),
    "vecdot": lambda a: np.vecdot(a, a.T),
    "@": lambda a: np.linalg.multi_dot([a @ a, a, a]),
    "dot": lambda a: (early_dot(a, a), np.tensordot(a, a), np.cov(a.real)[0, 0] > 0),
    "ndarray.dot": lambda a: (a.dot(a), np.linalg.norm(a[0]) > 0),
    "inner": lambda a: np.inner(a, a),
    "vdot": lambda a: np.vdot(a, a.T),
    "einsum": lambda a: np.einsum("ij,kj,k->i", a, a, a[0]),
    "einsum(optimize)": lambda a: np.einsum("ij,kj,k->i", a, a, a[0], optimize=True),
}


@pytest.mark.parametrize("dtype", "fD")
@pytest.mark.parametrize("name", REACHED)
def test_each_entry_point_is_reached_and_restored(name, dtype):
    if name in ("matvec", "vecmat") and not hasattr(np, name):
        pytest.skip(f"NumPy {np.__version__} has no {name}")
    a = small_integers(20, 20, dtype=dtype)
    expected = REACHED[name](a)
    with gk.install(), gk.strict():
        assert name in gk.info()["installed"]
        before = _native.tally(name, False)[0]
        np.testing.assert_equal(REACHED[name](a), expected)
        assert _native.tally(name, False)[0] > before
    assert gk.info()["installed"] == []
    assert products_in(lambda: REACHED[name](a)) == 0


def test_every_entry_point_has_the_strict_bits_of_matmul(installed):
    a, b = normal(5, 3000), normal(3000, 2)
    with gk.strict():
        expected = gk.matmul(a, b)
        products = [a @ b, np.matmul(a, b), np.dot(a, b), a.dot(b), np.inner(a, b.T)]
        products += [np.einsum("ij,jk", a, b), np.vecdot(a[:, None], b.T), np.tensordot(a, b, 1)]
        for product in products:
            assert_array_equal(product, expected)
        assert np.vdot(a[0], b[:, 1]) == expected[0, 1]
        assert_array_equal(np.matmul(a[:1, :9], b[:9]), gk.matmul(a[:1, :9], b[:9]))


@pytest.mark.parametrize("library", ["pandas", "xarray"])
def test_labelled_arrays_are_reached(installed, library):
    module = pytest.importorskip(library, reason=f"{library} is not installed")
    a = small_integers(12, 12)
    x = module.DataFrame(a) if library == "pandas" else module.DataArray(a)
    expected = gk.matmul(a, a) if library == "pandas" else (a * a).sum()
    assert products_in(lambda: assert_array_equal(x.dot(x), expected))


@pytest.mark.parametrize("fault", ["missing", "another kind", "wrong result"])
def test_a_hook_that_fails_leaves_only_its_entry_to_numpy(monkeypatch, fault):
    changes = {
        "missing": {"target": "inner.gone"},
        "another kind": {"target": "tensordot._implementation"},
        "wrong result": {"trial": lambda a, b: np.inner(a, b.T) + 1},
    }
    monkeypatch.setattr(hooks, "_proven", set())
    monkeypatch.setitem(hooks.HOOKS, "inner", hooks.HOOKS["inner"]._replace(**changes[fault]))
    a = ones(9, 9)
    with gk.install():
        assert {"dot", "inner", "einsum"} & set(gk.info()["installed"]) == {"dot", "einsum"}
        assert products_in(lambda: np.inner(a, a)) == 0


def test_the_dot_family_keeps_numpys_habits():
    shapes = [(), (1,), (3,), (0,), (1, 1), (1, 3), (3, 1), (2, 3), (3, 3), (3, 0), (2, 3, 3)]
    operands = [small_integers(*shape) for shape in shapes]
    operands += [np.array([[0.0]]), np.array([[np.inf, 1]]), 2, [1, 2, 3], ones(3, dtype="O")]
    calls = [
        partial(outcome, function, a, b)
        for function in (np.dot, np.inner, np.vdot, operator.matmul)
        for a, b in itertools.product(operands, repeat=2)
    ]
    with np.errstate(invalid="ignore"):
        expected = [call() for call in calls]
        with gk.install():
            for call, numpys in zip(calls, expected, strict=True):
                assert_same(call(), numpys)


class Lazy:
    """Counts how often it is read."""

    def __init__(self, value):
        self.value, self.reads = value, 0

    def __array__(self, dtype=None, copy=None):
        self.reads += 1
        if isinstance(self.value, Exception):
            raise self.value
        return self.value


LAZY_CALLS = [
    lambda x: np.dot(x, ones(5)),
    lambda x: np.dot(ones(5), b=x),
    lambda x: np.dot(x, 2),
    lambda x: np.dot([x, x], ones(5)),
    lambda x: np.dot(x, ones(4)),
    lambda x: ones(5).dot(x),
    lambda x: np.inner(x, x),
    lambda x: np.vdot(x, ones(5)),
    lambda x: ones(5) @ x,
    lambda x: np.einsum("i,i->i", x, ones(5)),
    lambda x: np.einsum(x, [0], ones(5), iter([0]), [0]),
    lambda x: np.einsum("i,i->i", x, ones(5), optimize=True),
    lambda x: np.einsum("i,i,j", ones(5), x, x, optimize=True),
]


@pytest.mark.parametrize("value", [ones(5), ones(5, dtype="g"), ones(5, dtype="O"), MemoryError()])
def test_a_lazy_operand_is_read_no_more_often_than_by_numpy(value):
    def attempt(call):
        lazy = Lazy(value)
        try:
            return repr(call(lazy)), lazy.reads
        except (ValueError, MemoryError) as error:
            return repr(error), lazy.reads

    for number, call in enumerate(LAZY_CALLS):
        expected, numpys_reads = attempt(call)
        with gk.install():
            got, reads = attempt(call)
        assert got == expected and reads <= numpys_reads, number


def test_the_items_of_a_list_meet_objects_unconverted(installed):
    assert np.dot([[1], [0.5]], np.array([Fraction(1, 3)]))[0] == Fraction(1, 3)
    assert np.dot([[1], [0.5]], [Fraction(1, 3)])[0] == Fraction(1, 3)


def test_a_strict_dot_takes_no_batch_of_one_for_a_scalar(installed):
    x, w = np.array([[0.0], [1.0]]), np.array([[np.inf, -1.0]])
    with np.errstate(invalid="ignore"):
        expected = gk.matmul(x, w)[:1].tobytes()
        assert gk.dot(x[:1], w).tobytes() == expected
        with gk.strict():
            assert np.dot(x[:1], w).tobytes() == expected


def test_the_extension_of_a_notebook():
    gk.load_ipython_extension(None)
    assert is_installed()
    assert repr(gk.install()).startswith("<gemmkit runs NumPy's matmul, ")
    gk.unload_ipython_extension(None)
    assert not is_installed()


def test_what_is_left_to_numpy(installed):
    dense = ones(200, 200, dtype="?")
    assert products_in(lambda: assert_array_equal(dense @ dense, dense)) == 0
    row = ones(9)
    a, out = ones(9, 9), as_strided(row, (9, 9), (0, 4))
    with gk.strict(False):
        assert products_in(lambda: np.matmul(a, a, out)) == 0
    message = "A strict product needs an out whose elements share no memory."
    with gk.strict(), refuses(ValueError, message):
        np.matmul(a, a, out)


def test_tiny_and_thin_integer_products_are_left_to_numpy(installed):
    strided = ones(10_000, dtype="i")[::2]
    assert products_in(lambda: assert_array_equal(strided @ strided, 5000)) == 0
    assert products_in(lambda: ones(4, 2, dtype="b").dot(ones(2, dtype="b"))) == 0
    square = ones(64, 64, dtype="b")
    assert products_in(lambda: square @ square) == 1


def test_a_tiny_einsum_of_several_steps_is_left_to_numpy_outside_strict_mode(installed):
    def count(rows):
        return products_in(lambda: np.einsum("mk,nk->", ones(rows, 8), ones(8, 8)))

    with gk.strict(False):
        assert (count(8), count(9)) == (0, 1)
    with gk.strict():
        assert count(8) == 1


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it concerns glibc's malloc")
def test_a_loop_over_temporaries_keeps_its_pages_as_it_does_on_openblas():
    printed = run_script(
        """
        import resource
        def loop(steps):
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            for _ in range(steps):
                temporaries = [np.ones(400_000, np.uint8) for _ in range(4)]
                del temporaries
            return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
        gemmkit.install()
        loop(2)
        print(loop(100))
        """
    )
    assert int(printed) < 1000  # Of 39,000 pages.


@needs_large_products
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


@not_under("qemu", "takes a quarter of an hour over them")
def test_numpys_own_tests_have_the_same_outcomes(tmp_path):
    core = Path(np.__file__).parent / "_core" / "tests"
    if not core.exists():
        pytest.skip("this NumPy was installed without its tests")
    (tmp_path / "pytest.ini").touch()
    words = "dot or inner or matmul or matvec or vecmat or einsum or TestCov or test_linalg"
    arguments = [
        *("-m", "pytest", "-q", "-c", "pytest.ini", "--noconftest", "--assert=plain"),
        *("-pno:cacheprovider", "-rfE", "-m", "not slow", "-k", f"({words}) and not huge"),
        *(core / f"test_{name}.py" for name in ("multiarray", "einsum", "ufunc", "numeric")),
        core.parents[1] / "linalg" / "tests" / "test_linalg.py",
        core.parents[1] / "lib" / "tests" / "test_function_base.py",
    ]
    done = python("-m", "gemmkit", "run", "--report", *arguments, cwd=tmp_path)
    assert re.search(r"\d{3} passed", done.stdout), done.stdout
    assert re.search(r"np.einsum +[\d,]{3,}", done.stderr)
    if done.returncode:  # An old NumPy's tests may fail under a new pytest.
        failed = partial(re.findall, r"(?m)^(?:FAILED|ERROR) (\S+)")
        assert failed(done.stdout) == failed(python(*arguments, cwd=tmp_path).stdout), done.stdout


def test_the_report_names_what_ran_and_what_escaped():
    code = """
import numpy as np, pickle
a = np.eye(9)
a @ a, a.dot(a), np.dot(a, a), np.dot(a, a), np.einsum("ij,jk", a, a)
np.linalg.solve(a, a), np.linalg.eig(a), np.linalg.svd(np.eye(65)), np.dot(a.astype(object), a)
"""
    if has_scipy := importlib.util.find_spec("scipy"):
        code += "from scipy.linalg import lu; pickle.loads(pickle.dumps(lu))(a)"
    for flags in ([], ["--strict"]):
        report = python("-m", "gemmkit", "run", "--report", *flags, "-c", code).stderr
        taken, escaped = report.split("did not run on gemmkit", 1)
        rows = [dict(re.findall(r"(?m)^  (\S+) +(\d+) +[\d.]+ s$", x)) for x in (taken, escaped)]
        products = {"@": "1", "ndarray.dot": "1", "np.dot": "2", "np.einsum": "1"}
        assert rows[0] == products | {"np.linalg.solve": "1"}
        expected = {"np.linalg.eig": "1", "np.linalg.svd": "1", "np.dot": "1"}
        assert rows[1] == expected | ({"scipy.linalg.lu": "1"} if has_scipy else {})
        assert ("OpenMP were" in escaped) == bool(flags)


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
    assert re.match(r"gemmkit: 1 product in [\d.]+ s, of [\d.]+ s in all\n  @ ", done.stderr)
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


def test_the_trial_of_the_loops_stays_out_of_the_log(tmp_path, monkeypatch):
    monkeypatch.setattr(hooks, "_proven", set())
    with shapes.capture(tmp_path / "log"), gk.install():
        ones(2, 7) @ ones(7, 5)
    assert [(x.m, x.n, x.k) for x in shapes.read_shapes(tmp_path / "log")] == [(2, 5, 7)]
