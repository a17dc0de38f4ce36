"""GEMMKIT_LOG_SHAPES: every entry, any number of processes, and the summary."""

import contextlib
import itertools
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from shapes_helpers import ROW_FUNCTION, command, random_shapes

import gemmkit
from api.api_helpers import PRELUDE, ones, python, run_script
from gemmkit._dtypes import BYTES, FLOATS
from gemmkit._stored import dtype_named
from gemmkit._tuning.lists.read import read_program
from gemmkit._tuning.operands import Operands
from gemmkit._tuning.shape import DTYPES
from gemmkit.shapes import Shape, capture, read_shapes, summary
from support.layouts import INPUT_LAYOUTS, OUTPUT_LAYOUTS, Placed
from support.systems import needs_posix

FIXTURE = Path(__file__).parent / "fixtures" / "log-v1.log"


@pytest.fixture
def log(tmp_path):
    return tmp_path / "shapes.log"


def counts(log):
    return {shape: shape.count for shape in read_shapes(log)}


def counts_by_rows(log):
    return {shape.m: shape.count for shape in read_shapes(log)}


def test_an_unchanged_program_is_logged_through_every_entry(log):
    run_script(
        """
        import ctypes
        def x(m, dtype="f"): return np.ones((m, 8), dtype)
        w, bytes_w = np.ones((8, 6), "f"), np.ones((8, 6), "b")
        for _ in range(3):
            gemmkit.matmul(x(2), w)
            gemmkit.gemm(x(3), w, np.ones((3, 6), "f"), beta=2, threads=1)
            gemmkit.gemm_fused(x(4), gemmkit.pack_rhs(w), bias=w[0], activation="relu")
            gemmkit.gemm_i8(x(5, "B"), bytes_w, strict=True)
            gemmkit.gemm_i8_requant(x(6, "b"), bytes_w, scale=0.5, a_zero_point=1)
            gemmkit.gemm_batched([x(7), x(7), x(8, "d")], [w, w, w.astype("d")])
            gemmkit.dot(x(9), w)
            a, c = x(10), np.empty((10, 6), "f")
            gemmkit.unchecked.gemm(10, 6, 8, 1, a.ctypes.data, 8, 1, w.ctypes.data, 6, 1, 0,
                                   c.ctypes.data, 6, 1, dtype="f")
        kept = gemmkit.plan(x(11), w)
        gemmkit.set_num_threads(7)
        kept(x(11), w)
        gemmkit.set_num_threads(2)
        gemmkit.install()
        np.ones((4, 12, 8), "f") @ np.ones((4, 6, 8), "f").mT
        a, c = x(13), np.empty((13, 6), "f")
        at, real = (lambda v: ctypes.c_void_p(v.ctypes.data)), ctypes.c_float
        ctypes.CDLL(gemmkit.get_library()).cblas_sgemm(
            101, 111, 111, 13, 6, 7, real(1), at(a), 8, at(w), 6, real(0), at(c), 6)
        gemmkit.matmul(x(0), w), gemmkit.gemm(x(14), w, alpha=0), gemmkit.plan(x(15), w)
        """,
        GEMMKIT_LOG_SHAPES=str(log),
        GEMMKIT_NUM_THREADS="2",
    )
    doubles = dict.fromkeys(("dtype_a", "dtype_b", "dtype_c"), "float64")
    int8s = dict.fromkeys(("dtype_a", "dtype_b", "dtype_c"), "int8")
    mixed = {"dtype_a": "uint8", "dtype_b": "int8", "dtype_c": "int32"}
    assert counts(log) == {
        Shape(2, 6, 8, threads=2): 3,
        Shape(3, 6, 8, beta=True, threads=1): 3,
        Shape(4, 6, 8, layout="tpt", bias="col", activation="relu", threads=2): 3,
        Shape(5, 6, 8, **mixed, strict=True, threads=2): 3,
        Shape(6, 6, 8, **int8s, scale="one", zero_points="a", threads=2): 3,
        Shape(7, 6, 8, threads=1): 6,  # A small product of a batch has one worker.
        Shape(8, 6, 8, **doubles, threads=1): 3,
        Shape(9, 6, 8, threads=2): 3,
        Shape(10, 6, 8, threads=2): 3,
        Shape(11, 6, 8, threads=2): 1,
        Shape(12, 6, 8, batch_count=4, layout="tnt", threads=2): 1,
        Shape(13, 6, 7, lda=8, threads=2): 1,
    }
    assert all(shape.seconds > 0 for shape in read_shapes(log))


