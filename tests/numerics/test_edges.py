"""Remainders of tiles, and layouts. Every operand lies against a protected page."""

import itertools

import numpy as np
import pytest

import gemmkit
from support.cases import KERNEL_KINDS, KINDS, Case
from support.compare import assert_same_bits
from support.layouts import EDGES, INPUT_LAYOUTS, OUTPUT_LAYOUTS
from support.paths import cases

MOST_TILE_ROWS = 8
DIRECT = {"route": "direct", "form": "chain", "transposed": 0}


def tile_widths(kind):
    """Every width of tile that the planner can be made to take."""
    widths = []
    for width in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64):
        try:
            plan = Case(kind, (9, 1, 70), forced={**DIRECT, "tile_cols": width}).plan()
        except ValueError:
            continue
        widths.append(plan.tile_cols)
    assert widths
    return widths


@pytest.mark.parametrize("kind", KERNEL_KINDS)
def test_every_tile_at_every_height(kind):
    for width, m in itertools.product(tile_widths(kind), range(1, MOST_TILE_ROWS + 2)):
        # Whole tiles, then a last one that lacks from 1 to all but one of its columns.
        for n in {2 * width, 2 * width - 1, width + 1 + m * 5 % width}:
            case = Case(kind, (m, 5, n), forced={**DIRECT, "tile_cols": width})
            assert case.check(threads=1).tile_cols == width


@pytest.mark.parametrize("kind", KERNEL_KINDS)
@pytest.mark.parametrize("layout", ["rows", "cols", "spread"])
def test_every_remainder_of_packing_and_finishing(kind, layout):
    forced = {"route": "blocked", "transposed": 0, "pack_lhs": 1}
    for n in range(1, 67):
        shape = (1 + n * 7 % 35, 1 + n * 11 % 35, n)
        case = Case(kind, shape, (layout,) * 3, forced=forced, edge=EDGES[n > 35 and n % 2])
        if n % 3 == 0:
            case.use_every_option(activation="relu")
        case.check(threads=1)


@pytest.mark.parametrize("kind", ["f32", "f64", "c64"])
@pytest.mark.parametrize("beta", [0, 1.5])
def test_every_masked_edge_in_place(kind, beta):
    for n in range(1, 67):
        plan = Case(kind, (1 + n % 9, 1 + n % 4, n), forced=DIRECT, beta=beta).check(threads=1)
        assert plan.scratch_bytes == 0


@pytest.mark.parametrize("kind", [kind for kind in KERNEL_KINDS if KINDS[kind].has_dot_form])
def test_every_remainder_of_the_dot_form(kind):
    forced = {"form": "dot", "transposed": 0}
    for k in range(1, 36):
        for m, n in ((1 + k % 9, 1 + k % 5), (1 + k % 7, 4)):
            Case(kind, (m, k, n), ("rows", "cols", "rows"), forced=forced).check(threads=1)


@pytest.mark.parametrize("kind", ["f32", "f64", "c64", "c128", "f16", "int32", "int64", "i8_i8"])
def test_stacks_of_every_fixed_size(kind):
    for size, edge in itertools.product(range(1, 10), EDGES):
        scalars = {"alpha": -2, "beta": 3} if edge == "start" and "int" not in kind else {}
        case = Case(kind, (size,) * 3, stacks=((5,), (5,)), edge=edge, **scalars)
        plan = case.check(threads=1)
        if kind in ("f32", "f64"):
            # A row must fit one tile, and the portable tile holds four float64 columns.
            largest = 4 if (gemmkit.info()["isa"], kind) == ("scalar", "f64") else 8
            assert plan.fixed_size == (2 <= size <= largest)


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 19, 21)])
def test_all_layouts_of_a_and_b_together(shape):
    pairs = itertools.product(INPUT_LAYOUTS, INPUT_LAYOUTS)
    for (a, b), c in zip(pairs, itertools.cycle(OUTPUT_LAYOUTS)):
        Case("f32", shape, (a, b, c), alpha=0.5, beta=-2).check()


@pytest.mark.parametrize("kind", KERNEL_KINDS)
def test_layouts_on_every_route(kind):
    routes = ["scale", "direct", "direct_dot", "small_k", "gemv", "deep_k", "blocked"]
    for turn, a in enumerate(INPUT_LAYOUTS):
        b, c = INPUT_LAYOUTS[turn - 3], OUTPUT_LAYOUTS[turn % len(OUTPUT_LAYOUTS)]
        some = routes if kind == "f32" else routes[turn % 3 :: 3]
        for case in cases(kind, only=some, layouts=(a, b, c), edge=EDGES[turn % 2]):
            if turn % 2:
                case.use_every_option(layout=INPUT_LAYOUTS[turn - 5], activation="relu")
            case.check(threads=2)


@pytest.mark.parametrize("kind", KERNEL_KINDS)
def test_empty_dimensions(kind):
    for shape in ((0, 3, 5), (3, 5, 0), (0, 0, 0), (3, 0, 5)):
        case = Case(kind, shape)
        assert_same_bits(case.run(), np.zeros((shape[0], shape[2]), case.old_c.dtype))
        assert case.use_every_option().check().route == "scale"
