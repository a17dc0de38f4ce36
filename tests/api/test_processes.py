"""Threads, signals, fork and exit."""

import multiprocessing
import os
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from api_helpers import normal, ones, refuses, repeated, run_script, small_integers
from numpy.testing import assert_array_equal

import gemmkit as gk
from gemmkit import _native
from gemmkit._settings import KNOBS
from support.systems import SMALL_STACK, needs_fork, not_under

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(params=["plain", "logged_and_tuned"])
def tuning_variables(request, tmp_path):
    """Variables for a script. The log and online tuning bring locks and state of their own."""
    variables = {"GEMMKIT_LOG_SHAPES": str(tmp_path / "log"), "GEMMKIT_ONLINE_TUNING": "1"}
    return {} if request.param == "plain" else variables


@linux_only
@not_under("qemu", "has a thread of its own")
def test_the_import_starts_no_thread_and_loads_no_optional_package():
    printed = run_script(
        """
        print(len(os.listdir("/proc/self/task")))
        gemmkit.gemm(np.ones((2, 2)), np.ones((2, 2)), alpha=np.int8(1)), gemmkit.info()
        optional = {"chardet", "cpuinfo", "ml_dtypes", "threadpoolctl", "dask", "torch", "numpy.ma"}
        optional |= {"tabulate", "tqdm"}
        print(optional & set(sys.modules))
        """
    )
    assert printed.split() == ["1", "set()"]


@needs_fork
def test_a_forked_child_gets_the_same_bits_on_threads_of_its_own():
    printed = run_script(
        """
        a, b = np.random.default_rng(0).standard_normal((2, 512, 512), "f")
        expected = gemmkit.matmul(a, b, threads=3)
        if (child := os.fork()) == 0:
            same = np.array_equal(gemmkit.matmul(a, b, threads=3), expected)
            os._exit(0 if same and gemmkit._native.pool_thread_count() == 2 else 1)
        print(os.waitpid(child, 0)[1], np.array_equal(gemmkit.matmul(a, b, threads=3), expected))
        """
    )
    assert printed == "0 True"


@needs_fork
@not_under("qemu", "fails an assertion of its own when a busy process forks and starts threads")
def test_fork_while_other_threads_are_inside_calls(tuning_variables):
    printed = run_script(
        """
        import signal, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # About forking with threads.
        a, b = np.random.default_rng(0).standard_normal((2, 300, 300), "f")
        expected, stop = gemmkit.matmul(a, b), threading.Event()
        def agrees(threads):
            gemmkit.set_num_threads(threads)
            products = gemmkit.matmul(a, b), *gemmkit.gemm_batched([a, a], [b, b])
            return all(np.array_equal(c, expected) for c in products)
        def repeat(threads):
            while not stop.is_set():
                assert agrees(threads) and gemmkit.pack_rhs(b).nbytes
        others = [threading.Thread(target=repeat, args=(threads,)) for threads in (2, 5)]
        for thread in others:
            thread.start()
        statuses = set()
        for run in range(20):
            time.sleep(run / 10_000)
            if (child := os.fork()) == 0:
                signal.alarm(200)
                os._exit(0 if agrees(3) and gemmkit._native.pool_thread_count() == 2 else 1)
            statuses.add(os.waitpid(child, 0)[1])
        stop.set()
        print(statuses)
        """,
        GEMMKIT_PAR_MNK_PER_WORKER="1",  # More workers than CPUs need much work.
        **tuning_variables,
    )
    assert printed == "{0}"


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_multiprocessing(method):
    printed = run_script(
        f"""
        import functools, multiprocessing
        a, b = np.random.default_rng(0).standard_normal((2, 300, 300), "f")
        multiply = functools.partial(gemmkit.gemm, a, threads=3)
        operands = [b, gemmkit.pack_rhs(b), gemmkit.quantize(b, bits=4)] * 2
        expected = list(map(multiply, operands))
        pool = multiprocessing.get_context({method!r}).Pool(2)
        print(np.array_equal(pool.map_async(multiply, operands).get(250), expected))
        pool.close()
        pool.join()
        """
    )
    assert printed == "True"