def test_the_operands_of_a_shape_are_logged_as_that_shape(tmp_path):
    for number, shape in enumerate(random_shapes(400, seed=1)):
        call = Operands(shape).call()
        with capture(tmp_path / f"{number}.log"):
            call()
        assert read_shapes(tmp_path / f"{number}.log") == [shape]


def assert_can_be_rebuilt(log):
    logged = read_shapes(log)
    calls = [Operands(shape).call() for shape in logged]
    with capture(log.with_name("again.log")):
        for call in calls:
            call()
    return logged, read_shapes(log.with_name("again.log"))


def test_any_layout_gives_a_shape_that_can_be_rebuilt(log):
    rng = np.random.default_rng(0)
    with capture(log):
        for _ in range(300):
            m, n, k = rng.choice([1, 2, 5], 3)
            stacks = [((), ()), ((3,), ()), ((), (3,)), ((3,), (3,)), ((2, 1), (3,))]
            left, right = stacks[rng.integers(len(stacks))]
            a, b, c = (
                Placed(ones(*shape), rng.choice(layouts)).array
                for shape, layouts in (
                    ((*left, m, k), INPUT_LAYOUTS),
                    ((*right, k, n), INPUT_LAYOUTS),
                    ((*np.broadcast_shapes(left, right), m, n), OUTPUT_LAYOUTS),
                )
            )
            gemmkit.gemm(a, b, c)
    logged, again = assert_can_be_rebuilt(log)
    assert again == logged and len(logged) > 200


def test_any_types_give_a_shape_that_can_be_rebuilt(log):
    types = [dtype_named(name) for name in DTYPES]
    rights = [ones(3, 4, dtype=dtype) for dtype in types]
    rights += [gemmkit.pack_rhs(b) for b in rights if b.dtype.name in FLOATS + BYTES]
    with capture(log):
        for a, b in itertools.product(types, [*rights, gemmkit.quantize(ones(3, 4))]):
            for out in (None, *(ones(2, 4, dtype=c) for c in types[:4])):
                with contextlib.suppress(TypeError):
                    gemmkit.matmul(ones(2, 3, dtype=a), b, out)
    logged, again = assert_can_be_rebuilt(log)
    assert again == logged and len(logged) > 100


