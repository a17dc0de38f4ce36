"""Special alpha and beta, NaN, infinity, signed zeros and subnormals."""

import itertools

import numpy as np
import pytest

import gemmkit
from support.cases import FLOATING, ISA, KERNEL_KINDS, Case, bfloat16
from support.compare import assert_same_bits
from support.paths import cases

FLOAT_KERNELS = [kind for kind in KERNEL_KINDS if kind in FLOATING]
PLAIN = [kind for kind in FLOAT_KERNELS if not kind.startswith("q")]
SOME_PATHS = ["scale", "direct", "direct_dot", "deep_k", "stack_of_squares"]
HALVES = [np.dtype(np.float16), bfloat16]


@pytest.mark.parametrize("kind", ["f32", "f64", "f16", "c64"])
def test_special_alpha_and_beta(kind):
    values = [0, -0.0, 1, -1, 0.3, np.inf, np.nan, *([1j, 1 - 0.3j] if kind == "c64" else [])]
    for case in cases(kind, only=SOME_PATHS):
        for alpha, beta in itertools.product(values, values):
            case.options.update(alpha=alpha, beta=beta)
            case.check(threads=2)


@pytest.mark.parametrize("kind", FLOAT_KERNELS)
def test_beta_zero_never_reads_c(kind):
    small = [Case(kind, shape) for shape in ((1, 1, 1), (17, 5, 7))]
    for case in [*small, *cases(kind)]:  # `run` fills C with NaN.
        assert np.isfinite(case.run(threads=3)).all(), case.description


@pytest.mark.parametrize("kind", PLAIN)
def test_alpha_zero_reads_neither_a_nor_b(kind):
    case = Case(kind, (9, 300, 40), alpha=0, beta=2)
    case.a[...], case.b[...] = np.nan, np.inf
    assert_same_bits(case.run(), case.old_c + case.old_c)
    c = np.ones((9, 40), case.old_c.dtype)
    gemmkit.unchecked.gemm(
        9, 40, 300, 0, 8, 300, 1, 8, 40, 1, 0, c.ctypes.data, 40, 1, dtype=c.dtype
    )
    assert not c.any()


@pytest.mark.parametrize("kind", PLAIN)
def test_zero_times_infinity_is_not_skipped(kind):
    small = [Case(kind, shape) for shape in ((1, 1, 3), (3, 1, 3), (64, 64, 64))]
    for index, case in enumerate([*small, *cases(kind)]):
        if case.a.size:
            case.a[...], case.b[...] = (0, np.inf) if index % 2 else (np.inf, 0)
            case.options["beta"] = 1  # So that C does not start as NaN.
            assert np.isnan(case.run()).all(), case.description


@pytest.mark.parametrize("kind", PLAIN)
def test_nan_and_infinity_reach_only_their_row_and_column(kind):
    for case in cases(kind):
        if case.a.size:
            case.a[..., -1, -1] = np.inf
            case.b[..., 0, 0] = np.nan if case.b.shape[-1] > 1 else 0
            case.check(threads=2)


@pytest.mark.parametrize("kind", ["f32", "f64", "c64"])
def test_signs_of_zero(kind):
    for case in cases(kind, only=SOME_PATHS):
        case.a[...], case.b[...], case.old_c[...] = -1, 0, -0.0
        assert_same_bits(case.run(), np.zeros_like(case.old_c), "(-1) * 0 sums to +0")
        for alpha, beta in itertools.product((-1, 0, 1), (-1, 1)):
            case.options.update(alpha=alpha, beta=beta)
            case.check(threads=3)


@pytest.mark.parametrize("kind", ["f32", "f64"])
def test_sums_that_underflow_to_minus_zero_in_strict_mode(kind):
    for case in cases(kind, only=["direct", "deep_k"], strict=True, beta=1):
        tiny = np.finfo(case.a.dtype).tiny
        case.a[...], case.b[...], case.old_c[...] = -tiny, tiny, -0.0
        assert_same_bits(case.run(strict=True, threads=3), case.old_c, case.description)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_half_types_sum_in_float32(dtype):
    for m, n in ((1, 1), (1, 70), (70, 1), (9, 17)):
        c = gemmkit.gemm(np.ones((m, 8192), dtype), np.ones((8192, n), dtype))
        assert_same_bits(c, np.full((m, n), 8192, dtype))


@pytest.mark.parametrize("layout", ["rows", "cols", "spread"])
@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_every_half_value_is_widened_exactly(dtype, layout):
    kind = "f16_to_f32" if dtype == np.float16 else "bf16_to_f32"
    values = np.arange(2**16).astype(np.uint16).view(dtype)
    case = Case(kind, (1, 1, values.size), (layout,) * 3, forced={"route": "gemv"})
    case.a[...], case.b[...] = 1, values
    with np.errstate(invalid="ignore"):
        assert_same_bits(case.run()[0], values.astype(np.float32) + 0)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_rounding_to_a_half_type_at_and_around_every_tie(dtype):
    with np.errstate(all="ignore"):
        values = np.arange(2**16).astype(np.uint16).view(dtype).astype(np.float64)
        ties = (1.5 * values[1:] - 0.5 * values[:-1], (values[1:] + values[:-1]) / 2, values[1:])
        bits = np.concatenate(ties).astype(np.float32).view(np.uint32)
        b = np.concatenate([bits - 1, bits, bits + 1]).view(np.float32)[None]
        expected = (b + 0).astype(dtype)
    assert_same_bits(
        gemmkit.gemm(np.ones((1, 1), np.float32), b, np.empty_like(expected)), expected
    )


def test_only_avx512bf16_has_a_bf16_dot_kernel_and_only_outside_strict_mode():
    case = Case("bf16_to_f32", (20, 40, 70), forced={"route": "blocked"})
    assert (case.plan().family == "bf16_dot") == (ISA == "avx512bf16")
    assert case.plan(strict=True).family == "float32"


@pytest.mark.parametrize(("conj_a", "conj_b"), [(False, True), (True, False), (True, True)])
@pytest.mark.parametrize("kind", ["c64", "c128"])
def test_conjugation_is_that_of_conjugated_copies(kind, conj_a, conj_b):
    for case in cases(kind):
        flagged = case.run(conj_a=conj_a, conj_b=conj_b)
        for factor in [case.a] * conj_a + [case.b] * conj_b:
            np.conjugate(factor, out=factor)
        assert_same_bits(flagged, case.run(), case.description)


def test_a_real_alpha_makes_no_nan_of_a_complex_infinity():
    c = np.full((1, 1), complex(np.inf, 1), np.complex64)
    one = np.ones((1, 1), np.complex64)
    assert gemmkit.gemm(one, one, c, alpha=2, beta=3).item() == complex(np.inf, 3)
