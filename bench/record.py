"""Time the candidate plans of random products, for `fit` to replay.

They are the plans that nearby CPU profiles would choose, and those of each form and orientation.
"""

import argparse
import math
import random
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import gemmkit
from bench import cases
from bench.recording import Problem, Recording, Times, cost, neighbours
from gemmkit import _native
from gemmkit._tuning.command import positive_integer
from gemmkit._tuning.operands import Operands, operand_bytes
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.timing import Thunk, seconds_in_program, seconds_per_call, take_turns
from gemmkit.tune._grid import shape_grid

SPAN = 3e-4
MAX_WORK, MAX_BYTES = 1 << 27, 48 << 20
MAX_NEIGHBOURS = 5
DOUBTFUL, ROUNDS_AGAIN = 1.25, 9  # The usual plan is timed again if it loses by this much.
WAYS: tuple[dict[str, str | int], ...] = (
    {"form": "dot"},
    {"form": "chain", "transposed": 0},
    {"form": "chain", "transposed": 1},
)
OTHER_WORK = (1 << 18, 1 << 22, 48 << 20)  # The last is as little as clears an L3, to save time.


def draw_shapes(count: int, seed: int) -> list[Shape]:
    """The tuner's grid, mixed with stacks and long, complex, symmetric and prepacked products."""
    draw, shapes = random.Random(seed).random, []
    for plain in shape_grid(2 * count, seed):
        m, n, k, layout, dtype = plain.m, plain.n, plain.k, plain.layout, plain.dtype_a
        kind, stack = draw(), int(2 * 2000 ** draw())
        if draw() < 0.2:
            longest = max(m, n, k)
            m, n, k = (8 * side if side == longest else side for side in (m, n, k))
        shape = Shape(m, n, k, layout=layout, dtype_a=dtype)
        if kind < 0.2:
            m, n, k = (int(2 * 40 ** draw()) for _ in range(3))
            shape = Shape(m, n, k, layout=layout, dtype_a=dtype, batch_count=stack)
        elif kind < 0.3:
            wide = "complex64" if dtype == "float32" else "complex128"
            shape = Shape(m, n, k, layout=layout, dtype_a=wide)
        elif kind < 0.4:
            shape = Shape(m, n, k, layout="tpt", dtype_a=dtype)
        elif kind < 0.45:
            shape = Shape(n + 1, n + 1, m + k, layout="ntt", dtype_a=dtype, symmetric=True)
        threads = 1 if draw() < 0.25 else gemmkit.get_num_threads()
        if shape.flops <= 2 * MAX_WORK and operand_bytes(shape) <= MAX_BYTES:
            shapes.append(replace(shape, threads=threads))
    return shapes[:count]


def _time(call: Thunk) -> Times:
    seconds = seconds_per_call(call, SPAN), seconds_in_program(call, SPAN, OTHER_WORK)
    return round(1e9 * seconds[0]), round(1e9 * seconds[1])


def _take_turns(calls: dict[int, Thunk], rounds: int) -> dict[int, list[Times]]:
    timers = [partial(_time, call) for call in calls.values()]
    return dict(zip(calls, take_turns(timers, rounds), strict=True))


def record(count: int, seed: int, rounds: int) -> Recording:
    shapes = draw_shapes(count, seed)
    recording = Recording.of_this_machine([Problem(x.record(), {}, {}) for x in shapes])
    base = _native.cpu_numbers(recording.profile)
    profiles = [base, *(base | {x: value} for x in base for value in neighbours(x, base))]
    choices = zip(*map(recording.replay, profiles), strict=True)
    shuffle = random.Random(seed).shuffle
    for shape, problem, digests in zip(shapes, recording.problems, choices, strict=True):
        usual, *others = dict.fromkeys(digests)
        shuffle(others)
        operands, plans = Operands(shape), []
        for digest in [usual, *others[:MAX_NEIGHBOURS]]:
            plans.append(operands.plan())
            _native.replan(plans[-1], profiles[digests.index(digest)])
        for way in WAYS:
            with suppress(ValueError):
                plans.append(operands.plan(**way))
        shuffle(plans)  # The first turn is the slowest.
        calls = {_native.plan_digest(plan): operands.bind(plan) for plan in plans}
        if len(calls) == 1:
            continue
        seconds_per_call(operands.call(), 4 * SPAN)
        problem.plans.update(_take_turns(calls, rounds))
        costs = {digest: cost(times) for digest, times in problem.plans.items()}
        best = min(costs, key=costs.__getitem__)
        if costs[usual] - costs[best] > math.log(DOUBTFUL):
            problem.again.update(_take_turns({x: calls[x] for x in (usual, best)}, ROUNDS_AGAIN))
    return recording


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", type=Path, help="such as bench/recordings/zen5.json.xz")
    parser.add_argument("--count", type=positive_integer, default=3000, help="default: 3000")
    parser.add_argument("--seed", type=positive_integer, default=100, help="default: 100")


def run(args: argparse.Namespace) -> None:
    cases.check_writable(args.out)
    if args.rounds < 2:
        raise cases.BenchmarkError("--rounds must be at least 2, to tell a gain from noise")
    recording = record(args.count, args.seed, args.rounds)
    recording.write(args.out)
    plans = sum(len(problem.plans) for problem in recording.problems)
    print(f"Wrote the times of {plans} plans of {len(recording.problems)} products to {args.out}")