def test_threads_lose_no_call_and_the_file_does_not_grow(log):
    a = ones(80, 80)

    def work():
        for _ in range(2000):
            gemmkit.matmul(a, a, threads=1)

    with capture(log):
        threads = [threading.Thread(target=work) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert counts_by_rows(log) == {80: 8000}
    assert len(log.read_text().splitlines()) == 3  # With the signature and the program's time.


@needs_posix
def test_forked_and_terminated_workers_count_each_call_once(log):
    run_script(
        """
        import multiprocessing, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        def work(rows, times=20):
            for _ in range(times):
                gemmkit.matmul(np.ones((rows, 3)), np.ones((3, 3)))
        work(1, 5000)
        with multiprocessing.get_context("fork").Pool(4) as pool:
            pool.map(work, [1, *range(2, 42)] * 4, chunksize=1)
        if os.fork() == 0:
            sys.exit()
        os.wait()
        work(1, 1)
        """,
        GEMMKIT_LOG_SHAPES=str(log),
    )
    assert counts_by_rows(log) == {1: 5081, **dict.fromkeys(range(2, 42), 80)}


@needs_posix
def test_a_log_stays_readable_after_a_full_disk(log):
    code = f"""
import resource
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
gemmkit.matmul(np.ones((2, 2)), np.ones((2, 2)))
resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize({str(log)!r}) + 9, limits[1]))
gemmkit.matmul(np.ones((3, 2)), np.ones((2, 2)))
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
gemmkit.matmul(np.ones((4, 2)), np.ones((2, 2)))"""
    done = python("-c", PRELUDE + code, GEMMKIT_LOG_SHAPES=str(log))
    assert "Some products are missing" in done.stderr
    assert counts_by_rows(log) == {2: 1, 4: 1}


@needs_posix
def test_a_killed_program_leaves_its_log_where_it_started(log):
    code = """
os.chdir(os.sep)
for _ in range(700): gemmkit.matmul(np.ones((2, 2)), np.ones((2, 2)))
os.kill(os.getpid(), 9)"""
    done = python("-c", PRELUDE + code, cwd=log.parent, GEMMKIT_LOG_SHAPES=log.name)
    assert done.returncode == -signal.SIGKILL
    assert counts_by_rows(log) == {2: 700}


@pytest.mark.parametrize("disturb", [Path.unlink, lambda path: path.write_text("")])
def test_a_log_that_is_removed_or_emptied_starts_again(log, disturb):
    with capture(log):
        for rows in (2, 3, 2):
            gemmkit.matmul(ones(rows, 4), ones(4, 4))
        disturb(log)
        for rows in (3, 2, 3):
            gemmkit.matmul(ones(rows, 4), ones(4, 4))
    assert counts_by_rows(log) == {3: 2, 2: 1}


def test_a_log_is_added_to_even_without_its_last_newline(log):
    log.write_text(FIXTURE.read_text().rstrip())
    with capture(log):
        gemmkit.matmul(ones(9, 4), ones(4, 4))
    assert counts_by_rows(log) == counts_by_rows(FIXTURE) | {9: 1}


def test_captures_nest_and_end(log, tmp_path):
    def multiply(rows):
        for _ in range(3):
            gemmkit.matmul(ones(rows, 4), ones(4, 4))

    multiply(2)
    with capture(log):
        multiply(2)
        with capture(tmp_path / "inner.log"):
            multiply(3)
        assert gemmkit.info()["log_shapes"] == str(log)
        multiply(2)
    multiply(2)
    assert (counts_by_rows(log), counts_by_rows(tmp_path / "inner.log")) == ({2: 6}, {3: 3})


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("data.csv", " exists and does not begin with 'gemmkit-log 2'."),
        ("missing/x.log", ": No such file or directory."),
        (".", ": Is a directory."),
    ],
)
def test_a_bad_path_warns_and_harms_nothing(tmp_path, name, cause):
    (tmp_path / "data.csv").write_text("m,n,k\n1,2,3\n")
    code = PRELUDE + "print(gemmkit.matmul(np.ones(3), np.ones(3)))"
    done = python("-c", code, cwd=tmp_path, GEMMKIT_LOG_SHAPES=name)
    assert done.stderr == f"gemmkit: Ignoring GEMMKIT_LOG_SHAPES: {name}{cause}\n"
    assert done.stdout == "3.0\n"
    with pytest.raises((OSError, ValueError), match=name), capture(tmp_path / name):
        pass
    assert (tmp_path / "data.csv").read_text() == "m,n,k\n1,2,3\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/stdout")
def test_a_log_can_go_to_a_pipe(log):
    code = "for _ in range(3000): gemmkit.matmul(np.ones((2, 2)), np.ones((2, 2)))"
    log.write_text(run_script(code, GEMMKIT_LOG_SHAPES="/dev/stdout"))
    assert counts_by_rows(log) == {2: 3000}


