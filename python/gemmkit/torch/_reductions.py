"""Sums, and what is made of them: means, variances, norms, softmax and normalising layers."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch._prims_common import suggest_memory_format

from gemmkit._native import torch_softmax, torch_sum
from gemmkit.torch._engine import REALS, SINGLES, Tensor, capsule, one_thread, threads, widened
from gemmkit.torch._registry import REPLACEMENTS, WRAPPERS, OperatorKernel, register

Dims: TypeAlias = Sequence[int] | None


def _axes(x: Tensor, dims: Dims) -> list[int] | None:
    """Return them in ascending order, or None for a call that PyTorch should judge."""
    rank = x.ndim
    if x.numel() == 0 or not (x.dtype in REALS or x.is_complex()):
        return None
    if not dims:
        return list(range(rank))
    limit = max(rank, 1)
    axes = sorted({dim % limit for dim in dims if -limit <= dim < limit})
    return axes[:rank] if len(axes) == len(dims) else None


def _count(x: Tensor, axes: list[int]) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _add_up(x: Tensor, axes: list[int], keepdim: bool, divisor: float = 1.0) -> Tensor:
    """Sum one axis after another, the last first, so that each may be padded. It widens halves."""
    if x.is_complex():
        parts = _add_up(torch.view_as_real(x.resolve_conj()), axes, keepdim, divisor)
        return torch.view_as_complex(parts)
    shape = list(x.shape)
    total = widened(x).contiguous()
    dtype = total.dtype
    if not axes:
        return total / divisor
    for axis in reversed(axes):
        is_last = axis == axes[0]
        terms = total.view(math.prod(shape[:axis]), shape[axis], -1)
        total = terms.new_empty(terms.shape[::2], dtype=dtype if is_last else torch.float64)
        torch_sum(threads(), capsule(terms), capsule(total), float(divisor) if is_last else 1.0)
        shape[axis : axis + 1] = [1] * keepdim
    return total.view(shape)


def _narrowed(x: Tensor, dtype: Any) -> Tensor:
    return x if dtype is None or x.dtype is dtype else x.to(dtype)


def _sum_or_mean(
    original: OperatorKernel, is_mean: bool, x: Tensor, dims: Dims, keepdim: bool, dtype: Any
) -> Tensor:
    terms = _narrowed(x, dtype)
    if (axes := _axes(terms, dims)) is None:
        return original(x, dims, keepdim, dtype=dtype)
    return _narrowed(_add_up(terms, axes, keepdim, _count(x, axes) if is_mean else 1), terms.dtype)


@register(REPLACEMENTS, "sum")
def _sum(
    original: OperatorKernel, x: Tensor, dims: Dims, keepdim: bool = False, dtype: Any = None
) -> Tensor:
    return _sum_or_mean(original, False, x, dims, keepdim, dtype)


@register(REPLACEMENTS, "mean")
def _mean(
    original: OperatorKernel, x: Tensor, dims: Dims, keepdim: bool = False, dtype: Any = None
) -> Tensor:
    return _sum_or_mean(original, True, x, dims, keepdim, dtype)


@register(REPLACEMENTS, "nansum")
def _nansum(
    original: OperatorKernel, x: Tensor, dims: Dims = None, keepdim: bool = False, dtype: Any = None
) -> Tensor:
    return x.masked_fill(x.isnan(), 0).sum(dims, keepdim, dtype=dtype)


@register(REPLACEMENTS, "prod")
def _prod(
    original: OperatorKernel,
    x: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    dtype: Any = None,
) -> Tensor:
    factors = _narrowed(x, dtype)
    if not _axes(factors, None if dim is None else [dim]):
        return original(x, dtype=dtype) if dim is None else original(x, dim, keepdim, dtype=dtype)
    if dim is None:
        factors, dim = factors.flatten(), 0
    last = widened(factors).cumprod(dim).narrow(dim, -1, 1)
    result = last if keepdim else last.squeeze(dim)
    return result.to(factors.dtype, copy=True, memory_format=torch.contiguous_format)


def _spread(takes_root: bool, gives_mean: bool) -> OperatorKernel:
    def kernel(
        original: OperatorKernel,
        x: Tensor,
        dims: Dims = None,
        correction: float | None = None,
        keepdim: bool = False,
    ) -> Any:
        axes = _axes(x, dims)
        freedom = 0 if axes is None else _count(x, axes) - (1 if correction is None else correction)
        if axes is None or freedom <= 0:  # An error, or NaN with a warning.
            return original(x, dims, correction=correction, keepdim=keepdim)
        wide = x.to(torch.promote_types(x.dtype, torch.float64))
        mean = _add_up(wide, axes, True, _count(x, axes))
        distances = (wide - mean).abs()
        variance = _add_up(distances.mul_(distances), axes, keepdim, freedom)
        spread = (variance.sqrt_() if takes_root else variance).to(x.dtype.to_real())
        return (spread, mean.view(spread.shape).to(x.dtype)) if gives_mean else spread

    return kernel


REPLACEMENTS.update(
    var=_spread(takes_root=False, gives_mean=False),
    std=_spread(takes_root=True, gives_mean=False),
    var_mean=_spread(takes_root=False, gives_mean=True),
    std_mean=_spread(takes_root=True, gives_mean=True),
)


def _norm(takes_root: bool) -> OperatorKernel:
    def kernel(
        original: OperatorKernel,
        x: Tensor,
        order: float | None = 2,
        dims: Dims = None,
        keepdim: bool = False,
        **typed: Any,
    ) -> Tensor:
        power = 2 if order is None else order
        axes = _axes(x, dims)
        if axes is None or power in (0, math.inf, -math.inf):  # A count or an extreme is exact.
            return original(x, order, dims, keepdim, **typed)
        terms = _narrowed(x, typed.get("dtype"))
        total = _add_up(widened(terms).abs().pow(power), axes, keepdim)
        return (total.pow(1 / power) if takes_root else total).to(terms.dtype.to_real())

    return kernel


REPLACEMENTS.update(
    norm=_norm(takes_root=True),
    linalg_vector_norm=_norm(takes_root=True),
    linalg__powsum=_norm(takes_root=False),
)


def _less_peak(x: Tensor, dim: int) -> Tensor:
    return widened(x) - x.amax(dim, keepdim=True)


def _has_rows(x: Tensor, dim: int, half_to_float: bool) -> bool:
    return x.dtype in REALS and not half_to_float and _axes(x, [dim]) is not None


@register(REPLACEMENTS, "_softmax")
def _softmax(original: OperatorKernel, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    if not _has_rows(x, dim, half_to_float):
        return NotImplemented
    if x.dtype not in SINGLES or x.ndim == 0:
        weights = _less_peak(x, dim).exp_()
        return weights.div_(weights.sum(dim, keepdim=True)).to(x.dtype).contiguous()
    scores = x.transpose(dim, -1).contiguous()
    out = scores.new_empty(scores.shape)
    length = scores.shape[-1]
    torch_softmax(threads(), capsule(scores.view(-1, length)), capsule(out.view(-1, length)))
    return out.transpose(dim, -1).contiguous()


@register(REPLACEMENTS, "_log_softmax")
def _log_softmax(original: OperatorKernel, x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    if not _has_rows(x, dim, half_to_float):
        return NotImplemented
    shifted = _less_peak(x, dim)
    return shifted.sub_(shifted.exp().sum(dim, keepdim=True).log_()).to(x.dtype).contiguous()


@register(REPLACEMENTS, "_softmax_backward_data")
def _softmax_backward(
    original: OperatorKernel, grad: Tensor, weights: Tensor, dim: int, dtype: Any
) -> Tensor:
    wide = widened(grad)
    mean = (wide * weights).sum(dim, keepdim=True)
    return (wide - mean).mul_(weights).to(grad.dtype).contiguous()


@register(REPLACEMENTS, "_log_softmax_backward_data")
def _log_softmax_backward(
    original: OperatorKernel, grad: Tensor, logarithms: Tensor, dim: int, dtype: Any
) -> Tensor:
    wide = widened(grad)
    shares = widened(logarithms).exp() * wide.sum(dim, keepdim=True)
    return (wide - shares).to(grad.dtype).contiguous()


@register(REPLACEMENTS, "native_group_norm")
def _group_norm(original: OperatorKernel, x: Tensor, *options: Any) -> tuple[Tensor, ...]:
    """With channels last, PyTorch's threads share out a sample's pixels."""
    out, *moments = original(x.contiguous(), *options)
    return out if x.is_contiguous() else torch.empty_like(x).copy_(out), *moments


@register(WRAPPERS, "native_batch_norm", "_native_batch_norm_legit")
def _batch_norm(original: OperatorKernel, x: Tensor, *options: Any, **outs: Tensor) -> Any:
    if not x.is_contiguous():  # PyTorch has another formula for an input with gaps.
        x = x.contiguous(memory_format=suggest_memory_format(x))
    is_training = options[-3]
    if not is_training:
        return original(x, *options, **outs)
    if len(x) > 1:  # Instance norm passes the whole batch as the channels of one sample.
        raise RuntimeError(
            "aten::native_batch_norm cannot run inside invariant() in training mode, where it "
            "normalises each sample by the others. Call model.eval()."
        )
    with one_thread():
        return original(x, *options, **outs)


@register(
    WRAPPERS,
    "_weight_norm_interface",
    "_weight_norm_interface_backward",
    "batch_norm_backward",
    "native_batch_norm_backward",
    "native_group_norm_backward",
    "native_layer_norm_backward",
    "put",
)
def _on_one_thread(original: OperatorKernel, *args: Any, **options: Any) -> Any:
    """Each of PyTorch's threads would keep a sum of its own, or add in no fixed order."""
    with one_thread():
        return original(*args, **options)


@register(WRAPPERS, "_index_put_impl")
def _index_put(
    original: OperatorKernel, x: Tensor, indices: list[Tensor], values: Tensor, *flags: bool
) -> Tensor:
    accumulates = flags and flags[0]
    if accumulates:
        return _on_one_thread(original, x, indices, values, *flags)
    return original(x, indices, values, *flags)
