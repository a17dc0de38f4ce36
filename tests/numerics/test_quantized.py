"""Weights from their codes, with and without int8 activations; zero points for each line."""

import itertools

import numpy as np
import pytest
from ml_dtypes import bfloat16

import gemmkit
from support import definition
from support.compare import assert_same_bits

FORMATS = list(itertools.product([4, 8], [np.int8, np.uint8], [False, True]))
SHAPES = [(1, 70, 96, 32), (3, 1, 13, 8), (7, 131, 100, 24), (20, 17, 2100, 1032), (2, 9, 5, 64)]


def weights(rng, k, n, group, bits, code_type, has_offsets, activations="int8"):
    lowest = -(1 << bits - 1) * (code_type == np.int8)
    codes = rng.integers(lowest, lowest + (1 << bits), (k, n)).astype(code_type)
    scales, offsets = rng.standard_normal((2, -(-k // group), n), np.float32)
    parts = codes, scales, offsets if has_offsets else None
    return gemmkit.Quantized.from_codes(
        *parts, bits=bits, group=group, activations=activations
    ), parts


@pytest.mark.parametrize("form", FORMATS, ids=str)
def test_int8_activations_have_the_defined_bits_in_either_mode(form):
    rng = np.random.default_rng(0)
    for (m, n, k, group), dtype in zip(
        SHAPES, itertools.cycle([np.float32, np.float16, bfloat16]), strict=False
    ):
        w, parts = weights(rng, k, n, group, *form)
        a = rng.standard_normal((m, k)).astype(dtype)
        a[-1, :group] = 0
        expected = definition.with_int8_activations(a, *parts, group)
        for x, threads, strict in (
            (a, 1, False),
            (np.asfortranarray(a), 3, True),
            (gemmkit.pack_lhs(a), 2, False),
        ):
            with gemmkit.tuning.override(parallel_threshold=0, par_mnk_per_worker=1):
                c = gemmkit.gemm(x, w, np.empty((n, m), "f").T, threads=threads, strict=strict)
            assert_same_bits(c, expected)


@pytest.mark.parametrize("bits", [4, 8])
def test_extreme_codes_do_not_saturate(bits):
    for code, sign in itertools.product(
        [np.uint8((1 << bits) - 1), np.int8(-(1 << bits - 1))], [1, -1]
    ):
        codes, scales = np.full((4096, 3), code), np.ones((1, 3), "f")
        w = gemmkit.Quantized.from_codes(codes, scales, bits=bits, group=4096, activations="int8")
        assert (
            gemmkit.gemm(np.full((7, 4096), 127 * sign, "f"), w) == 4096 * 127 * sign * int(code)
        ).all()


def test_rows_are_independent_and_only_their_own_nan_spoils_them():
    rng = np.random.default_rng(1)
    w, parts = weights(rng, 72, 40, 16, 4, np.int8, False)
    a = rng.standard_normal((2, 9, 72), np.float32)
    a[0, 1, 5], a[0, 4, 70], a[1, 0, 33], a[1, 2] = np.nan, np.inf, -np.inf, 1e-42
    for x in (a, a[:, ::2], a[1, 3]):
        with np.errstate(over="raise", invalid="raise"):
            c = gemmkit.matmul(x, w)
        assert_same_bits(c, definition.with_int8_activations(x, *parts, 16))
        assert (np.isnan(c) == ~np.isfinite(x).all(-1, keepdims=True)).all()


def test_a_tall_a_is_quantised_in_blocks():
    rng = np.random.default_rng(2)
    w, parts = weights(rng, 8, 3, 8, 8, np.int8, True)
    a = rng.standard_normal((150_000, 8), np.float32)
    assert gemmkit.plan(a, w).mc < len(a)
    assert_same_bits(gemmkit.gemm(a, w), definition.with_int8_activations(a, *parts, 8))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_epilogue_follows_as_after_one_chunk(dtype):
    rng = np.random.default_rng(3)
    w, parts = weights(rng, 64, 37, 32, 4, np.uint8, True)
    a, c = rng.standard_normal((11, 64), np.float32), rng.standard_normal((11, 37)).astype(dtype)
    options = {"alpha": 0.01, "beta": -1.1, "bias": c[0], "activation": "gelu", "residual": c[::-1]}
    sums = definition.with_int8_activations(a, *parts, 32)
    expected = definition.floating(sums, np.eye(37, dtype="f"), c, **options)
    assert_same_bits(gemmkit.gemm_fused(a, w, c.copy(), strict=True, **options), expected)


@pytest.mark.parametrize("form", FORMATS, ids=str)
@pytest.mark.parametrize("activations", [None, "int8"])
def test_a_weight_is_its_code_times_its_scale_plus_its_offset(form, activations):
    rng = np.random.default_rng(4)
    for m, n, k, group in SHAPES[:3]:
        w, (codes, scales, offsets) = weights(rng, k, n, group, *form, activations)
        expected = codes * np.repeat(scales, group, 0)[:k]
        if offsets is not None:
            expected += np.repeat(offsets, group, 0)[:k]
        assert_same_bits(w.dequantize(), expected)
        if not activations:
            a = rng.standard_normal((m, k), np.float32)
            assert_same_bits(
                gemmkit.gemm(a, w, strict=True),
                definition.floating(a, expected, np.empty((m, n), "f")),
            )


@pytest.mark.parametrize("types", list(itertools.product([np.int8, np.uint8], repeat=2)), ids=str)
def test_zero_points_and_scales_for_each_row_and_column(types):
    rng = np.random.default_rng(5)

    def draw(shape, dtype):
        return rng.integers(0, 256, shape).astype(dtype)

    for stack, m, n, k in [
        ((), 1, 90, 70),
        ((), 40, 1, 33),
        ((2,), 13, 70, 9),
        ((), 3, 5, 40_000),
        ((), 70, 150, 2500),
    ]:
        a, b = draw((*stack, m, k), types[0]), draw((k, n), types[1])
        points = {"a_zero_point": draw(m, types[0]), "b_zero_point": draw(n, types[1])}
        options = {"scale": (rng.random(m), rng.random(n, "f") / 300), "bias": draw(n, np.int32)}
        variants = [
            (a, b, np.empty((*stack, m, n), "f"), {}),
            (a, gemmkit.pack_rhs(b), np.empty((*stack, m, n), "b"), {"a_zero_point": 7}),
            (a, np.asfortranarray(b), np.empty((*stack, n, m), "B").mT, {"b_zero_point": 9}),
        ]
        for lhs, rhs, c, single in variants:
            expected = definition.requantized(a, b, c, **options, **points | single)
            gemmkit.gemm_i8_requant(lhs, rhs, c, threads=3, **options, **points | single)
            assert_same_bits(c, expected)
