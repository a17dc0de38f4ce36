"""Sweep sizes, row counts and power-of-two strides; plot the speed and list the cliffs."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

import gemmkit
from bench import cases
from bench.peers import load_peers
from gemmkit._arrays import Array
from gemmkit._tuning.arguments import noise
from gemmkit._tuning.command import positive_integer
from gemmkit._tuning.operands import view
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.timing import (
    Thunk,
    paired_ratio,
    race,
    seconds_per_call,
    take_turns,
    wait_until_idle,
)

STEP_SPAN = 0.0005
LIBRARIES: dict[str, Callable[..., object]] = {"gemmkit": gemmkit.matmul, "NumPy": np.matmul}


@dataclass(frozen=True)
class Point:
    x: int
    a: Array
    b: Array
    c: Array

    @property
    def flops(self) -> int:
        return 2 * self.c.size * int(self.a.shape[1])

    @property
    def route(self) -> str:
        return str(gemmkit.plan(self.a, self.b, self.c).route)

    def call(self, matmul: Callable[..., object] = gemmkit.matmul) -> Thunk:
        return partial(matmul, self.a, self.b, self.c)


@dataclass
class SpeedCurve:
    title: str
    axis: str
    points: list[Point]
    seconds: dict[str, list[float]] = field(default_factory=dict)  # Per library.

    @property
    def grows(self) -> bool:
        """Whether the product grows along the curve, as opposed to its strides alone."""
        return self.axis != "stride"


@cache
def _memory(dtype: str, name: str) -> Array:
    return noise((1 << 22,), dtype, seed="abc".index(name)).view(np.uint8)


def _point(x: int, shape: Shape, stride: int = 0) -> Point:
    """Every point has its operands at the same addresses, so that only its shape differs."""
    shape = replace(shape, lda=stride, ldb=stride, ldc=stride)
    return Point(x, *(view(shape, name, _memory(shape.dtype_a, name)) for name in "abc"))


def size_curves(limit: int) -> Iterator[SpeedCurve]:
    for dtype, layout in (("float32", "C/C/C"), ("float64", "C/C/C"), ("float32", "C/F/C")):
        sizes = range(1, min(limit, 300) + 1)
        points = [_point(x, Shape(x, x, x, dtype_a=dtype, layout=layout)) for x in sizes]
        yield SpeedCurve(f"{dtype} {layout}, m = n = k", "size", points)


def row_curves(limit: int) -> Iterator[SpeedCurve]:
    for n, k, layout in ((3072, 768, "C/C/C"), (768, 3072, "C/F/C"), (256, 256, "C/C/C")):
        rows = range(1, min(limit, 64) + 1)
        points = [_point(m, Shape(m, n, k, layout=layout)) for m in rows]
        yield SpeedCurve(f"float32 {layout}, n = {n}, k = {k}", "m", points)


def stride_curves(limit: int) -> Iterator[SpeedCurve]:
    for shape in (
        Shape(64, 64, 64),
        Shape(240, 240, 240, dtype_a="float64"),
        Shape(240, 240, 240, layout="ntt"),
        Shape(8, 500, 500),
        Shape(8, 500, 500, layout="tnt"),
        Shape(1, 500, 500),
    ):
        # The neighbours are whole cache lines away, so that they are aligned alike.
        strides = [2**p + d for p in range(7, 14) for d in (-16, 0, 16) if 2**p - 16 >= shape.n]
        yield SpeedCurve(str(shape), "stride", [_point(s, shape, s) for s in strides[:limit]])


SWEEPS = {"sizes": size_curves, "rows": row_curves, "strides": stride_curves}


def time_points(points: Sequence[Point], matmul: Callable[..., object]) -> list[float]:
    wait_until_idle()
    seconds_per_call(points[0].call(matmul), 40 * STEP_SPAN)  # An idle core takes a while to wake.
    return [seconds_per_call(point.call(matmul), STEP_SPAN) for point in points]


def suspects(
    flops: Sequence[float], seconds: Sequence[float], grows: bool, factor: float
) -> Iterator[tuple[int, int, float]]:
    """Points that may be cliffs: each, the point it loses to, and the ratio of times it is due.

    A point should take no longer than a larger product, and no longer per flop than the point
    before. Where only the stride varies, it should take no longer than either neighbour.
    """
    for i in range(len(seconds)):
        later = range(i + 1, len(seconds) if grows else min(i + 2, len(seconds)))
        rivals = [(j, 1.0) for j in later] + ([(i - 1, flops[i] / flops[i - 1])] if i else [])
        excess, j, due = max(
            ((seconds[i] / seconds[j] / due, j, due) for j, due in rivals), default=(0.0, 0, 0.0)
        )
        if excess > factor:
            yield i, j, due


def confirmed_cliffs(curve: SpeedCurve, factor: float, rounds: int) -> Iterator[str]:
    """The suspects that lose again when they take turns with the point they lost to."""
    flops = [point.flops for point in curve.points]
    for i, j, due in suspects(flops, curve.seconds["gemmkit"], curve.grows, factor):
        slow, fast = curve.points[i], curve.points[j]
        excess = paired_ratio(*race([slow.call(), fast.call()], rounds + 2, 2 * STEP_SPAN)) / due
        if excess > factor:
            yield (
                f"{curve.title}: {curve.axis} {slow.x} ({slow.route}) takes {excess:.2f}x the time"
                f"{'' if due == 1 else ' per flop'} of {fast.x} ({fast.route})"
            )


def plot(curves: Sequence[SpeedCurve], path: Path) -> None:
    from matplotlib.figure import Figure

    rows = -(-len(curves) // 3)
    figure = Figure(figsize=(15, 3.4 * rows), layout="constrained")
    for place, curve in enumerate(curves, start=1):
        axes = figure.add_subplot(rows, 3, place)
        xs = [point.x if curve.grows else i for i, point in enumerate(curve.points)]
        for library, seconds in curve.seconds.items():
            rates = [p.flops / t / 1e9 for p, t in zip(curve.points, seconds, strict=True)]
            axes.plot(xs, rates, ".-", label=library, linewidth=1, markersize=3)
        routes = [point.route for point in curve.points]
        for x, before, route in zip(xs, ["", *routes], routes, strict=False):
            if route != before:
                axes.axvline(x, color="0.8", zorder=0)
                axes.annotate(route, (x, 0), (2, 3), textcoords="offset points", rotation=90)
        if not curve.grows:
            axes.set_xticks(xs[1::3], [str(point.x) for point in curve.points[1::3]])
        axes.set(title=curve.title, xlabel=curve.axis, ylabel="GFLOP/s", ylim=(0, None))
        axes.legend(loc="best")
    figure.savefig(path, dpi=90)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sweeps", nargs="*", help=f"default: {' '.join(SWEEPS)}")
    parser.add_argument("--plot", type=Path, default=Path("sweep.png"), help="default: sweep.png")
    parser.add_argument(
        "--cliff", type=float, default=1.25, help="the slowdown that counts as one; default: 1.25"
    )
    parser.add_argument(
        "--points", type=positive_integer, default=300, help="the most points of one curve"
    )


def run(args: argparse.Namespace) -> None:
    cases.check_choices("sweep", args.sweeps, SWEEPS)
    load_peers(["numpy"], gemmkit.get_num_threads())
    curves = [curve for name in args.sweeps or SWEEPS for curve in SWEEPS[name](args.points)]
    cliffs: list[str] = []
    for curve in curves:
        timers = [partial(time_points, curve.points, matmul) for matmul in LIBRARIES.values()]
        for library, passes in zip(LIBRARIES, take_turns(timers, args.rounds), strict=True):
            curve.seconds[library] = np.min(passes, axis=0).tolist()
        wait_until_idle()
        cliffs += confirmed_cliffs(curve, args.cliff, args.rounds)
        ratios = np.divide(curve.seconds["NumPy"], curve.seconds["gemmkit"])
        print(
            f"{curve.title}: median {np.median(ratios):.2f}x NumPy's speed, least "
            f"{ratios.min():.2f}x at {curve.axis} {curve.points[ratios.argmin()].x}",
            flush=True,
        )
    print(f"\n{len(cliffs)} cliff(s) of more than {args.cliff:.2f}x", *cliffs, sep="\n  ")
    plot(curves, args.plot)
    print(f"The plot is in {args.plot}")
