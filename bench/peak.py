"""The machine's limits, its FMA peak and its bandwidths, and the least time that they allow."""

import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from bench.cases import Inputs
from gemmkit import _native
from gemmkit._tuning.timing import geomean
from gemmkit.shapes import find_hardware

# The real type in which each floating-point type is multiplied.
ARITHMETIC = {"f16": "f32", "bf16": "f32", "f32": "f32", "c64": "f32", "f64": "f64", "c128": "f64"}


def fma_peak(dtype: str, threads: int, rounds: int = 1_000_000) -> float:
    """The best FLOP/s that this many threads reach together, in `f32` or `f64`."""
    best = 0.0
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(8):
            start = time.perf_counter()
            flops = sum(pool.map(_native.fma_peak, [dtype == "f64"] * threads, [rounds] * threads))
            best = max(best, flops / (time.perf_counter() - start))
    return best


class Level(NamedTuple):
    """A cache or the memory, as all threads together see it."""

    name: str
    capacity: float
    bytes_per_second: float


class Bound(NamedTuple):
    seconds: float
    cause: str  # "FMA", or the name of a level.


class Roofline(NamedTuple):
    peak: Mapping[str, float]  # FLOP/s, by the values of ARITHMETIC.
    levels: Sequence[Level]  # The nearest first.

    def __str__(self) -> str:
        peaks = ", ".join(f"{rate / 1e9:.1f} in {dtype}" for dtype, rate in self.peak.items())
        rates = ", ".join(f"{x.bytes_per_second / 1e9:.1f} from {x.name}" for x in self.levels)
        return f"FMA peak in GFLOP/s: {peaks}. Bandwidth in GB/s: {rates}."

    def bound(self, inputs: Inputs, other_work: Sequence[int] = ()) -> Bound:
        """The longer of the time for the sums and that for one pass over the operands.

        They come from the nearest level that holds them beside the program's other work. With
        several amounts of that, the time is the geomean and the cause is that of the largest.
        """
        case = inputs.case
        is_symmetric = case.layout[1] == "a"  # B is A's own memory, and half of the sums suffice.
        size = inputs.a.nbytes + inputs.b.nbytes * (not is_symmetric) + inputs.c.nbytes
        flops = case.shape.flops / (1 + is_symmetric)
        peak = self.peak[ARITHMETIC[case.dtype]] if case.dtype in ARITHMETIC else math.inf
        bounds = []
        for other in sorted(other_work) or [0]:
            level = next(x for x in self.levels if size + other <= x.capacity)
            reading = Bound(size / level.bytes_per_second, level.name)
            bounds.append(max(Bound(flops / peak, "FMA"), reading))
        return Bound(geomean(x.seconds for x in bounds), bounds[-1].cause)


def measure_roofline(threads: int, earlier: Roofline | None = None) -> Roofline:
    """A busy host lowers the peak for seconds at a time, so a higher `earlier` one stands."""
    peak = {
        dtype: max(fma_peak(dtype, threads), earlier.peak[dtype] if earlier else 0)
        for dtype in ("f32", "f64")
    }
    cpu = find_hardware()
    cores = min(threads, cpu.cores)
    l2_bytes = cores * cpu.l2_bytes
    l3_bytes = math.ceil(cores / cpu.cores_per_l3) * cpu.l3_bytes
    levels = [
        Level("L2", l2_bytes, cores * cpu.l2_gbps * 1e9),
        Level("L3", l3_bytes, cores * cpu.l3_gbps * 1e9),
        Level("RAM", math.inf, min(cores * cpu.memory_gbps, cpu.total_memory_gbps) * 1e9),
    ]
    return Roofline(peak, levels)
