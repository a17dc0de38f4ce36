"""Time per multiply-add, and scratch memory, when a product's long sides grow tenfold."""

import argparse
import statistics
import time
from functools import partial

import numpy as np

import gemmkit
from gemmkit._tuning.timing import format_seconds, take_turns

GROWTH = 10
LONG_SIDE = 100
# As m, k, n. Those that memory limits start beyond the caches, or they would only show the caches.
SHAPES = (
    (1000, 1000, 1000),
    (1500, 8, 1500),
    (1, 2000, 2000),
    (16, 2000, 2000),
    (16, 1_000_000, 16),
    (1_000_000, 16, 16),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


class Product:
    def __init__(self, m: int, k: int, n: int) -> None:
        self.name, self.work = f"{m} x {k} x {n}", m * k * n
        self.operands = [np.ones(shape, np.float32) for shape in ((m, k), (k, n), (m, n))]
        self.workspace = gemmkit.Workspace()

    def seconds(self) -> float:
        start = time.perf_counter()
        gemmkit.gemm(*self.operands, workspace=self.workspace)
        return time.perf_counter() - start


def run(args: argparse.Namespace) -> None:
    print(f"\n{'m x k x n':24}{'time':>9}{'scratch':>11}{'time per unit of work':>24}")
    for shape in SHAPES:
        products = [Product(*shape), Product(*(x * GROWTH if x > LONG_SIDE else x for x in shape))]
        turns = take_turns([partial(Product.seconds, one) for one in products], args.rounds)
        unit = statistics.median(turns[0]) / products[0].work
        for one, times in zip(products, turns, strict=True):
            seconds, kib = statistics.median(times), one.workspace.nbytes >> 10
            relative = seconds / one.work / unit
            print(f"{one.name:24}{format_seconds(seconds):>9}{kib:7} KiB{relative:24.2f}")
