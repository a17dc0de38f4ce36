"""Ctrl-C stops a long factorisation. It is timed in CPU time, which no load stretches."""

import signal
import time

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from gemmkit import linalg

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("name", "count", "side"),
    [("eigvalsh", 200_000, 64), ("slogdet", 500_000, 100), ("det", 100, 2000), ("qr", 1, 5000)],
)
def test_ctrl_c(name, count, side, threads):
    """Overlapping windows make much work from little memory."""
    values = np.random.default_rng(0).standard_normal(count + 2 * side - 2)
    a = sliding_window_view(sliding_window_view(values, side), side, axis=0)
    before = signal.signal(signal.SIGPROF, interrupt)
    start = time.thread_time()
    try:
        signal.setitimer(signal.ITIMER_PROF, 0.05)
        with pytest.raises(KeyboardInterrupt):
            getattr(linalg, name)(a, threads=threads)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
    assert time.thread_time() - start < 1
    assert linalg.det(np.eye(100), threads=threads) == 1
