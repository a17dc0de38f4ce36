"""Ctrl-C stops every kind of long call. It is timed in CPU time, which no load stretches."""

import operator
import signal
import time
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import pytest
from api_helpers import ones, repeated, run_script

import gemmkit as gk
from gemmkit._plan import forcing
from support.systems import not_under

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")

DEEP = 10**13


class Interrupted(Exception):
    pass


@contextmanager
def handling_signals(handler, every=0):
    before = signal.signal(signal.SIGPROF, handler)
    signal.setitimer(signal.ITIMER_PROF, 0.02, every)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def assert_stops(call, **forced):
    def interrupt(*_):
        raise Interrupted

    start = time.thread_time()
    with pytest.raises(Interrupted), handling_signals(interrupt), forcing(**forced):
        call()
    assert time.thread_time() - start < 1
    assert (gk.gemm(repeated(300, 200), repeated(200, 300), threads=2) == 200).all()


def product(m, k, n, dtype="f", stack=(), **options):
    a, b = repeated(*stack, m, k, dtype=dtype), repeated(*stack, k, n, dtype=dtype)
    return lambda: gk.matmul(a, b, **options)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "forced",
    [
        {},
        {"route": "deep_k", "form": "chain"},
        {"route": "gemv", "form": "dot"},
        {"route": "skinny", "form": "chain"},
        {"route": "blocked"},
    ],
    ids=lambda forced: "-".join(forced.values()),
)
def test_a_tiny_result_of_an_enormous_sum(forced, threads):
    assert_stops(product(3, DEEP, 5, threads=threads), **forced)