def test_sixteen_threads_multiply_while_another_changes_the_settings():
    # Whole numbers, so that no knob can change a bit.
    shapes = [(4, 4, 4), (150, 130, 170), (1, 700, 300), (5, 9000, 3), (300, 6, 200), (9, 300, 400)]
    stop, rng = threading.Event(), random.Random(0)

    def multiply(seed):
        for turn, (m, k, n) in enumerate(shapes * 3):
            dtype = "fdF"[(seed + turn // len(shapes)) % 3]
            a, b = (small_integers(*shape, dtype=dtype, seed=seed) for shape in ((m, k), (k, n)))
            expected, kept = np.einsum("ik,kj->ij", a, b), gk.plan(a, b)
            for c in gk.matmul(a, b), kept(a, b), gk.gemm(a, gk.pack_rhs(b)), gk.gemm(a, b):
                assert_array_equal(c, expected)
            assert_array_equal(gk.gemm_batched([a, a], [b, b])[1], expected)

    def meddle():
        changes = 0
        while not stop.wait(1e-4):
            knob = rng.choice(list(KNOBS.values()))
            value = rng.choice([knob.lowest, knob.highest, None, None])
            getattr(gk.tuning, f"set_{knob.name}")(value)
            gk.set_num_threads(rng.randint(1, 9))
            gk.set_strict(rng.random() < 0.3)
            changes += 1
        return changes

    with ThreadPoolExecutor(17) as executor:
        meddler = executor.submit(meddle)
        try:
            list(executor.map(multiply, range(16)))
        finally:
            stop.set()
            changes = meddler.result()
            settings = [knob.setting for knob in KNOBS.values()]
            for setting in (*settings, _native.THREADS_SETTING, _native.STRICT_SETTING):
                _native.set_setting(setting, _native.UNSET)
    assert changes > 0


def test_concurrent_callers_get_their_own_results():
    packed = gk.pack_rhs(ones(200, 200))

    def multiply(value):
        tall, wide = np.full((200_000, 3), value, "f"), np.full((200, 3000), value, "f")
        return all(
            (gk.matmul(tall, ones(3, 3).T, threads=4) == 3 * value).all()
            and (gk.matmul(wide, ones(3000), threads=4) == 3000 * value).all()
            and (gk.matmul(wide.T[:300], packed, threads=4) == 200 * value).all()
            for _ in range(5)
        )

    with ThreadPoolExecutor(8) as executor:
        assert all(executor.map(multiply, range(1, 9)))


def test_exit_is_clean_while_daemon_threads_are_inside_calls(tuning_variables):
    prelude = """
        a = np.ones((96, 96), "f")
        kept, workspace = gemmkit.plan(a, a), gemmkit.Workspace()
        calls = [
            lambda: gemmkit.matmul(a, a, threads=2),
            lambda: gemmkit.gemm(a, a, alpha=np.int8(2), workspace=workspace),
            lambda: gemmkit.gemm_batched([a, a], [a, a]),
            lambda: gemmkit.pack_rhs(a).unpack(),
            lambda: kept(a, a),
        ]
        def repeat(call):
            while True:
                call()
        def start_daemons(run):
            for call in calls:
                threading.Thread(target=repeat, args=(call,), daemon=True).start()
            time.sleep(run / 5000)
        """
    # Each forked child shuts its interpreter down in full, at a fraction of the cost of a new one.
    in_children = """
        statuses = set()
        for run in range(25):
            if (child := os.fork()) == 0:
                start_daemons(run)
                break
            statuses.add(os.waitpid(child, 0)[1])
        else:
            print(statuses)
        """
    if hasattr(os, "fork"):
        assert run_script(prelude + in_children, **tuning_variables) == "{0}"
    else:
        for run in range(0, 100, 20):
            assert run_script(f"{prelude}start_daemons({run})", **tuning_variables) == ""


@linux_only
@not_under("qemu", "ignores a limit on the address space")
def test_a_product_finishes_when_no_worker_can_start():
    printed = run_script(
        """
        import resource
        a, b, c = np.ones((3, 300, 300), "f")
        workspace = gemmkit.Workspace()
        gemmkit.gemm(a, b, c, alpha=2, threads=1, workspace=workspace)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        limits = resource.getrlimit(resource.RLIMIT_AS)
        resource.setrlimit(resource.RLIMIT_AS, (used, limits[1]))
        gemmkit.gemm(a, b, c, threads=8, workspace=workspace)
        resource.setrlimit(resource.RLIMIT_AS, limits)
        print(gemmkit._native.pool_thread_count(), c.min(), c.max())
        """
    )
    assert printed == "0 300.0 300.0"


def test_every_route_runs_on_a_64_kib_stack(tuning_variables):
    printed = run_script(
        """
        shapes = [(8, 8, 0), (8, 8, 8), (900, 900, 4), (16, 900, 900), (1, 900, 900)]
        shapes += [(8, 8, 90_000), (300, 300, 300)]
        routes = set()
        def multiply_all():
            for m, n, k in shapes:
                for dtype in "fdeFDbil":
                    for order in "CF":
                        a, b = np.zeros((m, k), dtype, order), np.zeros((k, n), dtype, order)
                        a[:, :1] = b[:1] = 1
                        assert (gemmkit.matmul(a, b, threads=2) == (k > 0)).all()
                        routes.add(gemmkit.plan(a, b).route)
                weights = gemmkit.quantize(np.ones((k, n), "f"), bits=4)
                gemmkit.gemm_fused(np.ones((m, k), "f"), weights, activation="gelu")
            for _ in range(3000):  # Online tuning waits for a shape to recur.
                gemmkit.matmul(np.ones((9, 200), "f"), np.ones((200, 200), "f"))
        threading.stack_size(int(os.environ["STACK_SIZE"]))
        thread = threading.Thread(target=multiply_all)
        thread.start()
        thread.join()
        print(set(gemmkit._native.ROUTES) - routes)
        """,
        STACK_SIZE=str(SMALL_STACK),
        **tuning_variables,
    )
    assert printed == "set()"


def test_idle_workers_use_no_cpu():
    printed = run_script(
        """
        a = np.ones((300, 300), "f")
        def idle_time():
            gemmkit.matmul(a, a, threads=2)
            start = time.process_time()
            time.sleep(0.1)
            return time.process_time() - start
        print(min(idle_time() for _ in range(3)) < 0.002, gemmkit._native.pool_thread_count())
        """
    )
    assert printed == "True 1"


def test_ctrl_c_interrupts_a_product_that_would_take_hours():
    printed = run_script(
        """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        a = np.broadcast_to(np.float32(1), (2000, 10**9))
        b = np.broadcast_to(np.float32(2), (10**9, 2000))
        workspace = gemmkit.Workspace()
        for threads in (1, 2):
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
            try:
                gemmkit.gemm(a, b, threads=threads, workspace=workspace)
            except KeyboardInterrupt:
                print(gemmkit.gemm(a[:, :9], b[:9], workspace=workspace).min())
        """
    )
    assert printed.split() == ["18.0", "18.0"]


def test_the_gil_is_released_and_a_workspace_serves_one_call_at_a_time():
    # This thread can find the workspace taken only while the other is inside a call.
    workspace, stop = gk.Workspace(), threading.Event()
    large, c = repeated(400, 400), ones(2, 2)

    def occupy():
        while not stop.is_set():
            gk.gemm(large, large, threads=1, workspace=workspace)

    with ThreadPoolExecutor(1) as executor:
        occupier = executor.submit(occupy)
        try:
            message = "This Workspace is in use by another call. Give each thread its own."
            with refuses(RuntimeError, message):
                for _ in range(10_000):
                    c[:] = 1
                    gk.gemm(ones(2, 2), ones(2, 2), c, workspace=workspace)
                    stop.wait(0.001)
        finally:
            stop.set()
        occupier.result()
    assert (c == 1).all()


def test_a_repeated_call_allocates_nothing():
    a, b, c = normal(300, 400), normal(500, 400).T, ones(300, 500)  # This B has to be packed.
    workspace = gk.Workspace()
    assert workspace.nbytes == 0
    expected = gk.gemm(a, b)
    gk.gemm(a, b, c, workspace=workspace)
    assert workspace.nbytes >= gk.plan(a, b).scratch_bytes > 0
    before = _native.allocation_count()
    gk.gemm(a, b, c)
    gk.gemm(a, b, c, workspace=workspace)
    assert _native.allocation_count() == before
    assert_array_equal(c, expected)


def test_calls_leak_no_references():
    a, c, bias = ones(4, 4), ones(4, 4), ones(4)
    packed, byte = gk.pack_rhs(a), ones(4, 4, dtype="b")
    watched = (a, c, bias, packed, a.dtype, byte.dtype, np.dtype("d"))

    def call_everything():
        gk.matmul(a, a, c), gk.matmul(a[0], a[0]), gk.matmul(a, a.astype("d"))
        gk.gemm_fused(a, packed, c, bias=bias, alpha=np.int8(1)), gk.pack_lhs(a).unpack()
        gk.gemm_i8_requant(byte, byte, scale=bias, dtype="f"), gk.gemm_batched([a], [a], [c])
        gk.plan(a, packed, bias=bias)(a, packed), gk.gemm_batched([a], [a], alpha=np.int8(1))
        return [sys.getrefcount(value) for value in watched]

    assert call_everything() == call_everything() == call_everything()


@linux_only
@not_under("qemu", "takes too long over them")
def test_a_million_calls_leak_no_memory():
    printed = run_script(
        """
        gk, (a, c), byte = gemmkit, np.ones((2, 4, 4), "f"), np.ones((4, 4), "b")
        large, packed, kept = np.ones((80, 80), "f"), gk.pack_rhs(a), gk.plan(a, a)
        def refused(function, *arguments):
            try:
                function(*arguments)
            except (TypeError, ValueError):
                return True
        def in_a_thread():
            thread = threading.Thread(target=gk.gemm, args=(large, large.astype("e").T))
            thread.start()
            thread.join()
        quick = [
            lambda: gk.matmul(a, a), lambda: gk.matmul(a, a, c), lambda: gk.matmul(a[0], a[0]),
            lambda: gk.gemm(a, packed, alpha=2.5), lambda: kept(a, a), lambda: a @ a,
            lambda: gk.gemm_fused(a, a, bias=a[0], activation="relu"),
            lambda: gk.gemm_i8(byte, byte),
            lambda: gk.gemm_i8_requant(byte, byte, scale=0.5), lambda: gk.gemm_batched([a], [a]),
        ]
        slow = [
            lambda: gk.matmul(a, byte), lambda: gk.pack_lhs(a).unpack(), lambda: gk.plan(a, a),
            lambda: gk.gemm(large, large.T, workspace=gk.Workspace(), threads=2),
            lambda: refused(gk.gemm, a, a, a), lambda: refused(gk.gemm_batched, [a, a], [a, large]),
            lambda: refused(kept, a, large), in_a_thread,
        ]
        def footprint(rounds):
            for _ in range(rounds):
                for call in quick * 100 + slow:
                    call()
            gc.collect()
            sys._clear_internal_caches() if sys.version_info >= (3, 13) else sys._clear_type_cache()
            resident = int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
            shared = a, c, byte, packed, kept, a.dtype, byte.dtype, np.ndarray, gk.Packed, gk.Plan
            return np.array([resident, sys.getallocatedblocks(), sum(map(sys.getrefcount, shared))])
        import gc
        gk.install()
        footprint(50)
        before = footprint(1)
        print(*footprint(1000) - before)
        """
    )
    resident, objects, references = map(int, printed.split())
    # Each quick call is made 100,000 times, and each slow one 1,000 times.
    assert resident < 1 << 20
    assert objects < 300
    assert references == 0
