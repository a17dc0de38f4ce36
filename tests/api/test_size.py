"""Operands beyond 2**31 elements, absurd sizes, and too little memory."""

import sys

import numpy as np
import pytest
from api_helpers import repeated, run_script
from numpy.testing import assert_array_equal

import gemmkit as gk
from gemmkit._plan import forcing
from support.memory import require_free_memory, untouched_bytes
from support.systems import not_under

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and /proc")

ROWS, COLS = 2**16 + 3, 2**15 + 1


def zeros(*shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, untouched_bytes(size, huge_pages=True))


def marked(dtype):
    """Zeros but for the corners, of which two lie beyond element 2**31."""
    matrix = zeros(ROWS, COLS, dtype=dtype)
    matrix[[0, 0, -1, -1], [0, -1, 0, -1]] = 1, 2, 3, 4
    return matrix


def assert_only_ends(line, first, last):
    assert (line[0], line[-1], np.count_nonzero(line)) == (first, last, 2)


@pytest.mark.parametrize(("dtype", "function"), [("f", gk.gemm), ("e", gk.gemm), ("b", gk.gemm_i8)])
def test_a_matrix_of_more_than_2_to_the_31_elements(dtype, function):
    large = marked(dtype)
    assert_only_ends(function(large, np.ones((COLS, 1), dtype))[:, 0], 3, 7)
    assert_only_ends(function(np.ones((1, ROWS), dtype), large)[0], 4, 6)


def test_the_blocked_route_on_such_a_matrix():
    large = marked("f")
    with forcing(route="blocked", transposed=0):
        assert_only_ends(gk.gemm(np.ones((2, COLS), "f"), large.T)[1], 3, 7)


def test_a_sum_of_more_than_2_to_the_32_terms():
    long = zeros(2**32 + 5, dtype="f")
    long[[0, 2**31, -1]] = 1, 2, 4
    assert gk.matmul(long, long) == 21


def test_a_result_of_more_than_2_to_the_31_elements():
    require_free_memory(ROWS * COLS)
    a, b = np.zeros((ROWS, 1), "b"), np.zeros((1, COLS), "b")
    a[[0, -1], 0], b[0, [0, -1]] = (1, 2), (3, 5)
    c = zeros(ROWS, COLS, dtype="b")
    c[-2] = 9
    gk.gemm_i8_requant(a, b, c, scale=1.0)
    assert_array_equal(c[:: ROWS - 1, :: COLS - 1], [[3, 5], [6, 10]])
    assert np.count_nonzero(c) == 4


def test_a_packed_operand_of_more_than_2_to_the_31_elements():
    require_free_memory(ROWS * COLS)
    packed = gk.pack_rhs(marked("b"))
    assert_only_ends(gk.gemm_i8(np.ones((1, ROWS), "b"), packed)[0], 4, 6)


def test_a_stack_of_more_than_2_to_the_32_products_is_counted_in_full():
    plan = gk.plan(repeated(2**17, 2**16, 3, 3), repeated(2**17, 2**16, 3, 3), threads=2)
    assert plan.stack * plan.m == 3 * 2**33


CAP = """
        import contextlib, resource
        @contextlib.contextmanager
        def memory_cap(spare):
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            limits = resource.getrlimit(resource.RLIMIT_AS)
            resource.setrlimit(resource.RLIMIT_AS, (used + spare, limits[1]))
            try:
                yield
            finally:
                resource.setrlimit(resource.RLIMIT_AS, limits)
"""