@pytest.mark.parametrize(
    "call",
    [
        product(1, DEEP, 1, "b"),
        product(200, DEEP // 100, 200, "e", threads=2),
        product(200, DEEP // 100, 200, "D", threads=2, strict=True),
        product(2, 10**6, 2, stack=(1000, 1000), threads=2),
        lambda: gk.gemm_batched([repeated(2, DEEP)] * 50, [repeated(DEEP, 2)] * 50, threads=2),
        lambda: gk.gemm_batched([repeated(2, 10**5)] * 10**5, [repeated(10**5, 2)] * 10**5),
    ],
    ids=["dot", "staged", "strict", "stack", "long_batched", "many_batched"],
)
def test_other_long_products(call):
    assert_stops(call)


def test_workers_that_share_a_packed_a():
    a, b = repeated(64, 10**10), repeated(10**10, 8192)
    forced = {
        "route": "blocked",
        "transposed": 0,
        "pack_lhs": 1,
        "nc": 256,
        "kc": 256,
        "depth_step": 256,
    }
    with forcing(**forced):
        assert gk.plan(a, b, threads=2).shared_lhs
    assert_stops(lambda: gk.gemm(a, b, threads=2), **forced)


@pytest.mark.parametrize(
    "call",
    [
        lambda: gk.gemm_fused(
            ones(2**15, 0, dtype="e"), ones(0, 2**15, dtype="e"), activation="gelu"
        ),
        lambda: gk.pack_rhs(repeated(2**15, 2**15, dtype="e")),
        lambda: gk.pack_lhs(repeated(2, 2**23, dtype="D")),
    ],
    ids=["scale", "pack", "pack_one_panel"],
)
@not_under("qemu", "takes seconds over the activations between two looks for a signal")
def test_work_that_fills_gigabytes(call):
    assert_stops(call)


@pytest.mark.parametrize(
    ("stack", "k"), [((), DEEP), ((3, 3), DEEP), ((10**5, 2), 10**5)], ids=["one", "few", "many"]
)
def test_the_installed_operator(stack, k):
    a = repeated(*stack, 2, k)
    b = np.broadcast_to(ones(*stack[1:], 1, 1), (*stack, k, 2))  # So that the axes cannot merge.
    gk.install()
    try:
        assert_stops(lambda: a @ b)
        assert (ones(99, 99) @ ones(99, 99) == 99).all()
    finally:
        gk.uninstall()


def test_the_installed_operator_on_bool_operands_that_are_all_false():
    a = np.broadcast_to(False, (2, DEEP))
    gk.install()
    try:
        assert_stops(lambda: a @ a.T)
    finally:
        gk.uninstall()


@pytest.mark.parametrize(
    "call",
    [
        lambda a: np.matmul(a, a.T),
        lambda a: np.vecdot(a, a, out=None),
        lambda a: np.dot(a, a.T),
        lambda a: np.einsum("ij,kj", a, a, optimize=True),
        lambda a: np.einsum("ab,ac,ad,bc,bd,cd", *[repeated(3000, 3000)] * 6),
        lambda a: np.einsum("bij,bji->b", *[np.broadcast_to(ones(20, 20), (2**26, 20, 20))] * 2),
    ],
    ids=["matmul", "vecdot", "dot", "einsum", "slices", "parts"],
)
def test_installed_products_that_make_a_new_array(call):
    with gk.install():
        assert_stops(lambda: call(repeated(2, DEEP)))


WRITERS = {
    "matmul": lambda a, out: np.matmul(a, a.T, out),
    "matmul_keyword": lambda a, out: np.matmul(a, a.T, out=(out,)),
    "matvec": lambda a, out: np.matvec(a, a, out=out),
    "vecmat": lambda a, out: np.vecmat(a, a.T, out=out),
    "vecdot": lambda a, out: np.vecdot(a[:, None], a, out=out),
    "dot": lambda a, out: np.dot(a, a.T, out),
    "ndarray.dot": lambda a, out: a.dot(a.T, out=out),
    "einsum": lambda a, out: np.einsum("ij,kj", a, a, out=out),
    "einsum_of_three": lambda a, out: np.einsum("ij,kj,j", a, a, a[0], out=out),
    "optimize": lambda a, out: np.einsum("ij,kj", a, a, out=out, optimize=True),
}


def assert_all_new_once_interrupted(write, out, expected):
    """Return False if it was done too soon for a handler to have run in the middle."""
    seen = []

    def interrupt(*_):
        seen.append(bool((out == expected).all()))
        raise Interrupted

    start = time.perf_counter()
    with suppress(Interrupted), handling_signals(interrupt):
        write()
    assert all(seen) and (out == expected).all()
    return seen and time.perf_counter() - start > 0.15


@pytest.mark.parametrize("name", WRITERS)
def test_an_installed_product_finishes_its_out(name):
    if name in ("matvec", "vecmat") and not hasattr(np, name):
        pytest.skip(f"NumPy {np.__version__} has no {name}")
    k = 2**14
    with gk.install():
        while True:
            a, out = repeated(8, k, dtype="d"), np.zeros((8, 8))
            if assert_all_new_once_interrupted(partial(WRITERS[name], a, out), out, k):
                break
            k *= 2


def add_by_addresses(a, c):
    m, k = a.shape
    first = a.ctypes.data
    gk.unchecked.gemm(m, m, k, 1, first, 0, 0, first, 0, 0, 1, c.ctypes.data, m, 1, dtype="d")


ADDERS = {
    "gemm": lambda a, c: gk.gemm(a, a.T, c, beta=1),
    "gemm_fused": lambda a, c: gk.gemm_fused(a, a.T, c, beta=1, activation="relu"),
    "gemm_batched": lambda a, c: gk.gemm_batched([a, a], [a.T, a.T], [c * 0, c], beta=[0, 1]),
    "plan": lambda a, c: gk.plan(a, a.T, c, beta=1)(a, a.T, c),
    "unchecked": add_by_addresses,
}


@pytest.mark.parametrize("name", ADDERS)
def test_a_product_that_adds_to_c_finishes(name):
    k = 2**14
    while True:
        a, c = repeated(8, k, dtype="d"), np.full((8, 8), 5.0)
        if assert_all_new_once_interrupted(partial(ADDERS[name], a, c), c, k + 5):
            break
        k *= 2


def test_the_installed_operator_finishes_in_place():
    n = 128
    with gk.install():
        while True:
            state = ones(n, n)
            write = partial(operator.imatmul, state, repeated(n, n))
            if assert_all_new_once_interrupted(write, state, n):
                break
            n += n // 2


def test_a_handler_may_multiply_and_does_not_hide_an_overflow():
    seen = []

    def multiply(*_):
        seen.append(gk.matmul(ones(99, 99), ones(99, 99), threads=2).min())

    k = 10**7
    with handling_signals(multiply, every=0.02), np.errstate(over="raise"):
        while len(seen) < 3:
            k *= 2
            seen.clear()
            left = np.broadcast_to(np.array([1e38, 1], "f")[:, None, None], (2, 2, k))
            with pytest.raises(FloatingPointError, match="overflow"):
                gk.matmul(left, repeated(2, k, 2), threads=1)
    assert set(seen) == {99}


def test_a_child_forked_by_a_handler_does_not_wait_for_lost_workers():
    printed = run_script(
        """
        import signal, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # About forking with threads.
        def fork(*_):
            if child := os.fork():
                sys.exit(os.waitpid(child, 0)[1])
        signal.signal(signal.SIGALRM, fork)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        a = np.broadcast_to(np.float32(1), (200, 10**11))
        try:
            gemmkit.gemm(a, a.T, threads=2)
        except RuntimeError as error:
            print(error)
        """
    )
    assert printed.startswith("A signal handler forked during this product")
