"""By the cost model, the planner makes good use of machines with many cores or mixed ones."""

import itertools
from dataclasses import replace

import pytest

from gemmkit._tuning.sampling import varied_shapes
from gemmkit.shapes import Shape, find_hardware, predict

MACHINES = ["epyc-9654", "xeon-8480-dual", "core-i9-12900k", "ryzen-ai-9-370", "m4", "graviton4"]
LAYOUTS = ["".join(letters) for letters in itertools.product("tn", repeat=3)]


def without_matrix_unit(name):
    """A unit takes one worker however many cores share it, so it says nothing about those."""
    hardware = find_hardware(name)
    return replace(hardware, isa="neoni8mm") if hardware.isa == "sme" else hardware


def default_plan(shape, hardware, threads):
    candidates = predict(replace(shape, threads=threads), hardware=hardware, top=None)
    return next(candidate for candidate in candidates if not candidate.choices)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", MACHINES)
def test_a_large_product_gets_most_of_the_ideal_speed_up(name, dtype):
    hardware = without_matrix_unit(name)
    ideal = hardware.cores - hardware.slow_cores * (1 - hardware.slow_core_speed)
    for layout in LAYOUTS:
        shape = Shape(4096, 4096, 4096, layout=layout, dtype_a=dtype)
        alone, shared = (default_plan(shape, hardware, x) for x in (1, hardware.cores))
        assert alone.seconds / shared.seconds >= 0.7 * ideal, shared.plan


@pytest.mark.parametrize("name", MACHINES)
def test_no_shape_is_slower_on_all_cores_than_on_half(name):
    hardware = find_hardware(name)
    cubes = [Shape(side, side, side) for side in (64, 128, 256, 500, 1000, 2000)]
    for shape in cubes + varied_shapes(120, seed=7, max_work=1 << 34):
        whole, half = (default_plan(shape, hardware, hardware.cores // x) for x in (1, 2))
        assert whole.seconds <= half.seconds, shape


def test_a_packed_block_is_shared_within_one_l3():
    plan = default_plan(Shape(4096, 4096, 4096, layout="ntt"), "epyc-9654", 96).plan
    assert plan["shared_lhs"]
    assert (plan["workers"], plan["groups"]) == (96, 12)
    assert plan["tasks"] % 96 == 0


def test_workers_are_added_only_as_the_work_pays():
    sides = (32, 128, 256, 512, 2048)
    workers = [default_plan(Shape(x, x, x), "epyc-9654", 96).plan["workers"] for x in sides]
    assert workers == sorted(workers)
    assert (workers[0], workers[-1]) == (1, 96)
    assert workers[2] <= 16


@pytest.mark.parametrize("name", ["core-i9-12900k", "m4"])
def test_slow_cores_get_no_brief_product_and_only_small_parts_of_a_long_one(name):
    hardware = without_matrix_unit(name)
    brief = default_plan(Shape(160, 160, 160), hardware, hardware.cores).plan
    assert 1 < brief["workers"] <= hardware.cores - hardware.slow_cores
    long = default_plan(Shape(3000, 3000, 3000), hardware, hardware.cores).plan
    assert long["workers"] == hardware.cores
    assert long["tasks"] >= 3 * hardware.cores
