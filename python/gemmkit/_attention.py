"""Scaled dot-product attention."""

import math
from typing import Any, Literal

import numpy as np

from gemmkit import _native
from gemmkit._arrays import Array, Sizes, as_array, as_output
from gemmkit._broadcast import broadcast, check_result_size
from gemmkit._dlpack import announce_write
from gemmkit._dtypes import FLOATS, check_dtype
from gemmkit._memory import check_disjoint, check_in_bounds, check_writable
from gemmkit._native import Workspace
from gemmkit._values import check_call_options, check_choice, check_flag, check_real

_TYPES = FLOATS[:3]
_MAX_LENGTH = 2**31 - 1


def attention(
    q: Any,
    k: Any,
    v: Any,
    out: Any = None,
    *,
    mask: Any = None,
    causal: bool | Literal["upper_left", "lower_right"] = False,
    scale: float | None = None,
    threads: int | None = None,
    strict: bool | None = None,
    workspace: Workspace | None = None,
) -> Any:
    """Compute `softmax(scale * q @ k.mT + mask) @ v` into `out`, or into a new array.

    `q` is (..., heads, queries, depth), `k` is (..., heads, keys, depth) and `v` is (..., heads,
    keys, width), in float32 or a half type. `k` and `v` may have fewer heads, each shared by
    consecutive heads of `q`. `mask` broadcasts to (..., heads, queries, keys): it is added, or if
    it is bool, False hides a key. With `causal=True`, query i sees the keys up to i. If queries and
    keys differ in number, say where that diagonal lies: with "lower_right" the last query sees all
    keys, as after a KV cache, and with "upper_left" the first query sees only the first key.
    `scale` is `1 / sqrt(depth)` if omitted. A query that sees no key gives zeros.
    """
    options = check_call_options(threads, strict, workspace)
    inputs = {"q": _as_heads("q", q), "k": _as_heads("k", k), "v": _as_heads("v", v)}
    q, k, v = inputs.values()
    heads = _heads_of(q.shape, k.shape, v.shape)
    if mask is not None:
        mask = inputs["mask"] = _as_mask(mask, (*heads, q.shape[-2], k.shape[-2]))
    diagonal = _diagonal_of(causal, q.shape[-2], k.shape[-2])
    scale = 1 / math.sqrt(q.shape[-1] or 1) if scale is None else check_real("scale", scale)
    if not abs(scale) <= 3.4e38:
        raise ValueError(f"scale must be finite in float32, not {scale}.")

    shape = (*heads, q.shape[-2], v.shape[-1])
    if out is None:
        check_result_size(shape, 4)
        out = target = np.empty(shape, q.dtype if q.dtype == k.dtype == v.dtype else np.float32)
    else:
        target = _as_result(out, shape, inputs)
        announce_write(out)
    _native.attention(q, k, v, target, mask, diagonal, scale, *options.values())
    return out


def _as_heads(name: str, value: object) -> Array:
    array = as_array(name, value)
    if array.ndim < 2:
        raise ValueError(f"{name} needs at least two dimensions, but it has shape {array.shape}.")
    if max(array.shape[-2:]) > _MAX_LENGTH:
        raise ValueError(
            f"{name} has shape {array.shape}, but a side may be at most {_MAX_LENGTH}."
        )
    check_dtype(name, array.dtype, _TYPES)
    check_in_bounds(name, array)
    return array


def _heads_of(q: Sizes, k: Sizes, v: Sizes) -> Sizes:
    """Return the leading dimensions of the result."""
    if q[-1] != k[-1]:
        raise ValueError(f"q {q} and k {k} must have the same last dimension.")
    if k[-2] != v[-2]:
        raise ValueError(f"k {k} and v {v} must have the same number of keys.")
    if q[:-2] == k[:-2] == v[:-2]:
        return q[:-2]
    stored = broadcast(k[:-2], v[:-2])
    if stored and len(q) > 2 and 1 < stored[-1] < q[-3] and q[-3] % stored[-1] == 0:
        stored = (*stored[:-1], 1)
    heads = None if stored is None else broadcast(q[:-2], stored)
    if heads is None:
        raise ValueError(
            f"The leading dimensions of q {q}, k {k} and v {v} must broadcast, except that the "
            "heads of q may be a multiple of the others'."
        )
    return heads


def _diagonal_of(causal: object, queries: int, keys: int) -> int:
    """Return the last key that the first query may see."""
    if isinstance(causal, str):
        corner = check_choice("causal", causal, ("upper_left", "lower_right"))
        return 0 if corner == "upper_left" else keys - queries
    if not check_flag("causal", causal):
        return keys
    if queries != keys:
        raise ValueError(
            f"causal=True needs as many queries as keys, but there are {queries} and {keys}. Use "
            'causal="lower_right" if the queries are the last of the sequence, as after a KV '
            'cache, or causal="upper_left" if they are the first, as with PyTorch\'s is_causal.'
        )
    return 0


def _as_mask(value: object, scores: Sizes) -> Array:
    mask = as_array("mask", value)
    check_dtype("mask", mask.dtype, ("bool", *_TYPES))
    if broadcast(mask.shape, scores) != scores:
        raise ValueError(
            f"mask has shape {mask.shape}, which does not broadcast to the scores' {scores}."
        )
    check_in_bounds("mask", mask)
    return mask


def _as_result(out: object, shape: Sizes, inputs: dict[str, Array]) -> Array:
    target = as_output("out", out)
    if target.shape != shape:
        raise ValueError(f"out has shape {target.shape}, but the result has shape {shape}.")
    check_dtype("out", target.dtype, _TYPES)
    check_in_bounds("out", target)
    check_writable("out", target)
    for name, array in inputs.items():
        check_disjoint("out", target, name, array)
    return target
