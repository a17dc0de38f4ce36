"""Elementwise functions whose last few values PyTorch computes with other code than the rest."""

from typing import Any

import torch

from gemmkit import _native
from gemmkit.torch._engine import HALVES, REALS, Tensor, capsule, one_thread, threads, widened
from gemmkit.torch._registry import REPLACEMENTS, WRAPPERS, OperatorKernel, register

_WHOLE_VECTORS = 256  # A multiple of the elements that PyTorch's loops take in a step, on any CPU.
_EXACT_POWERS = (0, 1, 2, 3, -1, -2, 0.5, -0.5)  # PyTorch multiplies, divides or takes a root.


def _in_memory_order(dense: Tensor) -> Tensor:
    return dense.as_strided((dense.numel(),), (1,))


def _activation(name: str) -> OperatorKernel:
    number = _native.ACTIVATIONS.index(name)

    def kernel(original: OperatorKernel, x: Tensor) -> Tensor:
        if x.dtype not in REALS:
            return _in_whole_vectors(original, x)
        out = torch.empty_like(x)
        values = x if x.stride() == out.stride() else out.copy_(x)
        operands = capsule(_in_memory_order(values)), capsule(_in_memory_order(out))
        _native.torch_activate(threads(), *operands, number)
        return out

    return kernel


REPLACEMENTS.update({name: _activation(name) for name in ("sigmoid", "silu", "tanh")})
_GELUS = {"none": _activation("gelu"), "tanh": _activation("gelu_tanh")}


@register(REPLACEMENTS, "gelu")
def _gelu(original: OperatorKernel, x: Tensor, approximate: str = "none") -> Tensor:
    return _GELUS[approximate](original, x) if approximate in _GELUS else NotImplemented


@register(REPLACEMENTS, "glu")
def _glu(original: OperatorKernel, x: Tensor, dim: int = -1) -> Tensor:
    if x.dtype not in REALS or x.ndim == 0 or x.size(dim) % 2 or x.numel() == 0:
        return NotImplemented
    values, gates = widened(x).chunk(2, dim)
    return (values * gates.sigmoid()).to(x.dtype)


@register(
    REPLACEMENTS,
    *("atan2", "atanh", "cosh", "elu", "exp2", "hypot", "igamma", "igammac", "logaddexp"),
    *("logaddexp2", "logit", "mish", "sinh", "softplus", "special_i0e"),
    *("elu_backward", "gelu_backward", "mish_backward", "silu_backward", "softplus_backward"),
)
def _in_whole_vectors(original: OperatorKernel, *args: Any, **options: Any) -> Tensor:
    """Run PyTorch's kernel on one padded row, on one thread, so that no element is left over."""
    tensors = [x for x in args if isinstance(x, torch.Tensor)]
    is_unary = len(tensors) == 1 and tensors[0] is args[0] and complex not in map(type, args)
    if is_unary and args[0].dtype in REALS:
        out = torch.empty_like(args[0])
    else:
        out = original(*args, **options)  # For its type, its strides and its errors.
    if out.dtype not in REALS:
        return out
    count = out.numel()

    def padded(x: Tensor) -> Tensor:
        row = out.new_ones(count + -count % _WHOLE_VECTORS)
        row[:count].view(out.shape).copy_(x)
        return row

    rows = [padded(x) if isinstance(x, torch.Tensor) else x for x in args]
    with one_thread():
        return out.copy_(original(*rows, **options)[:count].view(out.shape))


@register(REPLACEMENTS, "rsqrt")
def _rsqrt(original: OperatorKernel, x: Tensor) -> Tensor:
    return original(x.float()).to(x.dtype) if x.dtype in HALVES else original(x)


@register(REPLACEMENTS, "pow")
def _pow(original: OperatorKernel, base: Any, exponent: Any) -> Tensor:
    if isinstance(exponent, torch.Tensor) or exponent not in _EXACT_POWERS:
        return _in_whole_vectors(original, base, exponent)
    if base.dtype in HALVES:
        return original(base.float(), exponent).to(base.dtype)
    return original(base, exponent)


@register(WRAPPERS, "upsample_bilinear2d")
def _upsample_bilinear(original: OperatorKernel, x: Tensor, *args: Any, **outs: Tensor) -> Tensor:
    """For three channels PyTorch has a kernel that it takes only if there is one thread."""
    if x.shape[1:2] != (3,):
        return original(x, *args, **outs)
    with one_thread():
        return original(x, *args, **outs)
