"""Fit the costs of the time model, csrc/predict/costs.h, to timings of random products.

    python tools/fit_model.py collect fit.jsonl --seed 1 --seconds 300     # on an idle machine
    python tools/fit_model.py collect check.jsonl --seed 2 --seconds 60
    python tools/fit_model.py fit fit.jsonl --check check.jsonl --write

`collect` appends. `fit` leaves out a timing whose Plan the planner no longer makes.
"""

import argparse
import json
import math
import random
import re
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gemmkit import _native
from gemmkit._arrays import Array
from gemmkit._plan import check_choices
from gemmkit._tuning.operands import Operands, operand_bytes
from gemmkit._tuning.timing import Call, seconds_per_call
from gemmkit.shapes import Shape, find_hardware, predict, read_shapes

COSTS = Path(__file__).parent.parent / "csrc/predict/costs.h"
COST = re.compile(r"(?<=double )(\w+) = ([0-9.e+-]+);")
SHARE = re.compile("_exposed$|_kept_|_usable$")  # Costs that are a part of something.
DERIVED = ((), ("mc", "nc"), ("mc",), ("nc",))  # Cutting into tasks changes these.
MOST_PLANS = 50
REACHES = (math.inf, math.inf, 1.6, 1.25, 1.25)  # How far behind the best a Plan takes each round.
LEVEL_WEIGHT = 0.2
NOISE = 0.03  # Larger errors count in proportion, not squared.
PRIOR = 0.02  # Keeps a cost that the timings say little about where it was.

DTYPES = {"float32": 55, "float16": 22, "float64": 10, "bfloat16": 3, "int8": 4}
DTYPES |= {"complex64": 2, "complex128": 2, "int32": 2}
LAYOUTS = {"ttt": 45, "tpt": 20, "tnt": 13, "ntt": 7, "nnt": 3, "ttn": 4, "nnn": 3, "tnn": 2}
LAYOUTS |= {"ptt": 1, "stt": 1, "tst": 1}


