"""Operands whose rows, columns or matrices lie more than 4 GiB apart, on every path."""

import numpy as np
import pytest

import gemmkit
from support.cases import KERNEL_KINDS, KINDS
from support.compare import assert_same_bits
from support.memory import untouched_bytes
from support.paths import PATHS, cases
from support.systems import not_under

pytestmark = not_under("qemu", "keeps a record of every page, and runs out of memory")
STEP = 2**32 + 64  # An offset that wraps at 32 bits lands in the first line.
MOST_LINES = max(max(path.shape) for path in PATHS.values())


@pytest.fixture(scope="module")
def memory():
    return untouched_bytes(MOST_LINES * STEP + (1 << 20), huge_pages=False)


def spread_out(array, axis, memory, slot):
    """A copy whose `axis` has the long stride. Each slot has its own part of every line."""
    moved = np.moveaxis(array, axis, 0)
    strides = (STEP, *np.empty(moved.shape[1:], array.dtype).strides)
    copy = np.ndarray(moved.shape, array.dtype, memory, slot << 18, strides)
    copy[...] = moved
    return np.moveaxis(copy, 0, axis)


@pytest.mark.parametrize("kind", KERNEL_KINDS)
def test_far_strides_give_the_bits_of_near_ones(kind, memory):
    for turn, case in enumerate(cases(kind)):
        if turn % 2:
            case.use_every_option(activation="relu")
        if case.kind.is_floating and not case.kind.bits:
            case.make_sums_exact()  # The layout may change the order of a sum.
        fused = case.kind.is_floating and turn % 2
        function = gemmkit.gemm_fused if fused else getattr(gemmkit, KINDS[kind].function)
        expected = case.run(threads=1)
        if case.kind.a.endswith("int8"):  # Bytes have no dot form across a long stride.
            case.forced = {name: value for name, value in case.forced.items() if name != "form"}
        for axis in (-3, -2, -1)[expected.ndim == 2 :]:
            if axis == -1:  # A stream needs contiguous rows.
                case.forced.pop("streams_rhs", None)
            a, b, c = (
                spread_out(x, max(axis, -x.ndim), memory, slot) if isinstance(x, np.ndarray) else x
                for slot, x in enumerate((*case.operands, case.old_c))
            )
            options = dict(case.options)
            if "residual" in options:
                options["residual"] = spread_out(options["residual"], axis, memory, 3)
            try:
                with case.steered():
                    function(a, b, c, **options, threads=2)
            except ValueError:
                assert case.forced["form"] == "dot"  # It may need a contiguous k.
                function(a, b, c, **options, threads=2)
            assert_same_bits(c, expected, f"{case.description} {axis=}")


@pytest.mark.parametrize("dtype", ["float32", "float16", "complex128", "int8"])
@pytest.mark.parametrize("axis", [0, 1])
def test_packing_reads_them(dtype, axis, memory):
    values = (np.arange(70 * 67).reshape(70, 67) % 113).astype(dtype)
    far = spread_out(values, axis, memory, 0)
    assert_same_bits(gemmkit.pack_lhs(far).unpack(), values)
    assert_same_bits(gemmkit.pack_rhs(far).unpack(), values)