@not_under("qemu", "ignores a limit on the address space")
def test_absurd_sizes_are_refused_at_once():
    run_script(
        CAP
        + """
        def huge(*shape, dtype="f"):
            return np.broadcast_to(np.ones((), dtype), shape)
        gk, calls = gemmkit, []
        for side in (2**17, 2**29, 2**31, 2**32, 2**45, 2**59):
            a, a8, stack = huge(side, 1), huge(side, 1, dtype="b"), huge(side, 1, 1, 1)
            wide = huge(min(side, 2**29), min(side, 2**29))
            calls += [
                (gk.matmul, a, a.T), (gk.gemm, a, a.T), (gk.gemm_fused, a, a.T), (gk.dot, a, a.T),
                (gk.tensordot, a, a, 0), (gk.gemm_i8, a8, a8.T), (gk.matmul, a8, a.T),
                (lambda a, b: gk.gemm_i8_requant(a, b, scale=1.0), a8, a8.T),
                (gk.matmul, stack, stack[:, 0]), (gk.gemm, stack, stack[:, 0]),
                (gk.gemm_batched, [a, a], [a.T, a.T]), (lambda a: gk.plan(a, a.T)(a, a.T), a),
                (gk.matmul, a[:, :0], a.T[:0]), (gk.matmul, huge(side, 1, dtype=">f"), a.T),
                (gk.pack_lhs, wide), (gk.pack_rhs, wide), (gk.quantize, wide),
                (lambda a: gk.gemm(a, gk.pack_rhs(a.T)), a),
                (lambda a: gk.gemm_fused(a, a.T, bias=a[:, 0], activation="relu"), a),
            ]
        with memory_cap(256 << 20):
            for name, (call, *arguments) in enumerate(calls):
                start = time.process_time()
                try:
                    call(*arguments)
                except (MemoryError, ValueError):
                    assert time.process_time() - start < 1, name
                else:
                    raise AssertionError(name)
        """
    )


@not_under("qemu", "ignores a limit on the address space")
def test_without_memory_a_call_completes_or_leaves_c_untouched():
    printed = run_script(
        CAP
        + """
        gk, outcomes = gemmkit, set()
        def calls(m, k, n):
            a, b, c = np.ones((m, k), "f"), np.ones((n, k), "f").T, np.ones((m, n), "f")
            half, bytes_ = ([x.astype(t) for x in (a, b, c)] for t in "eb")
            sums, weights, kept = c.astype("i"), gk.quantize(b, bits=4), gk.plan(a, b, c)
            small = np.empty((2, n), "f")
            yield [c], lambda **k: gk.matmul(a, b, c, threads=4, **k)
            yield [c], lambda **k: gk.gemm(a, b, c, strict=True, **k)
            yield [c], lambda **k: gk.gemm_fused(a, weights, c, activation="relu", **k)
            yield [c], lambda **k: kept(a, b, c)
            yield half[2:], lambda **k: gk.gemm(*half, threads=4, **k)
            yield [sums], lambda **k: gk.gemm_i8(*bytes_[:2], sums, threads=4, **k)
            yield [small, c], lambda **k: gk.gemm_batched([a[:2], a], [b, b], [small, c], **k)
        for m, k, n in [(300, 512, 700), (8, 2048, 900), (40, 2048, 40), (900, 8, 900)]:
            for results, call in calls(m, k, n):
                for spare in (0, 300 << 10, 3 << 20):
                    workspace = gk.Workspace()
                    for c in results:
                        c[...] = -1
                    try:
                        with memory_cap(spare):
                            call(workspace=workspace)
                        expected = k
                    except MemoryError:
                        expected = -1
                    assert all(np.allclose(c, expected) for c in results), (m, k, n, spare)
                    outcomes.add(expected == k)
        print(sorted(outcomes))
        """,
        MALLOC_MMAP_THRESHOLD_="65536",  # Or glibc would keep enough freed memory for any scratch.
    )
    assert printed == "[False, True]"


@not_under("qemu", "ignores a limit on the address space")
def test_without_memory_the_installed_operator_raises_rather_than_lose_strict_mode():
    printed = run_script(
        CAP
        + """
        from concurrent.futures import ThreadPoolExecutor
        gemmkit.install(), gemmkit.set_strict(True), gemmkit.set_num_threads(1)
        a, b = np.random.default_rng(0).standard_normal((2, 2, 3, 500, 500), "f")[:, :, :2]
        expected = gemmkit.matmul(a, b.mT, workspace=gemmkit.Workspace())
        def attempt():
            c = np.zeros_like(expected)
            try:
                with memory_cap(0):
                    np.matmul(a, b.mT, c)
            except MemoryError as error:
                print(error, c.any())
            assert np.array_equal(a @ b.mT, expected)
        attempt()
        ThreadPoolExecutor(1).submit(attempt).result()
        """,
        MALLOC_MMAP_THRESHOLD_="65536",
        MALLOC_ARENA_MAX="1",  # Another thread's arena has address space in reserve.
    )
    assert printed.split("\n") == ["Cannot allocate scratch memory for a strict product. False"] * 2
