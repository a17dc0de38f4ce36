"""invariant() covers the whole process, and the last block to end restores everything."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import gemmkit
from gemmkit.torch import _overrides, invariant


def state():
    kernels = [torch._C._dispatch_dump(x.name) for x in _overrides.overrides()]
    return kernels, torch.backends.mkldnn.enabled, torch.get_num_threads()


def is_on():
    try:
        torch.linalg.inv(torch.eye(2))
    except RuntimeError:
        return True
    return False


def run_script(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def test_a_thread_that_started_earlier_is_covered():
    a, b = torch.randn(9, 700), torch.randn(700, 5)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(torch.mm, a, b).result()
        with invariant():
            assert torch.equal(
                pool.submit(torch.mm, a, b).result(), gemmkit.matmul(a, b, strict=True)
            )


def test_the_last_of_overlapping_blocks_restores_everything():
    before, first, second = state(), invariant(), invariant()
    with ThreadPoolExecutor(1) as pool:
        first.__enter__()
        pool.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert is_on() and state() != before
        pool.submit(second.__exit__, None, None, None).result()
    assert not is_on() and state() == before
    with pytest.raises(KeyError), invariant(), invariant():
        raise KeyError
    assert state() == before


def test_blocks_may_begin_and_end_while_another_thread_computes():
    a, done = torch.ones(40, 40), threading.Event()

    def compute():
        rounds = 0
        while not done.is_set():
            assert (a @ a).softmax(0).sum().round() == 40
            rounds += 1
        return rounds

    with ThreadPoolExecutor(1) as pool:
        rounds = pool.submit(compute)
        try:
            for _ in range(30):
                with invariant():
                    a @ a
        finally:
            done.set()
        assert rounds.result() > 0


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a signal that a thread can send")
def test_ctrl_c_stops_a_long_convolution():
    image = torch.ones(()).expand(1, 1, 2000, 2000)
    before, timer = state(), threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt), invariant():
        timer.start()
        torch.conv2d(image, torch.ones(1, 1, 1000, 1000))  # Many minutes.
    assert state() == before


def test_in_a_new_process_it_is_quiet_and_needs_neither_ml_dtypes_nor_a_loaded_compiler():
    code = """if True:
        import sys
        sys.modules["ml_dtypes"] = None
        import gemmkit
        assert "torch" not in sys.modules
        import torch
        from gemmkit.torch import invariant, pack_linears

        graphs, x = [], torch.ones(2, 4, dtype=torch.bfloat16)
        layer = pack_linears(torch.nn.Linear(4, 4).bfloat16())
        with invariant():
            assert layer(x @ x.T @ x).dtype == x.dtype
            double = torch.compile(lambda x: x + x, backend=lambda g, _: graphs.append(g) or g)
            double(x)
            print(len(graphs))
        double(x)
        print(len(graphs))
    """
    assert run_script(code).split() == ["0", "1"]
