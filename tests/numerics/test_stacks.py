"""Stacks whose axes almost, but not quite, fold into one product or merge into one axis."""

import numpy as np
import pytest

import gemmkit
from support import definition
from support.cases import EAGER, random_values
from support.compare import assert_same_bits


def stacked(rng, stack, matrix, dtype, may_broadcast=True):
    """Mostly contiguous; sometimes with a gap, a reversal, broadcasting or permuted axes."""
    shape = [1 if may_broadcast and rng.random() < 0.3 else n for n in stack] + list(matrix)
    order = rng.permutation(len(shape)) if rng.random() < 0.25 else np.arange(len(shape))
    padded = [shape[axis] + (rng.random() < 0.1) for axis in order]
    parent = random_values(rng, padded, dtype).transpose(np.argsort(order))
    array = parent[tuple(slice(n) for n in shape)]
    return array[::-1] if rng.random() < 0.1 else array


def random_stack(rng, factor_type, c_type):
    stack = rng.integers(1, 4, rng.integers(1, 4)).tolist()
    m, k, n = rng.choice([1, 2, 3, 19], 3).tolist()
    a, b = (stacked(rng, stack, shape, factor_type) for shape in ((m, k), (k, n)))
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return a, b, stacked(rng, stack, (m, n), c_type, may_broadcast=False)


def add_line(rng, options, name, c, dtype):
    axis = options[f"{name}_axis"] = ("row", "col")[rng.integers(2)]
    options[name] = rng.integers(1, 99, c.shape[-2 if axis == "row" else -1]).astype(dtype)


@pytest.mark.parametrize("threads", [1, 3])
def test_float_stacks(threads):
    rng = np.random.default_rng(threads)
    for turn in range(300):
        a, b, c = random_stack(rng, "float32", "float32")
        options = {"beta": turn % 2}
        if rng.random() < 0.3:
            add_line(rng, options, "bias", c, "float32")
        if rng.random() < 0.5:
            options["residual"] = stacked(rng, c.shape[:-2], c.shape[-2:], "float32")
        expected = definition.floating(a, b, c, **options)
        with gemmkit.tuning.override(**EAGER):
            gemmkit.gemm_fused(a, b, c, **options, strict=True, threads=threads)
        assert_same_bits(c, expected, f"turn {turn}")


def test_requantized_stacks():
    rng = np.random.default_rng(0)
    for turn in range(200):
        a, b, c = random_stack(rng, "int8", "float32")
        options = {"a_zero_point": 3, "b_zero_point": -5}
        add_line(rng, options, "scale", c, "float32")
        if turn % 3 == 0:
            add_line(rng, options, "bias", c, "int32")
        expected = definition.requantized(a, b, c, **options)
        assert_same_bits(gemmkit.gemm_i8_requant(a, b, c, **options), expected, f"turn {turn}")
