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

OPTIONS = ("beta", "bias", "activation", "residual", "scale", "zero_points")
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


def packed(a: Array, b: Array, layout: str, bits: int, group: int) -> tuple[Any, Any]:
    lhs = gemmkit.pack_lhs(a) if layout[0] == "p" else a
    if bits:
        return lhs, gemmkit.quantize(b, bits=bits, group=group)
    return lhs, gemmkit.pack_rhs(b) if layout[1] == "p" else b


def call_options(c: Array, k: int, fields: dict[str, Any]) -> dict[str, Any]:
    """The keywords of a call that writes `c`, for these values of a Shape's `OPTIONS`."""
    beta, bias, activation, residual, scale, zero_points = (fields[name] for name in OPTIONS)

    def vector(axis: str, dtype: str) -> Array:
        return noise((c.shape[-2 if axis == "row" else -1],), dtype, seed=3)

    options: dict[str, Any] = {f"{name}_zero_point": 3 for name in zero_points}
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
    return options


@lru_cache(maxsize=1024)
def why_refused(a: str, b: str, c: str, layout: str, bits: int, **fields: Any) -> str | None:
    """Ask `gemmkit.plan` about a 1 x 1 x 1 product of these types, so that its rules decide."""
    # NumPy alone has no bfloat16. As an input it goes with what float32 goes with.
    lhs, rhs = (np.ones((1, 1), x.replace("bfloat16", "float32")) for x in (a, b))
    result = np.ones((1, 1), c.replace("bfloat16", "float16"))
    try:
        with forcing():
            factors = packed(lhs, rhs, layout, bits, _native.GROUP_STEP)
            gemmkit.plan(*factors, result, **call_options(result, 1, fields))
    except (TypeError, ValueError) as error:
        # `matmul` also rounds a float32 sum to half precision, which `plan` does not offer.
        may_round = c in FLOATS[:2] and not any(fields.values())
        if not may_round or why_refused(a, b, "float32", layout, bits, **fields):
            return str(error)
    return None
