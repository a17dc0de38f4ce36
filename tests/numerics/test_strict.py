"""Strict mode: an element depends on its row of A and its column of B, and on nothing else."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

import gemmkit
from gemmkit._settings import KNOBS
from support.cases import EAGER, FLOATING, ISA, KERNEL_KINDS, Case
from support.compare import assert_same_bits
from support.definition import ROUNDINGS, float_mode
from support.paths import cases

OTHER_MODES = list(itertools.product(ROUNDINGS, (False, True)))[1:]


def test_the_reference_is_the_documented_formula():
    """The formula once more, in exact rational arithmetic that owes nothing to a C library."""

    def fma(x, y, z):
        return float(Fraction(x) * Fraction(y) + Fraction(z))

    case = Case("f64", (1, 600, 1), alpha=0.3, beta=-1.7)
    row, column, c = case.a[0], case.b[:, 0], -1.7 * case.old_c.item()
    for first in range(0, 600, 256):
        s = 0.0
        for k in range(first, min(first + 256, 600)):
            s = fma(row[k], column[k], s)
        c = fma(0.3, s, c)
    assert case.defined().item() == c == case.run(strict=True).item()


@pytest.mark.parametrize("kind", [kind for kind in KERNEL_KINDS if kind in FLOATING] + ["f32_f64"])
def test_every_path_gives_the_defined_bits(kind):
    for index, case in enumerate(cases(kind, strict=True)):
        if index % 2:
            case.use_every_option()
        plan = case.check(strict=True, threads=(1, 2, 3, 7, 16)[index % 5])
        assert plan.strict
        assert plan.family != "bf16_dot"


@pytest.mark.parametrize("k", [255, 256, 257, 511, 512, 513])
@pytest.mark.parametrize("kind", ["f32", "f64"])
def test_chunks_end_at_multiples_of_256(kind, k):
    for (m, n), b_layout in itertools.product(((1, 1), (1, 70), (5, 17)), ("rows", "cols")):
        Case(kind, (m, k, n), ("rows", b_layout, "rows"), alpha=0.3, beta=0.7).check(strict=True)


@pytest.mark.parametrize("packed", ["a", "b", "ab"])
def test_packing_changes_no_bit(packed):
    for case in cases("f32", packed=packed, strict=True, alpha=0.3):
        case.check(strict=True)


def test_no_knob_changes_a_bit():
    for shape in ((20, 300, 20), (2, 3000, 3)):
        case = Case("f32", shape, ("rows", "cols", "rows"))
        expected = case.defined()
        for name, knob in KNOBS.items():
            for value in (knob.lowest, knob.lowest + 1, knob.highest):
                case.knobs = {name: value}
                assert_same_bits(case.run(strict=True, threads=3), expected, f"{name}={value}")


@pytest.mark.parametrize("layout", ["rows", "cols"])
@pytest.mark.parametrize("kind", ["f32", "f32_f16", "q4"])
def test_a_row_has_the_same_bits_alone_or_among_500(kind, layout):
    case = Case(kind, (501, 260, 20), ("rows", layout, "rows"))
    a, b = case.operands
    with gemmkit.strict():
        whole = gemmkit.matmul(a, b)
        for rows in (250, slice(0, 1), slice(7, 9), slice(100, 108), slice(400, 464)):
            assert_same_bits(gemmkit.matmul(a[rows], b), whole[rows], f"rows {rows}")
        assert_same_bits(gemmkit.matmul(a[:24].reshape(4, 6, -1), b).reshape(24, -1), whole[:24])
        assert_same_bits(gemmkit.gemm_batched([a[:3], a[3:4]], [b, b])[1], whole[3:4])


def test_equal_rows_of_a_give_equal_rows_of_c():
    case = Case("f32", (37, 300, 29))
    case.a[1:] = case.a[0]
    c = case.run(strict=True)
    assert_same_bits(c, np.broadcast_to(c[0], c.shape))


def test_every_way_of_asking_gives_the_defined_bits():
    case = Case("f32", (2, 700, 9), ("rows", "cols", "rows"))
    a, b, expected = case.a, case.b, case.defined()
    assert not np.array_equal(gemmkit.matmul(a, b), expected), "this case tells the modes apart"
    assert_same_bits(gemmkit.matmul(a, b, strict=True), expected)
    assert_same_bits(gemmkit.plan(a, b, strict=True)(a, b), expected)
    with gemmkit.strict():
        assert_same_bits(gemmkit.matmul(a, b), expected)
    gemmkit.set_strict(True)
    try:
        assert_same_bits(gemmkit.matmul(a, b), expected)
    finally:
        gemmkit.set_strict(None)


@pytest.mark.parametrize(("rounding", "flush"), OTHER_MODES)
@pytest.mark.parametrize("kind", ["f32", "f64", "f16", "requant_f32"])
def test_the_callers_float_mode_changes_no_bit(kind, rounding, flush):
    for case in cases(kind, only=["direct", "deep_k"], strict=True):
        case.use_every_option(activation="leaky_relu")
        if kind in ("f32", "f64"):  # The first row's products and sums are subnormal.
            case.a[0] *= np.finfo(case.a.dtype).tiny / 64
            case.old_c[0] = case.options["residual"][0] = case.options["bias"][::2] = 0
        expected = case.defined()
        with float_mode(rounding, flush):
            actual = case.run(strict=True, threads=3)
        assert_same_bits(actual, expected, case.description)


@pytest.mark.parametrize(("rounding", "flush"), OTHER_MODES)
def test_outside_strict_mode_workers_take_the_callers_float_mode(rounding, flush):
    case = Case("f32", (96, 200, 96), knobs=EAGER, forced={"route": "blocked"})
    case.a[::48] *= np.float32(1e-39)
    nearest = case.run(threads=2)  # The pool starts in the usual mode.
    with float_mode(rounding, flush):
        results = [case.run(threads=threads) for threads in (1, 2, 7)]
        expected = case.defined(case.plan().kc, fused=ISA != "scalar")
    assert not np.array_equal(results[0], nearest)
    for result in results:
        assert_same_bits(result, expected)


@pytest.mark.parametrize("strict", [False, True])
def test_the_callers_float_mode_is_left_as_found(strict):
    case = Case("f32", (40, 40, 40), knobs=EAGER)
    one, tiny = np.float32(1), np.finfo(np.float32).tiny
    with float_mode("up", flush=True), np.errstate(under="ignore"):
        case.run(strict=strict, threads=3)
        rounded, flushed = one + tiny, tiny * np.float32(0.25)
    assert rounded > 1
    assert flushed == 0
