"""The machine's FMA peak, from a native loop of independent fused multiply-adds."""

import time
from concurrent.futures import ThreadPoolExecutor

from gemmkit import _native

# The real type in which each floating-point type is multiplied.
ARITHMETIC = {"f16": "f32", "bf16": "f32", "f32": "f32", "c64": "f32", "f64": "f64", "c128": "f64"}


def fma_peak(dtype: str, threads: int, rounds: int = 4_000_000) -> float:
    """The best FLOP/s that this many threads reach together, in `f32` or `f64`."""
    best = 0.0
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(8):
            start = time.perf_counter()
            flops = sum(pool.map(_native.fma_peak, [dtype == "f64"] * threads, [rounds] * threads))
            best = max(best, flops / (time.perf_counter() - start))
    return best
