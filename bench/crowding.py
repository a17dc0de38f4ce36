"""What threads cost where cores are short: with far too many workers, and beside busy processes."""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise

import numpy as np

import gemmkit
from gemmkit._arrays import Array
from gemmkit._tuning.operands import Operands
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.timing import Thunk, format_seconds, take_turns

SPAN = 0.4
WORKERS_PER_CORE = 32
SHAPES = (
    Shape(128, 128, 128),
    Shape(512, 512, 512),
    Shape(1536, 1536, 1536),
    Shape(1, 3072, 768),
    Shape(32, 32, 100_000),
    Shape(4, 4, 4, batch_count=50_000),
)
# It ends with its parent, whatever ends that.
BUSY_LOOP = "import os; parent = os.getppid(); print(flush=True)\nwhile os.getppid() == parent: 0"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def perceptron() -> Thunk:
    """The gradients of a small network: short products, with NumPy's work between them."""
    random = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    batch: Array = np.asarray(random((200, 64)))
    weights = [np.asarray(random(shape)) / 16 for shape in pairwise((64, 256, 256, 10))]

    def step() -> None:
        layers = [batch]
        for w in weights:
            layers.append(np.maximum(gemmkit.matmul(layers[-1], w), 0))
        error = layers.pop()
        for w, inputs in zip(reversed(weights), reversed(layers), strict=True):
            gemmkit.matmul(inputs.T, error)
            error = gemmkit.matmul(error, w.T) * (inputs > 0)

    return step


def mean_seconds(call: Thunk, threads: int) -> float:
    """The mean, since a median would hide the rare long stalls that crowding causes."""
    gemmkit.set_num_threads(threads)
    call()
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < SPAN or not calls:
        call()
        calls += 1
    return elapsed / calls


@contextmanager
def busy_processes(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            command = [sys.executable, "-S", "-c", BUSY_LOOP]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            assert process.stdout
            process.stdout.readline()
        yield


def compare(title: str, calls: dict[str, Thunk], few: int, many: int, rounds: int) -> float:
    print(f"\n{title:40}{f'{few} thread(s)':>14}{f'{many} thread(s)':>14}{'ratio':>7}")
    ratios = []
    for name, call in calls.items():
        turns = take_turns([partial(mean_seconds, call, n) for n in (few, many)], rounds)
        before, after = (sum(times) / rounds for times in turns)
        ratios.append(after / before)
        times = f"{format_seconds(before):>14}{format_seconds(after):>14}"
        print(f"{name:40}{times}{ratios[-1]:7.2f}", flush=True)
    return max(ratios)


def run(args: argparse.Namespace) -> None:
    cores = gemmkit.get_num_threads()
    calls: dict[str, Thunk] = {
        str(x.shape): partial(gemmkit.matmul, x.a, x.b, x.c) for x in map(Operands, SHAPES)
    }
    calls["perceptron"] = perceptron()
    crowd = min(WORKERS_PER_CORE * cores, gemmkit._native.MAX_THREADS)
    try:
        worst = compare("On an idle machine", calls, cores, crowd, args.rounds)
        print(f"The worst ratio is {worst:.2f}; the target is 1.3.")
        for busy in sorted({1, cores}):
            free = max(cores - busy, 1)
            with busy_processes(busy):
                worst = compare(f"Beside {busy} busy process(es)", calls, free, cores, args.rounds)
            print(f"The worst ratio is {worst:.2f}; the target is 1.2.")
    finally:
        gemmkit.set_num_threads(cores)
