"""Products larger than the caches' blocks, on the plans that the planner makes for them."""

import numpy as np
import pytest

import gemmkit
from support.cases import KERNEL_KINDS, KINDS
from support.compare import assert_same_bits

SHAPES = [
    *((330, 1100, 1150), (2100, 70, 300), (900, 9, 1300), (40, 9000, 50)),
    *((7, 1300, 2100), (2100, 1300, 7), (1, 700, 9000), (9000, 700, 1), (2, 300_000, 3)),
]


@pytest.mark.parametrize("kind", ["f32", "f64", "bf16", "c64", "q4", "u8_i8"])
def test_large_products_of_small_integers_are_exact(kind):
    """A is a product of two thin matrices, so that the reference costs next to nothing."""
    types, rng = KINDS[kind], np.random.default_rng(0)
    for turn, (m, k, n) in enumerate(SHAPES):
        left, right = (rng.integers(0, 2, shape).astype(np.float32) for shape in ((m, 3), (3, k)))
        b = np.resize(rng.integers(-3, 4, 10_007).astype(np.float32), (k, n))
        orders = ("CC", "CF", "FC", "FF")[(turn + KERNEL_KINDS.index(kind)) % 4]
        a, rhs = (left @ right).astype(types.a, orders[0]), b.astype(types.b, orders[1])
        if types.bits:
            rhs = gemmkit.quantize(b, bits=types.bits, group=max(64, k // 64 * 8))
            b = rhs.dequantize()
        expected = left.astype(float) @ (right.astype(float) @ b)
        c = np.empty((m, n), types.c)
        getattr(gemmkit, types.function)(a, rhs, c, threads=1 + turn % 3)
        if types.bits:  # Decoded weights are not whole numbers.
            np.testing.assert_allclose(c, expected, rtol=0, atol=1e-5 * k)
        else:
            assert_same_bits(c, expected.astype(types.c), f"{m} x {k} x {n} {orders}")
