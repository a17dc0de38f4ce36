"""Packed and quantised operands as objects. Their products are tested with the numerics."""

import copy
import itertools
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from api_helpers import normal, ones, refuses, small_integers
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import gemmkit as gk
from support.memory import peak_beyond_result

PACKABLE = [*"fdeFDbB", bfloat16]


@pytest.mark.parametrize("pack", [gk.pack_lhs, gk.pack_rhs])
@pytest.mark.parametrize("dtype", PACKABLE)
def test_a_packed_operand_is_a_copy_that_survives_a_pickle(pack, dtype):
    for shape in [(37, 21), (0, 3), (3, 0)]:
        source = small_integers(*shape, dtype=dtype)[::-1]
        packed, expected = pack(source), source.copy()
        source[:] = 1
        for operand in (packed, pickle.loads(pickle.dumps(packed))):
            assert (type(operand), operand.side) == (gk.Packed, pack.__name__[-3:])
            assert (operand.shape, operand.dtype) == (shape, expected.dtype)
            assert operand.nbytes >= expected.nbytes
            assert_array_equal(operand.unpack(), expected, strict=True)


def test_a_packed_operand_is_immutable():
    packed = gk.pack_rhs(ones(2, 3))
    for name in ("shape", "dtype", "side", "nbytes", "other"):
        with pytest.raises(AttributeError):
            setattr(packed, name, 1)
    assert copy.copy(packed) is copy.deepcopy(packed) is packed


def test_matmul_and_its_operator_take_packed_operands_with_any_partner():
    a, b = small_integers(5, 6), small_integers(6, 7, dtype="b")
    for partner in (a, a.astype("b"), a.astype("q"), a.astype("D"), a.astype(object), a.tolist()):
        assert_array_equal(partner @ gk.pack_rhs(b), partner @ b, strict=True)
    assert_array_equal(gk.pack_lhs(a) @ b, a @ b, strict=True)
    assert_array_equal(gk.pack_lhs(a) @ gk.pack_rhs(a.T), a @ a.T, strict=True)


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("shape", [(64, 20), (45, 33), (1, 1), (0, 4), (4, 0)])
def test_quantised_weights_survive_a_pickle(bits, shape):
    weights = gk.quantize(normal(*shape), bits=bits, group=16)
    loaded = pickle.loads(pickle.dumps(weights))
    assert (type(loaded), loaded.bits, loaded.group, loaded.shape) == (
        gk.Quantized,
        bits,
        16,
        shape,
    )
    assert_array_equal(loaded.dequantize(), weights.dequantize(), strict=True)


def test_pickles_of_format_1_still_load():
    # The file was written by gemmkit 0.1.0, and must never be regenerated.
    lhs, rhs, int8, int4 = pickle.loads((Path(__file__).parent / "format_1.pickle").read_bytes())
    values = np.arange(27).reshape(9, 3) % 15 - 7
    assert (lhs.side, rhs.side, int8.bits, int4.bits, int4.group) == ("lhs", "rhs", 8, 4, 8)
    assert_array_equal(lhs.unpack(), (values + 1j).astype("F"), strict=True)
    assert_array_equal(rhs.unpack(), values.astype(bfloat16), strict=True)
    scales = np.repeat([[0.5, -2, 4], [1, 3, 0.25]], [8, 1], axis=0)
    assert_array_equal(int8.dequantize(), values * 18 * scales)
    assert_array_equal(int4.dequantize(), (values - 1) * scales)


@pytest.mark.parametrize("pack", [gk.pack_rhs, gk.quantize])
def test_pickles_name_no_private_module_and_are_checked_when_loaded(pack):
    packed = pack(ones(8, 2))
    assert b"gemmkit._" not in pickle.dumps(packed)
    restore, (state,) = packed.__reduce__()
    with pytest.raises(ValueError, match="stored in format 3, but this gemmkit reads only"):
        restore({**state, "version": 3})
    with pytest.raises(ValueError, match=r"^This stored operand is damaged: it has \d+ bytes"):
        restore({**state, "shape": (8, 3)})


