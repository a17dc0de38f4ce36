"""The results that docs/numerics.md defines, bit for bit."""

import ctypes
import functools
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import gemmkit
from support.compiler import compile_cpp

ROUNDINGS = ("nearest", "up", "down", "towards_zero")
STRICT_KC = 256


class _Product(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_long) for name in ("m", "k", "n", "kc", "fused", "conj_a", "conj_b")),
        *((name, ctypes.c_double) for name in ("alpha", "alpha_imag", "beta", "beta_imag")),
    )


@functools.cache
def _library():
    # Windows cannot delete a library that is loaded.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        flags = ("-shared", "-frounding-math", "-static" if os.name == "nt" else "-fPIC")
        source, target = Path(__file__).with_suffix(".cpp"), Path(folder, "definition.so")
        path = os.environ.get("DEFINITION_LIBRARY") or compile_cpp(target, *flags, source)
        library = ctypes.CDLL(str(path))
    library.multiply.argtypes = (ctypes.c_char, *[ctypes.c_void_p] * 4)
    return library


@contextmanager
def float_mode(rounding="nearest", flush=False):
    """Set this thread's rounding, and whether it flushes subnormals to zero."""
    _library().set_float_mode(ROUNDINGS.index(rounding), flush)
    try:
        yield
    finally:
        _library().set_float_mode(0, False)


def accumulator_of(dtype):
    return np.dtype(np.float32) if dtype.itemsize == 2 else dtype


def _along(vector, axis):
    return np.reshape(vector, (-1, 1) if axis == "row" else -1)


def _scaled_sums(a, b, c, kc, fused, alpha=1, beta=0, conj_a=False, conj_b=False):
    result = np.array(c, accumulator_of(c.dtype), order="C")
    stack = result.shape[:-2]
    a, b = (np.ascontiguousarray(x, result.dtype) for x in (a, b))
    scalars = (alpha.real, alpha.imag, beta.real, beta.imag)
    product = _Product(*a.shape[-2:], b.shape[-1], max(kc, 1), fused, conj_a, conj_b, *scalars)
    a, b = (np.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b))
    for index in np.ndindex(stack):
        addresses = (x[index].ctypes.data for x in (a, b, result))
        _library().multiply(result.dtype.char.encode(), ctypes.addressof(product), *addresses)
    return result


def apply_activation(name, x, **options):
    """Run gemmkit's activation on every element, through a product with no depth."""
    c = np.array(x, order="C").reshape(1, -1)
    a, b = np.empty((1, 0), c.dtype), np.empty((0, c.size), c.dtype)
    return gemmkit.gemm_fused(a, b, c, beta=1, activation=name, **options).reshape(np.shape(x))


def _activated(x, name, slope, low, high, fused):
    if name is None:
        return x
    if name == "relu":
        return np.where(x <= 0, 0, x)
    if name == "leaky_relu":
        return np.where(x < 0, x * x.dtype.type(slope), x)
    if name == "clamp":
        return np.where(x < low, x.dtype.type(low), np.where(x > high, x.dtype.type(high), x))
    # test_activations.py holds these to their error bounds and their recorded bits.
    return apply_activation(name, x, strict=fused)


def floating(
    a,
    b,
    c,
    *,
    kc=STRICT_KC,
    fused=True,
    bias=None,
    bias_axis="col",
    activation=None,
    slope=0.01,
    low=-np.inf,
    high=np.inf,
    residual=None,
    **scalars,
):
    """What gemm_fused leaves in `c` when it sums in chains of depth `kc`."""
    with np.errstate(all="ignore"):
        x = _scaled_sums(a, b, c, kc, fused, **scalars)
        if bias is not None:
            x += _along(bias, bias_axis).astype(x.dtype)
        x = _activated(x, activation, slope, low, high, fused)
        if residual is not None:
            x += residual.astype(x.dtype)
        return x.astype(c.dtype)


def integer(a, b, c, *, alpha=1, beta=0):
    """What gemm_i8 or matmul leaves in `c`. Wrapping at 64 bits keeps every lower bit right."""
    sums = np.ascontiguousarray(a, np.int64) @ np.ascontiguousarray(b, np.int64)
    return (alpha * sums + beta * c.astype(np.int64)).astype(c.dtype)


def requantized(
    a,
    b,
    c,
    *,
    scale,
    scale_axis="col",
    zero_point=0,
    a_zero_point=0,
    b_zero_point=0,
    bias=0,
    bias_axis="col",
):
    """What gemm_i8_requant leaves in `c`."""
    if isinstance(scale, tuple):
        rows, cols = (x.astype(np.float32) for x in scale)
        scales = np.outer(rows, cols)
    else:
        scales = _along(scale, scale_axis).astype(np.float32)
    sums = (a.astype(np.int64) - _along(a_zero_point, "row")) @ (b.astype(np.int64) - b_zero_point)
    total = (sums + _along(bias, bias_axis)).astype(np.int32)
    with np.errstate(over="ignore"):
        scaled = total.astype(np.float32) * scales
    if c.dtype == np.float32:
        return scaled
    limits = np.iinfo(c.dtype)
    shifted = np.rint(scaled).astype(np.float64) + zero_point
    return shifted.clip(limits.min, limits.max).astype(c.dtype)


def with_int8_activations(a, codes, scales, offsets, group):
    """The float32 sums of a product by weights that quantise `a`."""
    total = np.zeros((*a.shape[:-1], codes.shape[1]), np.float32)
    with np.errstate(all="ignore"):
        for index, first in enumerate(range(0, len(codes), group)):
            x = a[..., first : first + group].astype(np.float32)
            peak = abs(x).max(-1, keepdims=True)
            is_finite = np.isfinite(peak)
            own = np.where(is_finite & (peak > 0), np.rint(x / peak * 127), 0).astype(np.int64)
            scale = np.where(is_finite, peak / 127, np.float32(np.nan))
            sums = own @ codes[first : first + group].astype(np.int64)
            total += sums.astype(np.float32) * (scales[index] * scale)
            if offsets is not None:
                total += offsets[index] * (scale * own.sum(-1, keepdims=True).astype(np.float32))
    return total