def test_format_1_is_read():
    halves = dict.fromkeys(("dtype_a", "dtype_b", "dtype_c"), "float16")
    first, stack, weights, requantised, gram = read_shapes(FIXTURE)
    assert (first, first.count) == (Shape(3, 800, 64, **halves, threads=2), 2500)
    assert first.seconds == pytest.approx(0.02659148)
    assert stack == Shape(24, 24, 64, batch_count=12, layout="tnt", lda=2304, ldb=2304, threads=1)
    assert str(weights) == (
        "1x3072x768 C/packed/C float32 bias=col activation=gelu_tanh residual=1 "
        "bits=4 group=32 strict=1 threads=2"
    )
    assert str(requantised) == (
        "3*40x50x60 strided/F/C uint8/int8/int8 ldc=64 broadcast=b scale=col zero_points=ab "
        "threads=2"
    )
    assert str(gram) == "70x70x90 C/F/C float64 symmetric=1 beta=1 threads=2"


def test_format_2_is_read_with_the_time_of_the_program(capsys):
    stored = FIXTURE.with_name("log-v2.log")
    weights, mapped, requantised = read_shapes(stored)
    assert (weights.offsets, weights.activations, mapped.mapped) == (True, "int8", True)
    assert (requantised.scale, requantised.zero_point_vectors) == ("both", "a")
    assert "These products took 25% of the program's 4 s." in command(capsys, "summary", stored)[1]


def test_a_log_of_format_1_is_continued_in_format_2(log):
    log.write_text(FIXTURE.read_text())
    with capture(log):
        gemmkit.matmul(ones(2, 3), ones(3, 4))
    assert log.read_text().startswith(FIXTURE.read_text() + "gemmkit-log 2\n")
    assert read_shapes(log)[:-1] == read_shapes(FIXTURE)
    assert read_program([log])[1] is None  # The earlier run left no time.


def test_the_time_of_the_program_is_logged(log):
    start = time.monotonic()
    with capture(log):
        gemmkit.matmul(ones(2, 3), ones(3, 4))
        time.sleep(0.02)
    [shape], seconds = read_program([log])
    assert shape.seconds + 0.01 < seconds < time.monotonic() - start + 0.02


def test_a_map_offsets_and_int8_activations_are_logged(log):
    x = ones(3, 32)
    codes = np.ones((32, 8), np.int8)
    scales = ones(1, 8)
    with capture(log):
        gemmkit.gemm_map(x, ones(32, 8), function=ROW_FUNCTION(lambda *_: None), threads=1)
        for offsets, activations in ((scales, None), (None, "int8")):
            weights = gemmkit.Quantized.from_codes(
                codes, scales, offsets, bits=8, group=32, activations=activations
            )
            gemmkit.gemm(x, weights, threads=1)
    quantised = {"layout": "tpt", "bits": 8, "group": 32, "threads": 1}
    assert read_shapes(log) == [
        Shape(3, 8, 32, mapped=True, threads=1),
        Shape(3, 8, 32, offsets=True, **quantised),
        Shape(3, 8, 32, activations="int8", **quantised),
    ]


def test_the_summary_leaves_out_shapes_with_no_share():
    text = summary(read_shapes(FIXTURE))
    assert "24x24x64" in text and "70x70x90" not in text and "\n0.0% in 2 more shape(s)" in text


def test_the_summary_shows_where_the_time_goes(capsys):
    status, out, err = command(capsys, "summary", FIXTURE, "--top", 2)
    assert (status, err) == (0, "")
    assert out == summary(read_shapes(FIXTURE), top=2) + "\n"
    total, _, _, first, second, rest = (line.split() for line in out.splitlines()[:6])
    assert total == ["5", "shape(s),", "2,806", "call(s),", "329", "ms"]
    assert first[:7] == ["91.8%", "91.8%", "288", "1.05", "ms", "4.5", "1x3072x768"]
    assert second[:3] == ["8.1%", "99.9%", "2,500"]
    assert rest == ["0.1%", "in", "3", "more", "shape(s)"]
