"""gemm_map: a function of the user's sees every finished element once."""

import ctypes
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ctypes import POINTER, c_double, c_float, c_int64, c_void_p

import numpy as np
import pytest
from api_helpers import normal, ones

import gemmkit as gk
from support.compare import assert_same_bits
from support.paths import cases

ROW_FUNCTION = ctypes.CFUNCTYPE(None, POINTER(c_float), c_int64, c_int64, c_int64, c_void_p)


def assert_maps_once(a, b, c, **options):
    expected = gk.gemm_fused(a, b, c.copy("K"), **options)
    width = c.shape[-1] if np.ndim(b) != 1 else 1
    seen, visits = np.zeros(c.size, "f"), []

    @ROW_FUNCTION
    def negate(values, count, row, col, context):
        piece = np.ctypeslib.as_array(values, (count,))
        seen[row * width + col :][:count] = piece
        piece *= -1
        visits.append((count, col + count <= width and context == 5))

    assert gk.gemm_map(a, b, c, function=negate, context=5, **options) is c
    assert sum(count for count, _ in visits) == c.size and all(fits for _, fits in visits)
    assert_same_bits(seen.reshape(c.shape), expected)
    assert_same_bits(c, -expected)


def test_on_every_route():
    for case in cases("f32", strict=True):
        if 0 < case.old_c.size < 3000:
            with case.steered():
                assert_maps_once(
                    case.a, case.b, case.old_c, activation="relu", strict=True, threads=3
                )


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((3, 2, 4, 5), (5, 6)),
        ((4, 5), (3, 5, 6)),
        ((7, 1, 5), (7, 5, 1)),
        ((1, 5), (4, 5, 3)),
        ((9, 5), (5,)),
        ((2, 0), (0, 3)),
    ],
)
def test_rows_are_counted_through_a_stack_in_any_layout(a, b):
    a, b = normal(*a), normal(*b)
    c = a @ b
    for out in (c, np.asfortranarray(c), np.flip(c), np.flip(c, 0)):
        assert_maps_once(a, b, out, beta=0.5, strict=True)


def test_with_quantised_weights():
    w = gk.quantize(normal(64, 70), activations="int8")
    assert_maps_once(normal(9, 64), w, ones(9, 70), bias=normal(70))


def test_a_low_level_callable_brings_its_own_context():
    scipy = pytest.importorskip("scipy")
    contexts = []
    function = ROW_FUNCTION(lambda *arguments: contexts.append(arguments[-1]))
    c = gk.gemm_map(ones(1, 2), ones(2, 1), function=scipy.LowLevelCallable(function, c_void_p(77)))
    assert (c.tolist(), contexts) == ([[2]], [77])


def test_a_numba_function():
    numba = pytest.importorskip("numba")

    @numba.cfunc("void(CPointer(float64), int64, int64, int64, voidptr)")
    def add_row(values, count, row, col, context):
        for j in range(count):
            values[j] += row

    c = gk.gemm_map(ones(300, 200, dtype="d"), ones(200, 100, dtype="d"), function=add_row)
    assert (200 + np.arange(300) == c.T).all()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (print, "must be a ctypes function, a Numba cfunc or a LowLevelCallable"),
        (ctypes.CFUNCTYPE(None, c_void_p)(print), "must have the type void"),
        (
            ctypes.CFUNCTYPE(None, POINTER(c_double), *[c_int64] * 3, c_void_p)(print),
            "takes c_double",
        ),
    ],
)
def test_a_wrong_function_is_refused_before_anything_is_written(function, message):
    c = ones(2, 2)
    with pytest.raises(TypeError, match=message):
        gk.gemm_map(ones(2, 2), ones(2, 2), c, function=function)
    assert (c == 1).all()


def raising(error, calls, from_row=0):
    @ROW_FUNCTION
    def function(values, count, row, col, context):
        calls.append(row)
        if row >= from_row:
            raise error

    return function


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("error", [KeyError("row"), KeyboardInterrupt(), SystemExit(3)], ids=repr)
def test_an_exception_stops_the_product_and_reaches_the_caller(error, threads):
    calls, hook = [], sys.unraisablehook
    function = raising(error, calls, 3000 * (threads > 1))
    with pytest.raises(type(error)) as caught:
        gk.gemm_map(ones(4000, 64), ones(64, 64), function=function, threads=threads)
    assert caught.value is error and caught.traceback[-1].name == "function"
    assert sum(row >= 3000 * (threads > 1) for row in calls) <= threads
    assert sys.unraisablehook is hook


def test_ctrl_c_inside_the_function_reaches_the_caller():
    function = ROW_FUNCTION(lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        gk.gemm_map(ones(4, 4), ones(4, 4), function=function, threads=1)


def test_each_thread_gets_its_own_exception():
    hook, inside = sys.unraisablehook, threading.Barrier(3, timeout=60)

    def run(error):
        @ROW_FUNCTION
        def function(*arguments):
            inside.wait()
            if error:
                raise error

        return gk.gemm_map(ones(1, 2), ones(2, 1), function=function)

    errors = [KeyError(), None, OSError()]
    with ThreadPoolExecutor(3) as pool:
        assert [x.exception() for x in [pool.submit(run, error) for error in errors]] == errors
    assert sys.unraisablehook is hook


def test_what_the_function_handles_or_only_sets_off_does_not_stop_it(monkeypatch):
    class Broken:
        def __del__(self):
            raise OSError

    @ROW_FUNCTION
    def function(values, count, row, col, context):
        Broken()
        with suppress(KeyError):
            gk.gemm_map(ones(1, 1), ones(1, 1), function=raising(KeyError(), []))
        values[0] = 7

    reports = []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: reports.append(report.exc_type))
    assert gk.gemm_map(ones(2, 2), ones(2, 1), function=function).tolist() == [[7], [7]]
    assert reports == [OSError] * 2
