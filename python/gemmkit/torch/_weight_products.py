"""The operators that run on a packed weight's panels, without unpacking it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn import functional

from gemmkit.torch import _panels
from gemmkit.torch._engine import PLAIN_CLASSES, SINGLES, Tensor, is_unobserved
from gemmkit.torch._geometry import Geometry
from gemmkit.torch._products import is_fused_bias, scale_and_add
from gemmkit.torch._registry import register
from gemmkit.torch._weight import HANDLERS, SHORT_CUTS, PackedWeight

_aten, _ops = torch.ops.aten, torch.ops.gemmkit


def _product(
    x: Tensor,
    weight: Tensor,
    geometry: Geometry,
    addend: Tensor = None,
    multiply: Callable[..., Tensor] = _ops.multiply,
    **factors: Any,
) -> Tensor:
    """Return x @ weight + addend, where `geometry` takes the place of the weight's own."""
    packing = weight.packing
    part = geometry.part_of(packing)
    if (
        part is None
        or isinstance(x, PackedWeight)
        or isinstance(addend, PackedWeight)
        or not (x.ndim == 2 and x.shape[1] == packing.depth and x.dtype is weight.dtype)
        or not (x.is_cpu and x.layout is torch.strided and not x.is_neg())
        or not (addend is None or (addend.dtype is x.dtype and not addend.is_neg()))
        or (packing.bits and x.dtype not in SINGLES)
    ):
        return NotImplemented
    if addend is None or is_fused_bias(addend, part[2], **factors):
        return multiply(weight.panels, packing, part, x, addend)
    return scale_and_add(multiply(weight.panels, packing, part, x, None), addend, **factors)


@register(HANDLERS, _aten.mm.default)
def _mm(a: Tensor, b: Tensor) -> Tensor:
    if isinstance(b, PackedWeight):
        return _product(a, b, b.geometry)
    turned = _product(b.t(), a, a.geometry.transposed())
    return turned if turned is NotImplemented else turned.t().contiguous()


@register(HANDLERS, _aten.addmm.default)
def _addmm(addend: Tensor, a: Tensor, b: Tensor, **factors: Any) -> Tensor:
    if not isinstance(b, PackedWeight):
        return NotImplemented
    return _product(a, b, b.geometry, addend, **factors)


def _products(rows: Sequence[Tensor], weight: Tensor) -> list[Tensor]:
    """Multiply each of `rows` by its own matrix of a stack. The list is empty if that fails."""
    if not isinstance(weight, PackedWeight) or weight.ndim != 3 or len(rows) != weight.shape[0]:
        return []
    results = [_product(x, weight, weight.geometry.matrix(i)) for i, x in enumerate(rows)]
    return [] if any(x is NotImplemented for x in results) else results


@register(HANDLERS, _aten.bmm.default)
def _bmm(a: Tensor, b: Tensor) -> Tensor:
    results = _products(a.unbind(), b) if a.ndim == 3 else []
    return torch.stack(results) if results else NotImplemented


@register(HANDLERS, _aten._grouped_mm.default)
def _grouped_mm(a: Tensor, b: Tensor, ends: Tensor = None, *others: Any) -> Tensor:
    if ends is None or a.ndim != 2 or any(x is not None for x in others):
        return NotImplemented
    if type(ends) is not torch.Tensor:  # A tracer cannot read them.
        return NotImplemented
    *groups, rest = a.tensor_split(ends.tolist())
    results = _products(groups, b)
    return (
        torch.cat([*results, a.new_zeros((len(rest), b.shape[2]))]) if results else NotImplemented
    )


@register(HANDLERS, _aten.embedding.default)
def _embedding(weight: Tensor, indices: Tensor, *for_gradients: Any) -> Tensor:
    if not isinstance(weight, PackedWeight) or indices.dtype not in (torch.int32, torch.int64):
        return NotImplemented
    packing = weight.packing
    if weight.geometry.transposed().part_of(packing) != (0, 0, packing.width):
        return NotImplemented
    return _ops.look_up(weight.panels, packing, indices, weight.dtype)


def _is_plain_inference(x: Tensor, weight: Tensor, addend: Tensor) -> bool:
    return (
        type(weight) is PackedWeight
        and type(x) is torch.Tensor
        and (addend is None or type(addend) in PLAIN_CLASSES)
        and not x.is_nested
        and not torch.is_autocast_enabled("cpu")
        and is_unobserved(x, weight, addend)
    )


@register(SHORT_CUTS, functional.linear)
def _linear_at_once(x: Tensor, weight: Tensor, bias: Tensor = None) -> Tensor:
    if not _is_plain_inference(x, weight, bias) or x.ndim < 2 or x.layout is not torch.strided:
        return NotImplemented
    if bias is not None and bias.ndim != 1:
        return NotImplemented
    out = _product(x.flatten(0, -2), weight, weight.geometry.transposed(), bias, _panels.multiply)
    return out if out is NotImplemented else out.view(*x.shape[:-1], out.shape[1])


@register(SHORT_CUTS, torch.addmm)
def _addmm_at_once(*operands: Any) -> Tensor:
    addend, x, weight = operands[-3:]
    if len(operands) != 3 or not _is_plain_inference(x, weight, addend):
        return NotImplemented
    return _product(x, weight, weight.geometry, addend, _panels.multiply)
