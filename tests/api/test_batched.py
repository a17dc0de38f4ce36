"""gemm_batched."""

import contextlib
import itertools

import numpy as np
import pytest
from api_helpers import normal, ones, refuses
from numpy.testing import assert_array_equal

import gemmkit as gk


@pytest.mark.parametrize("wrap", [np.asarray, memoryview])
def test_each_product_has_the_bits_of_gemm(wrap):
    a_list = [
        normal(3, 4),
        normal(2, 90, 200, dtype="d"),
        normal(50),
        normal(2, 3, 1, 4),
        ones(0, 2),
    ]
    b_list = [normal(4, 5), normal(200, 70, dtype="d"), gk.pack_rhs(normal(50, 9)), normal(3, 4, 2)]
    b_list.append(ones(2, 3))
    alphas, betas = [1, 2.5, -1, 0, 1], np.arange(5.0)
    c_list = gk.gemm_batched(map(wrap, a_list), b_list, threads=3)
    expected = [gk.gemm(a, b) for a, b in zip(a_list, b_list, strict=True)]
    for a, b, c, wanted, alpha, beta in zip(
        a_list, b_list, c_list, expected, alphas, betas, strict=True
    ):
        assert_array_equal(c, wanted, strict=True)
        gk.gemm(a, b, wanted, alpha=alpha, beta=beta)

    results = gk.gemm_batched(map(wrap, a_list), b_list, c_list, alpha=alphas, beta=betas)
    for result, c, wanted in zip(results, c_list, expected, strict=True):
        assert result is c
        assert_array_equal(c, wanted)


def test_an_empty_batch():
    assert gk.gemm_batched([], []) == []


def test_results_may_be_blocks_of_one_parent():
    parent = np.zeros((4, 12), "f")
    gk.gemm_batched([ones(4, 2)] * 3, [ones(2, 4)] * 3, np.hsplit(parent, 3), alpha=[1, 2, 3])
    assert (parent == np.repeat([2, 4, 6], 4)).all()


def test_one_bad_product_leaves_every_result_untouched():
    a, b, c, d = (ones(2, 2) for _ in range(4))
    weights = gk.quantize(b)
    for error_type, message, arguments, options in [
        (ValueError, "a_list has length 2 but b_list has length 1.", ([a, a], [b]), {}),
        (ValueError, "a_list has length 1 but alpha has length 2.", ([a], [b]), {"alpha": [1, 2]}),
        (TypeError, "b_list must be a sequence, not int.", ([a], 3), {}),
        (ValueError, "Product 0: beta is not 0, so c must be given.", ([a], [b]), {"beta": 1}),
        (ValueError, "Product 1: c shares memory with a.", ([a, d], [b, b], [c, d]), {}),
        (ValueError, "c_list[0] shares memory with a_list[1].", ([a, c], [b, b], [c, d]), {}),
        (ValueError, "c_list[1] shares memory with b_list[0].", ([a, a], [d, b], [c, d]), {}),
        (ValueError, "c_list[1] shares memory with c_list[0].", ([a, a], [b, b], [c, c.T]), {}),
    ]:
        with refuses(error_type, message):
            gk.gemm_batched(*arguments, **options)
    with pytest.raises(TypeError, match=r"^Product 1: No kernel multiplies a \(float64\) by b"):
        gk.gemm_batched([a, a.astype("d")], [b, weights], [c, None])
    assert (c == 1).all()
    assert (d == 1).all()


def test_the_overlap_check_finds_exactly_the_blocks_that_overlap():
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(300):
        parent = np.zeros((8, 60), "f", order=rng.choice(["C", "F"]))[:, :: rng.choice([1, -1])]
        corners = zip(rng.integers(0, 6, 5), rng.integers(0, 58, 5), strict=True)
        *blocks, a = (parent[i : i + 3, j : j + 3] for i, j in corners)
        overlaps = any(np.shares_memory(*pair) for pair in itertools.combinations([*blocks, a], 2))
        with pytest.raises(ValueError) if overlaps else contextlib.nullcontext():
            gk.gemm_batched([a] * 4, [a] * 4, blocks)
        refused += overlaps
    assert 50 < refused < 250
