"""Fused attention, its gradient, and the fast path of PyTorch's own attention layers."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend

from gemmkit._native import torch_attend
from gemmkit.torch._engine import (
    PLAIN_CLASSES,
    REALS,
    SINGLES,
    Tensor,
    capsule,
    has_tangents,
    is_unobserved,
    threads,
    widened,
)
from gemmkit.torch._registry import COMPOSITES, REPLACEMENTS, OperatorKernel, register

_aten = torch.ops.aten
_QUERY_BLOCK = 512  # The queries whose scores exist at one time, where gradients need them.


def _scale_of(query: Tensor, scale: float | None) -> float:
    return 1 / math.sqrt(query.shape[-1]) if scale is None else float(scale)


def _attend(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, mask: Tensor, is_causal: bool, scale: float
) -> bool:
    seen = None if mask is None else capsule(mask[(None,) * (4 - mask.ndim)])
    return torch_attend(threads(), *map(capsule, (q, k, v, out)), seen, is_causal, scale)


def _additive(mask: Tensor, dtype: Any) -> Tensor:
    if mask is None or mask.dtype != torch.bool:
        return mask
    return torch.where(mask, 0.0, -math.inf).to(dtype)


def _repeat_heads(x: Tensor, query: Tensor) -> Tensor:
    group = query.shape[-3] // x.shape[-3]
    return x.repeat_interleave(group, -3) if group > 1 else x


@register(COMPOSITES, "scaled_dot_product_attention")
def _scaled_dot_product_attention(
    original: OperatorKernel,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """PyTorch chooses between fused and spelled-out attention by ranks, broadcasts and strides."""
    options = {"scale": scale, "enable_gqa": enable_gqa}
    operands = (q, k, v) if mask is None else (q, k, v, mask)
    if (
        dropout_p
        or not all(type(x) in PLAIN_CLASSES and x.is_cpu and not x.is_nested for x in operands)
        or not (q.dtype in REALS and q.dtype == k.dtype == v.dtype)
        or not (mask is None or mask.dtype in (torch.bool, torch.float32, q.dtype))
        or min(q.ndim, k.ndim, v.ndim) < 2 + enable_gqa
        or min(x.numel() for x in operands) == 0
        or not torch.backends.cuda.flash_sdp_enabled()  # The CPU's kernel obeys it too.
    ):
        return original(q, k, v, mask, dropout_p, is_causal, **options)

    is_direct = is_unobserved(*operands)
    has_gradient = is_direct or (
        q.shape[-1] == v.shape[-1] and not has_tangents() and (mask is None or is_unobserved(mask))
    )
    choice = torch._fused_sdp_choice(q, k, v, mask, 0.0, is_causal, **options)
    is_flash = choice == SDPBackend.FLASH_ATTENTION.value and q.ndim == 4
    if mask is not None and is_causal and not is_flash:  # PyTorch refuses that.
        return original(q, k, v, mask, dropout_p, is_causal, **options)
    if q.dtype not in SINGLES or not has_gradient:
        out = _spell_out(q, k, v, mask, is_causal, **options)
        return torch.empty_like(q).copy_(out) if is_flash and not has_tangents() else out

    shape = None
    if not is_flash:
        shape, (q, k, v, mask) = _as_samples_of_heads(q, k, v, mask, enable_gqa)
    if is_direct:
        out = torch.empty_like(q) if is_flash else q.new_empty((*q.shape[:3], v.shape[3]))
        if not _attend(q, k, v, out, mask, is_causal, _scale_of(q, scale)):
            out = _spell_out(q, k, v, mask, is_causal, **options)  # It words the error.
    else:
        out, _ = _aten._scaled_dot_product_flash_attention_for_cpu(
            q, k, v, 0.0, is_causal, attn_mask=_additive(mask, q.dtype), scale=scale
        )
    return out if shape is None else out.contiguous().view(shape)


def _as_samples_of_heads(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor, enable_gqa: bool
) -> tuple[tuple[int, ...], list[Tensor]]:
    """Return the shape of the result, and the operands with four axes and contiguous rows."""
    if enable_gqa:
        k, v = _repeat_heads(k, q), _repeat_heads(v, q)
    stack = torch.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2])

    def spread(x: Tensor, rows: int, cols: int) -> Tensor:
        return x.expand(*stack, rows, cols).reshape(-1, stack[-1] if stack else 1, rows, cols)

    operands = [spread(x.contiguous(), *x.shape[-2:]) for x in (q, k, v)]
    operands.append(None if mask is None else spread(mask, q.shape[-2], k.shape[-2]))
    return (*stack, q.shape[-2], v.shape[-1]), operands


def _spell_out(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor, is_causal: bool, **options: Any
) -> Tensor:
    mask = _additive(mask, q.dtype)
    if is_causal and mask is not None:
        mask = mask + _additive(_causal(q.shape[-2], k.shape[-2]), mask.dtype)
        is_causal = False
    return _aten._scaled_dot_product_attention_math(q, k, v, mask, 0.0, is_causal, **options)[0]


def _causal(queries: int, keys: int, first_query: int = 0) -> Tensor:
    return torch.ones(queries, keys, dtype=torch.bool, device="cpu").tril_(first_query)


def _score_blocks(
    q: Tensor, k: Tensor, mask: Tensor, is_causal: bool, scale: float
) -> Iterator[tuple[tuple[Any, ...], Tensor]]:
    """Yield the scores of a few queries of one sample, after their index in `q`."""
    if mask is not None:
        mask = mask.expand(*q.shape[:3], k.shape[2])
    for sample in range(q.shape[0]):
        keys = widened(_repeat_heads(k[sample], q))
        for first in range(0, q.shape[2], _QUERY_BLOCK):
            place = sample, slice(None), slice(first, first + _QUERY_BLOCK)
            scores = torch.bmm(widened(q[place]), keys.mT).mul_(scale)
            if mask is not None:
                scores += mask[place]
            if is_causal:
                scores.masked_fill_(~_causal(scores.shape[1], k.shape[2], first), -math.inf)
            yield place, scores


@register(REPLACEMENTS, "_scaled_dot_product_flash_attention_for_cpu")
def _flash_attention(
    original: OperatorKernel,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Tensor = None,
    scale: float | None = None,
) -> Any:
    """It also returns each query's logsumexp, since the gradient may be taken after the block."""
    if dropout_p or q.ndim != 4 or q.shape[3:] != v.shape[3:] or q.numel() == 0:
        return NotImplemented
    scale = _scale_of(q, scale)
    out = torch.empty_like(q)
    if q.dtype == torch.float64:
        out.copy_(_spell_out(q, k, v, attn_mask, is_causal, scale=scale, enable_gqa=True))
    elif not _attend(q, k, v, out, attn_mask, is_causal, scale):
        return NotImplemented
    samples, heads, queries, _ = q.shape
    totals = widened(q.new_empty((samples, queries, heads))).transpose(1, 2)
    for place, scores in _score_blocks(q, k, attn_mask, is_causal, scale):
        totals[place] = scores.logsumexp(-1)
    return out, totals.masked_fill_(totals.isneginf(), 0)


