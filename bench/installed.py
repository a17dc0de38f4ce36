"""Random calls of NumPy's products, of every type and size, with install() and without."""

import argparse
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import gemmkit
from bench.cases import BenchmarkError
from gemmkit._arrays import Array
from gemmkit._tuning import timing
from gemmkit._tuning.command import positive_integer

SPAN = 0.001
LIMIT = 1.1
TYPES = "?bBhilefffdddFDg"
MAX_ELEMENTS = 4e6
# Fewer multiply-adds where NumPy has only a plain loop.
MAX_WORK, MAX_LOOP_WORK = 1e8, 1e6

# Each function, with the axes of its operands.
MATRICES = ["mk,kn", "mk,kn", "mk,k", "k,kn", "k,k"]
STACKS = ["smk,skn", "smk,kn", "stmk,tkn", "smk,k"]
SUMS = ["mk,kn->mn", "mk,mk->m", "smk,skn->smn", "mks,nks->mns", "m,n->mn", "mk,kn,n->m"]
SUMS += ["mskt,kt->ms", "mk,nk->", "mk,mk->mk", "mk,m->k", "k,k->"]
FORMS: dict[str, tuple[Callable[..., Any], list[str]]] = {
    "@": (operator.matmul, MATRICES + STACKS),
    "matmul": (np.matmul, MATRICES + STACKS),
    "dot": (np.dot, [*MATRICES, "smk,kn", "mk,skn", ",mk"]),
    "ndarray.dot": (lambda a, b: a.dot(b), MATRICES),
    "inner": (np.inner, ["mk,nk", "k,k", "mk,k"]),
    "vdot": (np.vdot, ["k,k", "mk,mk"]),
    "vecdot": (np.vecdot, ["k,k", "mk,mk", "smk,k"]),
    "einsum": (np.einsum, SUMS),
}
if hasattr(np, "matvec"):
    FORMS["matvec"] = (np.matvec, ["mk,k", "smk,sk", "mk,sk"])
    FORMS["vecmat"] = (np.vecmat, ["k,kn", "sk,skn"])


class RandomCall(NamedTuple):
    entry: str
    text: str
    call: Callable[[], Any]


def _operand(rng: np.random.Generator, shape: list[int], dtype: str) -> tuple[Array, str]:
    layout = rng.choice(["C", "C", "C", "F", "strided"]) if shape else "C"
    stored = [*shape[:-1], 2 * shape[-1]] if layout == "strided" else shape
    values = rng.integers(0, 3, stored, np.int8)
    array = np.asarray(values, dtype, "F" if layout == "F" else "C")
    return array[..., ::2] if layout == "strided" else array, layout


def draw(seed: int, count: int) -> Iterator[RandomCall]:
    rng = np.random.default_rng(seed)
    while count:
        entry = rng.choice(list(FORMS))
        function, forms = FORMS[entry]
        form = str(rng.choice(forms))
        terms = form.partition("->")[0].split(",")
        reach = rng.choice([2, 4, 9, 17])
        sizes = {axis: round(2 ** rng.uniform(0, reach)) for axis in sorted(set("".join(terms)))}
        types = [rng.choice(list(TYPES))] * len(terms)
        if rng.random() < 0.1:
            types[0] = rng.choice(list(TYPES))
        shapes = [[sizes[axis] for axis in term] for term in terms]
        has_blas = set(types) <= set("fdFD") and form in MATRICES
        if math.prod(sizes.values()) > (MAX_WORK if has_blas else MAX_LOOP_WORK) or any(
            math.prod(shape) > MAX_ELEMENTS
            for shape in (*shapes, [sizes.get("m", 1), sizes.get("n", 1)])
        ):
            continue
        arrays, layouts = zip(*map(partial(_operand, rng), shapes, types), strict=True)
        described = (f"{x.dtype}{list(x.shape)} {y}" for x, y in zip(arrays, layouts, strict=True))
        arguments = (form, *arrays) if entry == "einsum" else arrays
        yield RandomCall(
            entry, f"{entry} {form} {', '.join(described)}", partial(function, *arguments)
        )
        count -= 1


def _slowdowns(calls: Sequence[RandomCall], rounds: int) -> list[float]:
    def time_all() -> list[float]:
        timing.wait_until_idle()
        return [timing.seconds_per_call(x.call, SPAN) for x in calls]

    def time_installed() -> list[float]:
        with gemmkit.install():
            return time_all()

    numpys, ours = np.min(timing.take_turns([time_all, time_installed], rounds), axis=1)
    return list(ours / numpys)


def _paired_slowdown(one: RandomCall, rounds: int) -> float:
    """Time both in quick turns, since a machine's speed can drift during a sweep of all calls."""

    def time_numpys() -> float:
        timing.wait_until_idle()  # The other's threads would spin on the cores that this one needs.
        return timing.seconds_per_call(one.call, SPAN)

    def time_installed() -> float:
        with gemmkit.install():
            return time_numpys()

    numpys, ours = timing.take_turns([time_numpys, time_installed], rounds)
    return timing.paired_ratio(ours, numpys)


def _check(one: RandomCall) -> None:
    expected = one.call()
    with gemmkit.install():
        got = one.call()
    # NumPy's einsum rounds every float16 sum.
    is_half = got.dtype == np.float16
    if got.dtype != expected.dtype or not (is_half or np.allclose(got, expected, rtol=1e-3)):
        raise BenchmarkError(f"install() changed the result of {one.text}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    parser.add_argument("--count", type=positive_integer, default=1000, help="default: 1000")


@np.errstate(all="ignore")
def run(args: argparse.Namespace) -> None:
    calls = list(draw(args.seed, args.count))
    for one in calls:
        _check(one)
    found = dict(zip(calls, _slowdowns(calls, args.rounds), strict=True))
    for one in calls:
        if found[one] > LIMIT:
            found[one] = _paired_slowdown(one, 2 * args.rounds + 1)
    by_entry = defaultdict(list)
    for one, ratio in found.items():
        by_entry[one.entry].append(ratio)
    print("\nTime under install() over NumPy's own")
    print(f"{'entry':14}{'calls':>6}{'geomean':>9}{'worst':>7}")
    for entry, ratios in [*sorted(by_entry.items()), ("all", list(found.values()))]:
        print(f"{entry:14}{len(ratios):6}{timing.geomean(ratios):9.2f}{max(ratios):7.2f}")
    slow = sorted((one for one in calls if found[one] > LIMIT), key=found.__getitem__, reverse=True)
    print(f"{len(slow)} of {len(calls)} calls take more than {LIMIT} times NumPy's time")
    for one in slow:
        print(f"{found[one]:6.2f}  {one.text}")