@pytest.mark.parametrize(("bits", "gain"), [(8, 1.001), (4, 0.8)])
def test_scales_are_at_least_as_good_as_those_from_the_largest_magnitude(bits, gain):
    groups = normal(8, 64, 1500) * np.logspace(-30, 30, 1500, dtype="f")
    exact = groups.astype("d")
    step = abs(exact).max(axis=1, keepdims=True) / (2 ** (bits - 1) - 1)
    plain = np.square(np.rint(exact / step) - exact / step).sum(axis=1)
    used = gk.quantize(groups.reshape(512, 1500), bits=bits, group=64).dequantize()
    error = np.square((used.reshape(groups.shape) - exact) / step).sum(axis=1)
    assert (error <= plain * 1.001).all()
    assert error.mean() <= plain.mean() * gain


@pytest.mark.parametrize("bits", [8, 4])
def test_extreme_weights_stay_finite_and_zeros_stay_zero(bits):
    limits = np.finfo("f")
    weights = np.zeros((8, 4), "f")
    weights[:2] = [[0, limits.max, limits.smallest_subnormal, 1], [0, limits.min, 0, 1]]
    with np.errstate(all="raise"):
        used = gk.quantize(weights, bits=bits, group=8).dequantize()
    np.testing.assert_allclose(used, weights, rtol=2.01 ** (1 - bits) * 1.1, atol=1e-44)


def test_quantising_needs_little_memory_beyond_the_codes():
    weights = np.broadcast_to(np.float64(1), (1024, 8192))
    tracemalloc.start()
    gk.quantize(weights, bits=4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * weights.size


def test_refusals():
    weights = ones(200, 3000, dtype="d")
    for value in (np.nan, -np.inf, 1e300):
        weights[130, 2900] = value
        with refuses(
            ValueError,
            f"Cannot quantise w: w[130, 2900] is {value}, "
            "but every weight must be finite in float32.",
        ):
            gk.quantize(weights)
    with refuses(ValueError, "bits must be 8 or 4, not 2."):
        gk.quantize(ones(8, 8), bits=2)
    with refuses(ValueError, "group must be a positive multiple of 8, not 12."):
        gk.quantize(ones(8, 8), group=12)
    message = "w has dtype int8, but must be float16, bfloat16, float32 or float64."
    with refuses(TypeError, message):
        gk.quantize(ones(8, 8, dtype="b"))
    with refuses(ValueError, "b must be a matrix, but it has shape (3,)."):
        gk.pack_rhs(ones(3))
    with pytest.raises(TypeError, match=r"^a has dtype int32, but must be float16, .* or uint8\.$"):
        gk.pack_lhs(ones(3, 3, dtype="i"))


def every_kind_of_packed(rows, columns):
    rng = np.random.default_rng(0)
    for dtype in PACKABLE:
        matrix = rng.integers(0, 120, (rows, columns)).astype(dtype)
        yield from (gk.pack_lhs(matrix), gk.pack_rhs(matrix))
    scales = normal(-(-rows // 16), columns).astype("f")
    for bits, activations in itertools.product((4, 8), (None, "int8")):
        options = {"bits": bits, "group": 16, "activations": activations}
        yield gk.quantize(normal(rows, columns), **options)
        codes = rng.integers(0, 1 << bits, (rows, columns), np.uint8)
        yield gk.Quantized.from_codes(codes, scales, scales[::-1], **options)


@pytest.mark.parametrize("shape", [(45, 131), (4100, 3), (0, 5)])
def test_columns_are_those_of_the_unpacked_matrix(shape):
    width = shape[1]
    scattered = np.random.default_rng(0).integers(-width, width, (4, 6))
    choices = [1, -1, [], [2, 2, 0], range(width), scattered.T[::2], np.array([2, 1], ">u2")]
    for packed in every_kind_of_packed(*shape):
        whole = packed.unpack()
        for indices in choices:
            assert_array_equal(packed.columns(indices), whole[:, indices], strict=True)
        assert packed.columns([0, 2]).T.flags.c_contiguous


def test_columns_do_not_unpack_the_rest():
    packed = gk.pack_rhs(np.ones((256, 4096), "f"))
    assert peak_beyond_result(lambda: packed.columns([0, 4095])) < packed.nbytes // 100


def test_columns_name_a_wrong_index():
    packed = gk.pack_rhs(ones(2, 3))
    for index in (3, -4, 2**64 - 1):
        with refuses(IndexError, f"There is no column {index} in a matrix of 3 columns."):
            packed.columns([index])
    for indices in ([1.0], [True, False, True], "1", None, np.ma.array([1])):
        with pytest.raises(TypeError, match=r"^indices "):
            packed.columns(indices)