@register(REPLACEMENTS, "_scaled_dot_product_flash_attention_for_cpu_backward")
def _flash_attention_backward(
    original: OperatorKernel,
    grad: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    totals: Tensor,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: Tensor = None,
    scale: float | None = None,
) -> tuple[Tensor, ...]:
    def zeros_for(x: Tensor) -> Tensor:
        return widened(x.new_zeros(x.transpose(1, 2).shape)).transpose(1, 2)

    def over_shared_heads(x: Tensor) -> Tensor:
        return x.unflatten(0, (k.shape[1], -1)).sum(1)

    scale = _scale_of(q, scale)
    for_q, for_k, for_v = map(zeros_for, (q, k, v))
    for place, scores in _score_blocks(q, k, attn_mask, is_causal, scale):
        sample = place[0]
        keys, values = (widened(_repeat_heads(x[sample], q)) for x in (k, v))
        part = widened(grad[place])
        weights = scores.sub_(totals[place].unsqueeze(-1)).exp_()
        mean = (part * out[place]).sum(-1, keepdim=True)
        for_scores = torch.bmm(part, values.mT).sub_(mean).mul_(weights).mul_(scale)
        for_q[place] = torch.bmm(for_scores, keys)
        for_k[sample] += over_shared_heads(torch.bmm(for_scores.mT, widened(q[place])))
        for_v[sample] += over_shared_heads(torch.bmm(weights.mT, part))
    return tuple(x.to(q.dtype) for x in (for_q, for_k, for_v))


@register(REPLACEMENTS, "_native_multi_head_attention")
def _multi_head_attention(
    original: OperatorKernel,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor = None,
    need_weights: bool = True,
    average_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The layers' fast path, with the bits of the slow one: a mask can decide which runs."""
    hidden_keys: Tensor = None
    hidden_scores = None
    inputs = query, key, value
    if query.is_nested:
        sizes = query._nested_tensor_size()
        inputs = tuple(x.to_padded_tensor(0) for x in inputs)
        hidden_keys = torch.arange(inputs[0].shape[1], device="cpu") >= sizes[:, :1]
    elif mask is not None and mask.ndim == 4:
        hidden_scores = mask.bool().expand(len(query), heads, query.shape[1], -1).flatten(0, 1)
    elif mask is not None and mask_type == 0:
        hidden_scores = mask.bool()
    elif mask is not None:
        hidden_keys = mask.bool()
    q, k, v = (x.transpose(0, 1) for x in inputs)
    if query is key is value:
        k = v = q  # One product then serves all three.
    out, weights = functional.multi_head_attention_forward(
        *(q, k, v, width, heads, in_weight, in_bias, None, None, False, 0.0, out_weight, out_bias),
        training=False,
        key_padding_mask=hidden_keys,
        need_weights=need_weights,
        attn_mask=hidden_scores,
        average_attn_weights=average_weights,
    )
    out = out.transpose(0, 1).contiguous()
    if query.is_nested:
        out = torch._nested_from_padded(out, sizes)
    if query.is_nested and need_weights:
        padding = hidden_keys[..., None] if average_weights else hidden_keys[:, None, :, None]
        weights.masked_fill_(padding, 0)
    return out, weights