def random_shape(rng: random.Random) -> Shape:
    def side(lowest: int, highest: int) -> int:
        size = round(math.exp(rng.uniform(math.log(lowest), math.log(highest))))
        unit = rng.choice([1, 8, 1 << max(0, size.bit_length() - 3)])
        return max(size // unit * unit, 1) if size > unit else size

    def among(weights: dict[str, int]) -> str:
        return rng.choices(list(weights), list(weights.values()))[0]

    dtype, layout = among(DTYPES), among(LAYOUTS)
    fields: dict[str, Any] = {"dtype_a": dtype, "dtype_b": dtype, "layout": layout}
    fields |= {"dtype_c": "int32" if dtype == "int8" else dtype, "strict": rng.random() < 0.04}
    fields["threads"] = 1 if rng.random() < 0.15 else _native.usable_cpus()
    m, n, k = side(1, 400), side(48, 30000), side(24, 4096)
    if "p" in layout:
        if dtype == "float32" and rng.random() < 0.15:
            fields |= {"bits": rng.choice([4, 8]), "group": 64}
    elif (kind := rng.random()) < 0.15:
        m, n, k, fields["batch_count"] = side(1, 200), side(1, 200), side(2, 200), side(2, 100)
    elif kind < 0.3:
        m, n, k = side(8, 6000), side(1, 64), side(200, 40000)
    elif kind < 0.6:
        m, n, k = side(1, 3000), side(1, 3000), side(1, 3000)
    if layout == "tnt" and rng.random() < 0.15:
        return Shape(m, m, k, symmetric=True, **fields)
    if "float" in dtype and rng.random() < (0.7 if "p" in layout else 0.08):
        fields |= {"bias": "col", "residual": rng.random() < 0.3}
        fields["activation"] = rng.choice(["", "", "relu", "gelu_tanh"])
    return Shape(m, n, k, beta=rng.random() < 0.04, **fields)


def random_shapes(seed: int, lowest: float, highest: float) -> Iterator[Shape]:
    rng = random.Random(seed)
    while True:
        try:
            shape = random_shape(rng)
            seconds = predict(shape, top=1)[0].seconds
        except ValueError:
            continue
        if lowest < seconds < highest and operand_bytes(shape) < 2 << 30:
            yield shape


def seconds_of(call: Call, expected: float) -> float:
    calls = 2 * min(25, math.ceil(2e-5 / expected))  # Every other call may run backwards.
    if expected > 2e-3:
        calls = 1
    else:
        call()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    return (time.perf_counter() - start) / calls


def measure(shape: Shape, allowance: float, rng: random.Random) -> dict[str, Any]:
    """Time as many candidates as the allowance holds, mostly among the model's favourites."""
    ranked = predict(shape, top=None)
    places = sorted(
        range(len(ranked)),
        key=lambda i: (i + 2) * rng.expovariate(1) * bool(i and ranked[i].choices),
    )[:MOST_PLANS]
    costs = np.cumsum([3 * len(REACHES) * ranked[i].seconds for i in places])
    operands = Operands(shape)
    calls = {
        place: operands.bind(operands.plan(**ranked[place].choices))
        for place in places[: max(10, int((costs < allowance).sum()))]
    }
    times: dict[int, list[float]] = {place: [] for place in calls}
    for reach in REACHES:
        best = min(min(x, default=math.inf) for x in times.values())
        field = [i for i in calls if min(times[i], default=0) < reach * best]
        # A worker that has fallen asleep takes long to come back, so lone plans go last.
        field.sort(key=lambda i: rng.random() - ranked[i].plan["workers"])
        seconds_per_call(calls[field[0]], 1e-3)
        for place in field:
            times[place].append(seconds_of(calls[place], ranked[place].seconds))
    rows = [[ranked[i].choices, ranked[i].plan, times[i]] for i in times]
    return {"shape": shape.fields(), "hardware": vars(find_hardware()), "rows": rows}


def collect(args: argparse.Namespace) -> None:
    end, rng = time.perf_counter() + args.seconds, random.Random(args.seed)
    shapes = read_shapes(args.shapes) if args.shapes else random_shapes(args.seed, *args.between)
    with open(args.file, "a", encoding="utf-8") as file:
        for shape in shapes:
            print(json.dumps(measure(shape, args.allowance, rng)), file=file, flush=True)
            if time.perf_counter() > end:
                break


@dataclass
class Timings:
    """Of one shape, as logarithms."""

    shape: Shape
    hardware: dict[str, Any]
    choices: list[dict[str, str | int]]
    plans: list[dict[str, Any]]
    measured: Array

    def outcomes(self, costs: Array) -> list[Any]:
        described = (self.shape.record(), self.hardware, self.hardware["cores"])
        return [_native.estimate_plan(*described, x, costs.tobytes()) for x in self.choices]

    def estimated(self, costs: Array) -> Array:
        """One row for each Plan, and one column for each row of `costs`."""
        joined = b"".join(times for _, times in self.outcomes(costs))
        return np.log(np.frombuffer(joined).reshape(len(self.choices), -1))


def timings_of(record: dict[str, Any]) -> Timings:
    """A Plan that its choices no longer give may still come of forcing all its fields."""
    shape, hardware = Shape(**record["shape"]), record["hardware"]
    choices, plans, measured = [], [], []
    for given, plan, times in record["rows"]:
        whole = {name: plan.get(name, 0) for name in _native.FORCED_FIELDS}
        tries = [given, *({x: y for x, y in whole.items() if x not in free} for free in DERIVED)]
        trial = Timings(shape, hardware, [*map(check_choices, tries)], [], np.empty(0))
        for forced, now in zip(trial.choices, trial.outcomes(np.empty(0)), strict=True):
            if now and all(plan.get(name, 0) == value for name, value in now[0].items()):
                choices.append(forced)
                plans.append(plan)
                measured.append(math.log(typical(times)))
                break
    return Timings(shape, hardware, choices, plans, np.array(measured))


def typical(times: list[float]) -> float:
    """Not the least: a Plan that suffers from every slow moment of one core is a worse Plan."""
    return statistics.fmean(sorted(times)[:-1])


def load(paths: Sequence[str]) -> list[Timings]:
    lines = (line for path in paths for line in Path(path).read_text().splitlines())
    return [x for x in map(timings_of, map(json.loads, lines)) if len(x.choices) >= 4]


def report(title: str, data: Sequence[Timings], costs: Array) -> None:
    figures = []
    for timings in data:
        estimated, measured = timings.estimated(costs)[:, 0], timings.measured
        order = np.argsort(estimated, kind="stable")
        best = measured.min()
        error = np.median(np.abs(np.exp(estimated - measured) - 1))
        figures.append((best - measured[order[0]], best - measured[order[:8]].min(), error))
    first, eight, errors = np.transpose(figures)
    print(
        f"{title}: {len(data)} shapes, {sum(len(x.choices) for x in data)} timings; first choice "
        f"{np.exp(first.mean()):.1%}, top 8 {np.exp(eight.mean()):.1%}, "
        f"median error {np.median(errors):.1%}"
    )


def residuals(timings: Timings, estimated: Array) -> tuple[Array, Array]:
    """The errors within a shape, which decide its ranking, then that of its level; and weights.

    A Plan counts by how near it is to the best, in truth or by the model.
    """
    measured, own = timings.measured, estimated[:, 0]
    behind = np.minimum(measured - measured.min(), own - own.min())
    weights = 0.03 + np.exp(-behind / 0.15)
    weights /= weights.sum()
    errors = estimated - measured[:, None]
    level = weights @ errors
    return np.vstack([errors - level, level]), np.append(weights, LEVEL_WEIGHT)


def settle_handoffs(data: Sequence[Timings], costs: Array) -> None:
    """A host moves virtual cores nearer and farther. Give each shape the extreme that fits it."""
    seen = [timings.hardware["handoff_ns"] for timings in data]
    extremes = np.percentile(seen, [10, 90])
    for timings in data:
        losses = []
        for handoff in extremes:
            timings.hardware["handoff_ns"] = handoff
            errors, weights = residuals(timings, timings.estimated(costs))
            losses.append(weights @ np.hypot(errors[:, 0], NOISE))
        timings.hardware["handoff_ns"] = extremes[np.argmin(losses)]


def solve(data: Sequence[Timings], start: Array, highest: Array, rounds: int) -> Array:
    """Levenberg-Marquardt on the logarithms of the costs, so that none can become negative."""
    nudge, damping = 1e-4, 0.05
    origin, ceiling = np.log(np.minimum(start, highest)), np.log(highest)
    point, identity = origin, np.eye(len(start))
    for _ in range(rounds):
        settle_handoffs(data, np.exp(point))
        around = np.exp(np.vstack([point, point + nudge * identity]))
        curvature, slope = PRIOR * identity, PRIOR * (point - origin)
        for timings in data:
            errors, weights = residuals(timings, timings.estimated(around))
            jacobian = (errors[:, 1:] - errors[:, :1]) / nudge
            weighted = jacobian.T * (weights / np.hypot(errors[:, 0], NOISE))
            curvature, slope = curvature + weighted @ jacobian, slope + weighted @ errors[:, 0]
        is_held = (point >= ceiling) & (slope < 0)
        curvature += np.diag(1e9 * is_held)
        dampings = damping * np.array([0.1, 1, 10, 100])
        steps = [np.linalg.solve(curvature + x * identity, -slope) for x in dampings]
        trials = point + np.clip([0 * point, *steps, *(2 * step for step in steps)], -1, 1)
        trials = np.minimum(trials, ceiling)
        losses = PRIOR / 2 * ((trials - origin) ** 2).sum(axis=1)
        for timings in data:
            errors, weights = residuals(timings, timings.estimated(np.exp(trials)))
            losses += weights @ np.hypot(errors, NOISE)
        if not (best := int(losses.argmin())):
            break
        point, damping = trials[best], dampings[(best - 1) % len(dampings)]
    return np.exp(point)


def fit(args: argparse.Namespace) -> None:
    text = COSTS.read_text()
    data, held_out = load(args.files), {path: load([path]) for path in args.check}
    names, values = zip(*COST.findall(text), strict=True)
    highest = np.array([1 if SHARE.search(name) else np.inf for name in names])
    costs = solve(data, np.array(values, float), highest, args.rounds)
    for title, timings in {"fitted": data, **held_out}.items():
        report(title, timings, costs)
    if args.write:
        fitted = iter(costs)
        COSTS.write_text(COST.sub(lambda m: f"{m[1]} = {float(f'{next(fitted):.3g}'):g};", text))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("collect")
    command.add_argument("file")
    command.add_argument("--shapes", help="a list of shapes, in place of random ones")
    command.add_argument("--seed", type=int, default=1)
    command.add_argument("--seconds", type=float, default=60, help="in all")
    command.add_argument("--allowance", type=float, default=0.25, help="seconds for each shape")
    command.add_argument(
        "--between", type=float, nargs=2, default=(3e-7, 1e-3), help="seconds of one product"
    )
    command.set_defaults(run=collect)
    command = commands.add_parser("fit")
    command.add_argument("files", nargs="+")
    command.add_argument("--check", nargs="*", default=[], help="timings that are only reported on")
    command.add_argument("--rounds", type=int, default=15)
    command.add_argument("--write", action="store_true", help=f"rewrite {COSTS.name}")
    command.set_defaults(run=fit)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
