"""gemmkit.linalg against np.linalg, and against PyTorch if it is installed."""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

import gemmkit
from bench.cases import BenchmarkError
from gemmkit._arrays import Array
from gemmkit._tuning.command import positive_integer
from gemmkit._tuning.timing import format_seconds, geomean, paired_ratio, race

SPAN = 0.01
FUNCTIONS = ("solve", "inv", "det", "cholesky", "qr", "eigh", "svd")
STACKED_SIDES = (2, 3, 4, 8, 16, 32)
SINGLE_SIDES = (10, 30, 100, 300, 1000)
STACK_ELEMENTS = 200_000


def operands(function: str, stack: tuple[int, ...], side: int, dtype: str) -> list[Array]:
    """Return well-conditioned matrices, whose rows are out of order so that LU has to pivot."""
    rng = np.random.default_rng(0)
    a = rng.standard_normal((*stack, side, side)) / (4 * side**0.5)
    if np.dtype(dtype).kind == "c":
        a = a + 1j * np.flip(a)
    if function in ("cholesky", "eigh"):
        a = gemmkit.matmul(a, a.conj().mT) + np.eye(side)
    else:
        a = a + rng.permutation(np.eye(side))
    sides = [rng.standard_normal((*stack, side, 1))] if function == "solve" else []
    return [x.astype(dtype) for x in (a, *sides)]


def _check(function: str, ours: Any, numpys: Any) -> None:
    if isinstance(ours, tuple):  # Vectors have signs of their own, so compare the values, or R.
        place = 0 if function == "eigh" else 1
        ours, numpys = ours[place], numpys[place]
    if not np.allclose(ours, numpys, rtol=1e-4, atol=1e-4):
        raise BenchmarkError(f"gemmkit.linalg.{function} disagrees with NumPy.")


def _rivals(function: str, arrays: list[Array]) -> list[Callable[[], Any]]:
    calls = [partial(getattr(np.linalg, function), *arrays)]
    if not find_spec("torch"):
        return [*calls]
    torch = import_module("torch")
    torch.set_num_threads(gemmkit.get_num_threads())
    return [*calls, partial(getattr(torch.linalg, function), *map(torch.from_numpy, arrays))]


def _speed_up(function: str, stack: tuple[int, ...], side: int, args: argparse.Namespace) -> float:
    arrays = operands(function, stack, side, args.dtype)
    ours = partial(getattr(gemmkit.linalg, function), *arrays)
    rivals = _rivals(function, arrays)
    _check(function, ours(), rivals[0]())
    times, *others = race([ours, *rivals], args.rounds, SPAN, rivals=True)
    ratio = min(paired_ratio(other, times) for other in others)
    cells = "".join(f"{format_seconds(statistics.median(t)):>10}" for t in (times, *others))
    print(f"{function:10}{stack[0] if stack else 1:8}{side:6}{ratio:10.2f}{cells}", flush=True)
    return ratio


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kind", choices=["stacked", "single"])
    parser.add_argument("--functions", nargs="+", choices=FUNCTIONS, default=FUNCTIONS)
    parser.add_argument("--sides", nargs="+", type=positive_integer)
    parser.add_argument(
        "--dtype", choices=["float32", "float64", "complex64", "complex128"], default="float64"
    )


def run(args: argparse.Namespace) -> None:
    is_stacked = args.kind == "stacked"
    libraries = ["gemmkit", "NumPy", *(["PyTorch"] if find_spec("torch") else [])]
    names = "".join(f"{name:>10}" for name in libraries)
    print(f"\n{'function':10}{'matrices':>8}{'side':>6}{'speed-up':>10}{names}")
    ratios = [
        _speed_up(function, (max(STACK_ELEMENTS // side**2, 2),) if is_stacked else (), side, args)
        for function in args.functions
        for side in args.sides or (STACKED_SIDES if is_stacked else SINGLE_SIDES)
        if is_stacked or side <= 64 or function not in ("eigh", "svd")  # The rest is NumPy's.
    ]
    if ratios:
        print(f"geomean {geomean(ratios):.2f}, worst {min(ratios):.2f}")
