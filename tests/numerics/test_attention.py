"""Attention against float64, and what its strict bits do not depend on."""

import itertools

import numpy as np
import pytest
from ml_dtypes import bfloat16

import gemmkit
from support.compare import assert_same_bits
from support.memory import between_guard_pages


def textbook(q, k, v, mask=None, causal=False, scale=None):
    q, k, v = (x.astype(float) for x in (q, k, v))
    if q.ndim > 2 and k.ndim > 2:
        k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        scores += np.where(mask, 0, -np.inf) if mask.dtype == bool else mask.astype(float)
    if causal:
        queries, keys = scores.shape[-2:]
        seen = np.tri(queries, keys, keys - queries if causal == "lower_right" else 0)
        scores = np.where(seen, scores, -np.inf)
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        return np.nan_to_num(weights / weights.sum(-1, keepdims=True)) @ v


def guarded(rng, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    array = between_guard_pages(size)[-size:].view(dtype).reshape(shape)
    array[...] = rng.standard_normal(shape)
    return array


@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
@pytest.mark.parametrize("strict", [False, True])
def test_random_calls_agree_with_float64(dtype, strict):
    rng = np.random.default_rng([strict, np.dtype(dtype).num])
    for trial in range(24):
        m, n, d, width = (int(np.exp(rng.uniform(0, np.log(x)))) for x in (90, 200, 40, 90))
        n += 400 * (trial % 5 == 0)  # Several chunks.
        heads, group = rng.integers(1, 3), rng.integers(1, 4 if m > 8 else 9)
        shapes = (heads * group, m, d), (heads, n, d), (heads, n, width)
        q, k, v = (
            guarded(rng, shape[::-1], dtype).T
            if rng.random() < 0.25
            else guarded(rng, shape, dtype)
            for shape in shapes
        )
        masks = [
            None,
            rng.random((m, n)) < 0.6,
            rng.random(n) < 0.6,
            guarded(rng, (heads * group, 1, n), dtype),
            guarded(rng, (m, n), "f"),
            rng.random((m, 1)) < 0.8,
        ]
        options = {
            "mask": masks[trial % 6],
            "causal": [False, False, "upper_left", "lower_right"][rng.integers(4)],
            "scale": rng.choice([None, -0.3]),
        }
        out = guarded(rng, (heads * group, m, width), "f") if trial % 2 else None
        with gemmkit.tuning.override(parallel_threshold=0, par_mnk_per_worker=1):
            got = gemmkit.attention(q, k, v, out, strict=strict, threads=3, **options)
        assert got is out or got.dtype == dtype
        tolerance = {"float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}[got.dtype.name]
        np.testing.assert_allclose(got.astype(float), textbook(q, k, v, **options), atol=tolerance)
        assert_same_bits(
            gemmkit.attention(q, k, v, np.empty_like(got), strict=strict, threads=1, **options), got
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_strict_query_ignores_the_others_the_padding_and_the_step(dtype):
    rng, length = np.random.default_rng(0), 330
    q, k, v = (rng.standard_normal((heads, length, 12)).astype(dtype) for heads in (2, 1, 1))
    with gemmkit.strict():
        prompt = gemmkit.attention(q, k, v, causal=True)
        for i, count in itertools.product((19, 127, 128, 256, 329), (1, 3, 20)):
            rows = slice(i + 1 - count, i + 1)
            step = gemmkit.attention(q[:, rows], k[:, : i + 1], v[:, : i + 1], causal="lower_right")
            assert_same_bits(step, prompt[:, rows])
        for (left, right), rows in itertools.product(
            [(0, 3), (37, 0), (165, 64)], [slice(100, 330), slice(300, 303)]
        ):
            padding = [(0, 0), (left, right), (0, 0)]
            seen = np.pad(np.tri(length, dtype=bool), padding[:2])[rows]
            # What lies behind a mask may be anything, as in a cache that is not full yet. Models
            # also pad with a very low score, behind which the values are finite.
            for mask, filler in (
                (seen, np.nan),
                (np.where(seen, 0, -np.inf).astype(dtype), np.nan),
                (np.where(seen, 0, np.finfo("f").min).astype("f"), 3),
            ):
                keys, values = (np.pad(x, padding, constant_values=filler) for x in (k, v))
                assert_same_bits(
                    gemmkit.attention(q[:, rows], keys, values, mask=mask), prompt[:, rows]
                )


@pytest.mark.parametrize("filler", [0, np.nan])
@pytest.mark.parametrize("queries", [2, 40])
def test_hidden_keys_anywhere_are_as_if_they_were_not_there(queries, filler):
    rng = np.random.default_rng(queries)
    q, k, v = (rng.standard_normal((rows, 5), "f") for rows in (queries, 900, 900))
    # Each query's chunks end at keys of its own.
    mask = rng.random((queries, 900)) < np.linspace(0.3, 1, queries)[:, None]
    mask[:, 200:400] = mask[:, ::50] = False
    v[~mask.any(0)] = filler
    with gemmkit.strict():
        alone = [gemmkit.attention(q[[i]], k[seen], v[seen]) for i, seen in enumerate(mask)]
        for layout in (mask, np.asfortranarray(mask)):
            assert_same_bits(gemmkit.attention(q, k, v, mask=layout), np.concatenate(alone))


@pytest.mark.parametrize("queries", [1, 64])
@pytest.mark.parametrize("strict", [False, True])
def test_the_error_does_not_grow_with_the_keys_behind_a_sink(queries, strict):
    if strict and gemmkit.info()["isa"] == "scalar" and queries > 1:
        pytest.skip("Emulated multiply-adds would take too long.")
    rng, keys = np.random.default_rng(0), 131072  # More than have their scores kept.
    q, k, v = (rng.standard_normal((rows, 4), "f") for rows in (queries, keys, keys))
    mask = np.zeros(keys, "f")
    mask[0] = 17
    got = gemmkit.attention(q, k, v + 1, mask=mask, strict=strict)
    np.testing.assert_allclose(got[:4], textbook(q[:4], k, v + 1, mask), rtol=0, atol=1e-5)
    if strict:
        assert_same_bits(gemmkit.attention(q[-1:], k, v + 1, mask=mask, strict=True), got[-1:])


@pytest.mark.parametrize("queries", [1, 40])
@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_visible_value_that_is_not_finite_shows_however_small_its_weight(queries, strict, value):
    q, k, v = np.ones((queries, 1), "f"), np.float32([[0], [-200], [0]]), np.ones((3, 2), "f")
    v[1, 0], v[2, 1] = value, np.nan
    got = gemmkit.attention(q, k, v, mask=np.array([True, True, False]), strict=strict)
    assert np.isnan(got[:, 0]).all() and (got[:, 1] == 1).all()
    assert np.isnan(gemmkit.attention(q, k[:2], v[:2], strict=strict)[:, 0]).all()


def test_causal_with_unequal_lengths_has_to_name_its_corner():
    q, k, v = np.zeros((3, 1), "f"), np.zeros((2, 1), "f"), np.float32([[2], [4]])
    assert gemmkit.attention(q, k, v, causal="upper_left").ravel().tolist() == [2, 3, 3]
    assert gemmkit.attention(q, k, v, causal="lower_right").ravel().tolist() == [0, 2, 3]
    assert gemmkit.attention(q[:1], k, v, causal="lower_right").item() == 3
    for queries in (q, q[:1]):
        with pytest.raises(ValueError, match=r'"lower_right".*"upper_left"'):
            gemmkit.attention(queries, k, v, causal=True)
    with pytest.raises(ValueError, match="causal must be 'upper_left' or 'lower_right'"):
        gemmkit.attention(q, k, v, causal="lower")


@pytest.mark.parametrize("queries", [1, 40])
def test_special_values(queries):
    q, k, v = np.ones((queries, 4), "f"), np.ones((50, 4), "f"), np.ones((50, 3), "f")
    assert (gemmkit.attention(q, k, v, mask=np.zeros(50, bool)) == 0).all()
    assert (gemmkit.attention(q, k[:0], v[:0]) == np.zeros((queries, 3))).all()
    np.testing.assert_allclose(gemmkit.attention(q[:, :0], k[:, :0], v), 1, 1e-6)
    assert gemmkit.attention(q[:0], k, v).shape == (0, 3)
    np.testing.assert_allclose(gemmkit.attention(q * 1e18, k * 1e18, v), 1, 1e-6)
    v[queries - 1, 1], q[0, 0] = np.inf, np.nan
    result = gemmkit.attention(q, k, v, causal="upper_left")
    assert np.isnan(result[0]).all() and np.isfinite(result[1:-1]).all()
    assert queries == 1 or np.isinf(result[-1]).tolist() == [False, True, False]


def test_scratch_grows_only_with_the_length():
    sizes = []
    for length in (500, 2000):
        x, workspace = np.ones((length, 1), "f"), gemmkit.Workspace()
        gemmkit.attention(x[: length // 20], x, x, workspace=workspace, threads=1)
        sizes.append(workspace.nbytes)
    assert 0 < sizes[0] <= sizes[1] <= 2 << 20
