"""Random generated kernels, each held to the bits of the built-in ones."""

import os
import random
from collections import Counter
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest

import gemmkit
from gemmkit import _native
from gemmkit._plan import forced_plan
from gemmkit._tuning.kernels.compiler import Compiler, CompilerError, find_compiler
from gemmkit._tuning.kernels.variant import Template, TileSize, Variant, signature_of, vocabulary
from support.layouts import EDGES, INPUT_LAYOUTS, OUTPUT_LAYOUTS, Placed


def _has_compiler():
    try:
        return bool(find_compiler())
    except CompilerError:
        return False


needs_compiler = pytest.mark.skipif(not _has_compiler(), reason="needs a C++ compiler")

_TYPES = [
    *[("f4", "f4", "f4"), ("f8", "f8", "f8"), ("f2", "f2", "f2")] * 2,
    ("f4", "f2", "f4"),
    ("f2", "f4", "f4"),
    (ml_dtypes.bfloat16,) * 3,
]


@dataclass
class Case:
    a: np.ndarray
    b: object
    c: Placed
    old_c: np.ndarray
    options: dict

    def plan(self, **changes):
        return forced_plan(self.a, self.b, self.c.array, **self.options, **changes)

    def result(self, plan):
        self.c.array[...] = self.old_c
        plan(self.a, self.b, self.c.array)
        return self.c.take().tobytes()


def _random_case(rng):
    pick, numbers = rng.choice, np.random.default_rng(rng.getrandbits(32))
    # The larger ones are cut into tasks.
    m, n, k = (
        pick(sizes)
        for sizes in pick(
            [[(1, 2, 5, 8, 13), (1, 3, 8, 16, 23, 70), (1, 3, 8, 17, 64, 160)]] * 3
            + [[(3, 37, 64), (64, 150, 333), (90, 300, 515)]] * 2
        )
    )
    types, stack, form = pick(_TYPES), pick([(), (), (3,), (2, 2)]), pick(["chain"] * 3 + ["dot"])

    def values(dtype, *shape):
        return numbers.uniform(-1, 1, shape).astype(dtype)

    def placed(array, usual, others):
        return Placed(array, pick([*usual, *usual, *usual, pick(others)]), pick(EDGES))

    a = placed(values(types[0], *stack, m, k), ["rows"], INPUT_LAYOUTS).array
    b_layouts = ["cols"] if form == "dot" else ["rows", "cols"]
    b = placed(values(types[1], *stack, k, n), b_layouts, INPUT_LAYOUTS).array
    if pick(range(5)) == 0:
        b = gemmkit.pack_rhs(values(types[1], k, n))
    old_c = values(types[2], *stack, m, n)
    extras = {
        "alpha": -1.5,
        "beta": 0.75,
        "bias": values(types[2], n),
        "activation": "relu",
        "residual": values(types[2], *stack, m, n),
        "strict": True,
        "kc": 40,
        "transposed": 1,
    }
    options = {"form": form, "transposed": 0}
    options |= {name: x for name, x in extras.items() if pick(range(6)) == 0}
    return Case(a, b, placed(old_c, ["rows"], OUTPUT_LAYOUTS), old_c, options)


def _random_variant(rng, template):
    axes = {
        "tile": [
            TileSize(rows, cols) for rows in (1, 2, 3, 5) for cols in (2, 4, 8, 16, 24, 32, 48)
        ],
        "pack_a": [0, 0, 1],
        "pack_b": [0, 0, 1],
        "block": [1, 2, 50],
        "unroll": [1, 2, 3],
        "prefetch_a": [0, 1],
        "prefetch_b": [0, 256],
        "prefetch_c": [0, 1],
    }
    values = (
        rng.choice([x for x in values if not template.objection(axis, x)])
        for axis, values in axes.items()
    )
    return template.simplified(Variant(*values))


def check_random_kernels(folder, seed, count):
    """Return how many kernels had each trait."""
    rng, cases, orders = random.Random(seed), [], []
    while len(cases) < count:
        case = _random_case(rng)
        try:
            template = Template(signature_of(case.plan(threads=1)), vocabulary())
        except ValueError:
            continue
        cases.append(case)
        orders.append((template, _random_variant(rng, template)))
    compiler = Compiler(folder)
    kernels = compiler.compile(orders)
    library = os.fsencode(compiler.link(kernels))
    traits = Counter()
    for case, kernel, (template, variant) in zip(cases, kernels, orders, strict=True):
        expected = case.result(case.plan(threads=1))
        for workers in (1, 2, 5):
            plan = case.plan(threads=workers, workers=workers)
            if _native.adopt_kernel(plan, library, kernel.name):
                assert plan.generated
                assert case.result(plan) == expected, (template.signature, variant, workers)
                traits["several tasks"] += plan.tasks > 1
            else:  # The workers share out the sum itself.
                assert workers > 1 and plan.k > plan.kc and not plan.generated
        p = template.signature
        traits.update(
            {
                "dot": p.form,
                "strict": plan.strict,
                "transposed": plan.transposed,
                "stack": plan.stack > 1,
                "chunks": p.kc < p.k,
                "prepacked": p.panel_width > 0,
                "direct": p.only_scales,
                "half": p.c_type > 1,
                "pack_b": variant.pack_b,
            }
        )
    return traits
