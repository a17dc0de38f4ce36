"""Prepacked and quantised operands."""

import numpy as np
import pytest

import gemmkit
from support.cases import KINDS, Case, random_values
from support.compare import assert_same_bits
from support.layouts import INPUT_LAYOUTS, Placed
from support.paths import cases

PACKABLE = ["f32", "f64", "f16", "bf16", "f32_f16", "c64", "c128", "u8_i8", "i8_u8", "requant_u8"]


@pytest.mark.parametrize("packed", ["a", "b", "ab"])
@pytest.mark.parametrize("kind", PACKABLE)
def test_packed_operands_on_every_path(kind, packed):
    for index, case in enumerate(cases(kind, packed=packed)):
        if index % 2:
            case.use_every_option()
        case.check(threads=3)


@pytest.mark.parametrize("shape", [(1, 1100, 70), (70, 1100, 1), (3, 5, 3), (50, 700, 70)])
@pytest.mark.parametrize("kind", ["f32", "f64", "f16", "c64"])
def test_packed_has_the_bits_of_the_blocked_route_unpacked(kind, shape):
    expected = Case(kind, shape, forced={"route": "blocked"}, alpha=0.3).run()
    for packed in ("a", "b", "ab"):
        assert_same_bits(Case(kind, shape, packed=packed, alpha=0.3).run(), expected, packed)


@pytest.mark.parametrize("kind", ["f32", "f64", "f16", "bf16", "u8_i8", "requant_u8"])
@pytest.mark.parametrize("rows", [1, 2])
def test_few_rows_by_many_panels(kind, rows):
    """Panels run side by side, but for those that are left over."""
    for k, n in ((1, 64), (7, 130), (531, 203)):
        case = Case(kind, (rows, k, n), packed="b")
        case.check(threads=1)
        case.use_every_option().check(threads=3)


@pytest.mark.parametrize("kind", ["f32", "i8_i8", "q4"])
def test_a_packed_operand_outlives_knobs_and_modes(kind):
    case = Case(kind, (9, 300, 70), packed="b")
    with gemmkit.tuning.override(kc=40, nc_reg_panels=1), gemmkit.strict():
        case.check()  # Packs it.
    for case.knobs in ({}, {"kc": 72}, {"kc": 4096, "rhs_pack_threshold": 0}):
        case.check()


@pytest.mark.parametrize("dtype", sorted({KINDS[kind].b for kind in PACKABLE}))
def test_unpacking_returns_what_was_packed(dtype):
    rng = np.random.default_rng(0)
    for turn, layout in enumerate(INPUT_LAYOUTS):
        matrix = Placed(random_values(rng, (1 + 9 * turn, 131 - 10 * turn), dtype), layout).array
        for pack in (gemmkit.pack_lhs, gemmkit.pack_rhs):
            assert_same_bits(pack(matrix).unpack(), matrix, layout)


@pytest.mark.parametrize("group", [8, 40, 256, 512])
@pytest.mark.parametrize("kind", ["q8", "q4"])
def test_quantized_product_is_the_product_with_dequantize(kind, group):
    for m in (1, 3, 30):
        a, weights = Case(kind, (m, 301, 35), group=group).operands
        expected = gemmkit.gemm(a, weights.dequantize(), strict=True)
        assert_same_bits(gemmkit.gemm(a, weights, strict=True), expected)


@pytest.mark.parametrize(("bits", "most_rms"), [(8, 0.007), (4, 0.1)])
def test_quantization_error_on_normal_weights(bits, most_rms):
    w = np.random.default_rng(0).standard_normal((650, 40), np.float32)
    used = gemmkit.quantize(w, bits=bits, group=64).dequantize()
    assert np.sqrt(np.mean((used - w) ** 2)) <= most_rms
    for top in range(0, len(w), 64):
        group, taken = w[top : top + 64], used[top : top + 64]
        assert max(len(np.unique(column)) for column in taken.T) <= 2**bits
        if bits == 8:
            assert (abs(taken - group) <= abs(group).max(axis=0) / 254 * 1.0001).all()


@pytest.mark.parametrize("bits", [8, 4])
def test_quantization_of_zeros_and_extreme_magnitudes(bits):
    limits = np.finfo(np.float32)
    w = np.tile(np.float32([0, limits.max, -limits.max, limits.tiny, 1e-45]), (9, 1))
    used = gemmkit.quantize(w, bits=bits, group=8).dequantize()
    np.testing.assert_allclose(used, w, rtol=2.0 ** (1 - bits) * 1.01, atol=1e-44)
