"""Stacks whose axes almost, but not quite, fold into one product or merge into one axis."""

import itertools

import numpy as np
import pytest

import gemmkit
from support import definition
from support.cases import EAGER, KINDS, Case, random_values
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


def shuffled(rng, stack, length, dtype):
    """Rows of that length, in a stack whose axes lie in any order."""
    order = rng.permutation(len(stack))
    parent = random_values(rng, [*(stack[axis] for axis in order), length], dtype)
    return parent.transpose(*np.argsort(order), len(stack))


@pytest.mark.parametrize(("k", "n"), [(33, 40), (520, 130)])
@pytest.mark.parametrize("side", ["left", "right"])
def test_permuted_stacks_that_share_a_matrix(k, n, side):
    rng = np.random.default_rng(k)
    for turn in range(40):
        rows = rng.choice([1, 2, 3, 5], rng.integers(2, 5)).tolist()
        a = shuffled(rng, rows, k, "float32")
        c = shuffled(rng, rows, n, "float32") if turn % 2 else random_values(rng, (*rows, n), "f")
        b = random_values(rng, (rows[-2], k, n) if turn % 5 == 0 else (k, n), "float32")
        if side == "left":
            a, b, c = b.mT, a.mT, c.mT
        options = {"beta": turn % 3}
        if rng.random() < 0.4:
            add_line(rng, options, "bias", c, "float32")
        if rng.random() < 0.3:
            options["residual"] = stacked(rng, c.shape[:-2], c.shape[-2:], "float32")
        each = np.empty(c.shape, "f")
        for at in np.ndindex(c.shape[:-2]):
            own = dict(options)
            if "residual" in own:
                own["residual"] = np.broadcast_to(own["residual"], c.shape)[at]
            x, y = (np.broadcast_to(v, c.shape[:-2] + v.shape[-2:])[at] for v in (a, b))
            each[at] = gemmkit.gemm_fused(x, y, c[at].copy(), **own, strict=True)
        with gemmkit.tuning.override(**EAGER):
            gemmkit.gemm_fused(a, b, c, **options, strict=True, threads=1 + turn % 3)
        assert_same_bits(c, each, f"turn {turn}")


@pytest.mark.parametrize("dtype", ["int8", "int32", "float16", "float64", "complex64"])
def test_a_permuted_stack_becomes_one_product(dtype):
    rng = np.random.default_rng(0)
    w = rng.integers(-2, 3, (512, 130)).astype(dtype)
    x = rng.integers(-2, 3, (3, 7, 512)).astype(dtype).swapaxes(0, 1)
    weights = [w, np.asfortranarray(w)]
    if dtype == "float16":
        weights += [gemmkit.pack_rhs(w)]
    for b in weights:
        np.testing.assert_array_equal(gemmkit.matmul(x, b), x @ w)
    if dtype[0] != "i":
        assert gemmkit.plan(x, w).stack == 1
        assert gemmkit.plan(w.T, np.ascontiguousarray(x.mT)).stack == 3


@pytest.mark.parametrize("activations", [None, "int8"])
def test_a_permuted_stack_by_quantised_weights(activations):
    rng = np.random.default_rng(0)
    w = gemmkit.quantize(rng.standard_normal((512, 130), "f"), bits=4, activations=activations)
    x = rng.standard_normal((3, 7, 512), "f").swapaxes(0, 1)
    assert_same_bits(*(gemmkit.gemm(a, w, strict=True) for a in (x, x.copy())))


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


@pytest.mark.parametrize("kind", [name for name, kind in KINDS.items() if not kind.bits])
def test_tiny_products_side_by_side_in_the_lanes(kind):
    shapes = [(1, 1, 1), (1, 3, 1), (2, 2, 2), (3, 2, 1), (2, 300, 1)]
    for seed, shape in enumerate(shapes):
        layouts = [("rows", "cols")[seed >> place & 1] for place in range(3)]
        case = Case(kind, shape, layouts, stacks=((2, 131), (131,)), knobs=EAGER, seed=seed)
        if KINDS[kind].is_floating and seed % 2:
            case.options.update(alpha=0.5, beta=-2)
        for strict in (False, True):
            case.check(strict=strict, threads=1 + seed % 3)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64", "complex128"])
def test_strict_chunks_and_innermost_stacks_in_the_lanes(dtype):
    rng = np.random.default_rng(0)
    deep = [random_values(rng, shape, dtype) for shape in ((2, 9001), (9001, 1))]
    inner = [random_values(rng, shape, dtype).T for shape in ((300, 3, 70), (2, 300, 70))]
    inner = [np.asfortranarray(x) for x in inner]
    for (a, b), threads in itertools.product((deep, inner), (1, 3)):
        expected = definition.floating(a, b, np.empty_like(a @ b))
        with gemmkit.tuning.override(**EAGER):
            assert_same_bits(gemmkit.matmul(a, b, strict=True, threads=threads), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize("k", [65_536, 300_007])
def test_the_chunks_of_a_long_inner_product_are_shared_out_with_the_same_bits(dtype, k):
    rng = np.random.default_rng(0)
    a, b = (random_values(rng, shape, dtype) for shape in ((1, k), (k, 1)))
    expected = gemmkit.matmul(a, b, threads=1)
    with gemmkit.tuning.override(**EAGER):
        for threads in (2, 3, 7):
            assert_same_bits(gemmkit.matmul(a, b, threads=threads), expected)


@pytest.mark.parametrize("order", "CF")
def test_a_real_operand_meets_a_complex_one_as_two_real_products(order):
    rng = np.random.default_rng(0)
    real, z = random_values(rng, (70, 70), "float64"), random_values(rng, (70, 70), "complex128")
    z = np.asarray(z, order=order)
    a, b = (real, z) if order == "C" else (z, real)
    c = np.empty_like(z)
    assert gemmkit.plan(a, b, c, strict=False).family == "float64"
    assert gemmkit.plan(a, b, c, strict=True).family == "complex128"
    np.testing.assert_allclose(gemmkit.gemm(a, b, c, alpha=2), 2 * a @ b, atol=1e-12)
