"""From the fields of a Shape to the arguments of a call, and whether gemmkit takes those."""

import math
from functools import cache, lru_cache
from typing import Any

import numpy as np

import gemmkit
from gemmkit import _native
from gemmkit._arrays import Array
from gemmkit._dtypes import FLOATS
from gemmkit._plan import forcing
from gemmkit._stored import dtype_named

OPTIONS = ("beta", "bias", "activation", "residual", "scale", "zero_points", "zero_point_vectors")
_PERIOD = 10007  # Values repeat with this prime period, so that a large operand is quick to make.


@cache
def _period(dtype: str, seed: int) -> Array:
    real, imaginary = np.random.default_rng(seed).uniform(-1, 1, (2, _PERIOD))
    block: Array = real + 1j * imaginary if dtype.startswith("complex") else real
    if dtype not in FLOATS:
        block = real > 0.5 if dtype == "bool" else (real * 128).astype(np.int8)
        block = block.view(np.uint8) if dtype.startswith("uint") else block
    return block.astype(dtype_named(dtype))


def noise(shape: tuple[int, ...], dtype: str, seed: int = 0) -> Array:
    """A row-major array of seeded values: below 1 in magnitude, or integers that fit a byte."""
    return np.resize(_period(dtype, seed), shape)


def quantized(
    k: int, n: int, bits: int, group: int, has_offsets: bool = False, activations: Any = None
) -> gemmkit.Quantized:
    """Seeded weights, below 1 in magnitude."""
    codes = noise((k, n), "int8", seed=1) >> (8 - bits)
    scales = np.full((-(-k // group), n), 2.0**-bits, np.float32)
    offsets = noise(scales.shape, "float32", seed=5) / 2 if has_offsets else None
    return gemmkit.Quantized.from_codes(
        codes, scales, offsets, bits=bits, group=group, activations=activations or None
    )


def packed(a: Array, b: Any, layout: str) -> tuple[Any, Any]:
    """Quantised weights are packed already."""
    lhs = gemmkit.pack_lhs(a) if layout[0] == "p" else a
    return lhs, gemmkit.pack_rhs(b) if layout[1] == "p" and isinstance(b, np.ndarray) else b


def call_options(c: Array, k: int, fields: dict[str, Any]) -> dict[str, Any]:
    """The keywords of a call that writes `c`, for these values of a Shape's `OPTIONS`."""
    beta, bias, activation, residual, scale, zero_points, vectors = (fields[x] for x in OPTIONS)

    def vector(axis: str, dtype: str) -> Array:
        return noise((c.shape[-2 if axis == "row" else -1],), dtype, seed=3)

    options: dict[str, Any] = {f"{name}_zero_point": 3 for name in zero_points}
    for name in vectors:
        options[f"{name}_zero_point"] = vector("row" if name == "a" else "col", "int32") % 8
    if beta:
        options["beta"] = 1 if c.dtype == np.int32 else 0.5  # Repeated calls stay finite.
    if bias:
        options |= {"bias": vector(bias, "int32" if scale else c.dtype.name), "bias_axis": bias}
    if activation:
        options["activation"] = activation
    if activation == "clamp":
        options |= {"low": -1.0, "high": 1.0}
    if residual:
        options["residual"] = noise(c.shape, c.dtype.name, seed=4)
    if scale:
        options["scale"] = 1 / (128 * math.sqrt(k))
    if scale in ("col", "row"):
        options |= {"scale": options["scale"] * vector(scale, "float32"), "scale_axis": scale}
    if scale == "both":
        options["scale"] = (options["scale"] * vector("row", "float32"), vector("col", "float32"))
    return options


@lru_cache(maxsize=1024)
def why_refused(a: str, b: str, c: str, layout: str, bits: int, **fields: Any) -> str | None:
    """Ask `gemmkit.plan` about a 1 x 1 x 1 product of these types, so that its rules decide."""
    # NumPy alone has no bfloat16. As an input it goes with what float32 goes with.
    lhs, rhs = (np.ones((1, 1), x.replace("bfloat16", "float32")) for x in (a, b))
    result = np.ones((1, 1), c.replace("bfloat16", "float16"))
    try:
        with forcing():
            weights = quantized(1, 1, bits, _native.GROUP_STEP) if bits else rhs
            factors = packed(lhs, weights, layout)
            gemmkit.plan(*factors, result, **call_options(result, 1, fields))
    except (TypeError, ValueError) as error:
        # `matmul` also rounds a float32 sum to half precision, which `plan` does not offer.
        may_round = c in FLOATS[:2] and not any(fields.values())
        if not may_round or why_refused(a, b, "float32", layout, bits, **fields):
            return str(error)
    return None
