"""Matrix products. PyTorch spells linear layers, matmul and the contractions in these."""

from typing import Any

import torch

from gemmkit._native import torch_multiply
from gemmkit.torch._engine import HALVES, PLAIN_CLASSES, Tensor, capsule, threads, widened
from gemmkit.torch._registry import COMPOSITES, REPLACEMENTS, OperatorKernel, register


def _multiply(rank: int, a: Tensor, b: Tensor, bias: Tensor = None) -> Tensor:
    if a.ndim != rank or b.ndim != rank:
        return NotImplemented
    if a.is_complex():
        a, b = a.resolve_conj(), b.resolve_conj()
    c = a.new_empty((*a.shape[:-1], b.shape[-1]))
    addend = None if bias is None else capsule(bias)
    fits = torch_multiply(threads(), True, capsule(a), capsule(b), capsule(c), addend, None)
    return c if fits else NotImplemented


def is_fused_bias(addend: Tensor, width: int, beta: Any = 1, alpha: Any = 1) -> bool:
    """A half type is rounded before the bias is added, as when the two steps are spelled out."""
    return bool(
        beta == 1
        and alpha == 1
        and addend.shape == (width,)
        and addend.dtype not in HALVES
        and not addend.is_complex()
    )


def scale_and_add(product: Tensor, addend: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    if product is NotImplemented or addend.dtype != product.dtype:
        return NotImplemented
    addend = addend.expand_as(product)
    if alpha != 1:
        product = product.mul_(alpha) if alpha != 0 else product.zero_()
    return product if beta == 0 else product.add_(addend if beta == 1 else addend * beta)


@register(REPLACEMENTS, "mm")
def _mm(original: OperatorKernel, a: Tensor, b: Tensor) -> Tensor:
    return _multiply(2, a, b)


@register(REPLACEMENTS, "bmm")
def _bmm(original: OperatorKernel, a: Tensor, b: Tensor) -> Tensor:
    return _multiply(3, a, b)


@register(REPLACEMENTS, "addmm")
def _addmm(
    original: OperatorKernel, addend: Tensor, a: Tensor, b: Tensor, beta: Any = 1, alpha: Any = 1
) -> Tensor:
    if b.ndim == 2 and is_fused_bias(addend, b.shape[1], beta, alpha):
        return _multiply(2, a, b, addend)
    return scale_and_add(_multiply(2, a, b), addend, beta, alpha)


@register(REPLACEMENTS, "_addmm_activation")
def _addmm_activation(
    original: OperatorKernel, *operands: Tensor, use_gelu: bool = False, **factors: Any
) -> Tensor:
    result = torch.addmm(*operands, **factors)
    return torch.nn.functional.gelu(result) if use_gelu else result.relu_()


@register(REPLACEMENTS, "baddbmm")
def _baddbmm(
    original: OperatorKernel, addend: Tensor, a: Tensor, b: Tensor, **factors: Any
) -> Tensor:
    return scale_and_add(_multiply(3, a, b), addend, **factors)


@register(REPLACEMENTS, "addbmm")
def _addbmm(
    original: OperatorKernel, addend: Tensor, a: Tensor, b: Tensor, **factors: Any
) -> Tensor:
    if a.ndim != 3 or b.ndim != 3 or a.shape[0] != b.shape[0]:
        return NotImplemented
    product = _multiply(2, a.transpose(0, 1).flatten(1), b.flatten(0, 1))
    return scale_and_add(product, addend, **factors)


@register(REPLACEMENTS, "addmv")
def _addmv(
    original: OperatorKernel, addend: Tensor, a: Tensor, x: Tensor, **factors: Any
) -> Tensor:
    product = _multiply(2, a, x.unsqueeze(-1))
    if product is NotImplemented:
        return NotImplemented
    return scale_and_add(product.view(-1), addend, **factors)


@register(REPLACEMENTS, "dot")
def _dot(original: OperatorKernel, x: Tensor, y: Tensor) -> Tensor:
    product = _multiply(2, x.unsqueeze(0), y.unsqueeze(-1))
    return product if product is NotImplemented else product.view(())


@register(REPLACEMENTS, "vdot")
def _vdot(original: OperatorKernel, x: Tensor, y: Tensor) -> Tensor:
    return _dot(original, x.conj_physical(), y)


@register(REPLACEMENTS, "addr")
def _addr(
    original: OperatorKernel, addend: Tensor, x: Tensor, y: Tensor, beta: Any = 1, alpha: Any = 1
) -> Tensor:
    result = original(addend, x, y, beta=beta, alpha=alpha)  # For its type and its strides.
    if not result.is_floating_point():
        return result
    addend, x, y = (operand.to(result.dtype) for operand in (addend, x, y))
    return result.copy_(scale_and_add(torch.outer(x, y).mul_(alpha), addend, beta))


@register(COMPOSITES, "einsum")
def _einsum(
    original: OperatorKernel, equation: str, operands: list[Tensor], path: Any = None
) -> Tensor:
    """opt_einsum chooses its path by the sizes, so the operands are taken from left to right."""
    is_ours = all(x.is_cpu and type(x) in PLAIN_CLASSES for x in operands)
    return original(equation, operands, path=None if is_ours else path)


@register(COMPOSITES, "cdist")
def _cdist(
    original: OperatorKernel, x: Tensor, y: Tensor, p: float = 2, compute_mode: int | None = None
) -> Tensor:
    """By default PyTorch turns to a product from 26 points on."""
    never_by_product = 2
    if not x.is_cpu or compute_mode:
        return original(x, y, p, compute_mode)
    return original(widened(x), widened(y), p, never_by_product).to(x.dtype)
