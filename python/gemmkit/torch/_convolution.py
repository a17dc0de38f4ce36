"""Convolutions, transposed ones and their gradients."""

import itertools
import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import torch

from gemmkit._native import torch_convolve
from gemmkit.torch._engine import REALS, Tensor, capsule, threads, widened
from gemmkit.torch._registry import REPLACEMENTS, OperatorKernel, register


class SlidingWindow(NamedTuple):
    """How a filter moves along each axis of the image."""

    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]


def _per_axis(values: Sequence[int], weight: Tensor) -> tuple[int, ...]:
    return tuple(values) * (weight.ndim - 2) if len(values) == 1 else tuple(values)


def _convolve(
    image: Tensor, weight: Tensor, bias: Tensor, out: Tensor, window: SlidingWindow
) -> None:
    addend = None if bias is None else capsule(widened(bias))
    filters = capsule(widened(weight).contiguous())
    if not torch_convolve(threads(), capsule(image), filters, addend, capsule(out), *window):
        raise RuntimeError(
            f"aten::convolution cannot run inside invariant() on an image of shape {image.shape} "
            f"and a weight of shape {weight.shape}."
        )


class Phase(NamedTuple):
    """Of a transposed convolution along one axis: the outputs that the same taps reach."""

    outputs: slice
    taps: slice  # Of the flipped filter.
    padding: int
    dilation: int


def _phases(size: int, taps: int, stride: int, padding: int, dilation: int) -> list[Phase]:
    """Output i takes tap t from input (i + padding - t * dilation) / stride, if that is whole."""
    phases = []
    for first in range(min(stride, size)):
        reaching = [t for t in range(taps) if (first + padding - t * dilation) % stride == 0]
        if reaching:
            shared = math.gcd(stride, dilation)
            flipped = slice(taps - 1 - reaching[-1], None, stride // shared)
            before = (reaching[-1] * dilation - first - padding) // stride
            phases.append(Phase(slice(first, None, stride), flipped, before, dilation // shared))
    return phases


def _convolve_transposed(
    image: Tensor, weight: Tensor, bias: Tensor, out: Tensor, window: SlidingWindow, groups: int
) -> None:
    """Each phase of the output is an ordinary convolution, so no inserted zero is multiplied."""
    rank = weight.ndim - 2
    filters = weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)
    filters = filters.flip(tuple(range(2, 2 + rank)))
    axes = [_phases(*x) for x in zip(out.shape[2:], weight.shape[2:], *window, strict=True)]
    if math.prod(map(len, axes)) < math.prod(window.stride):
        out.zero_() if bias is None else out.copy_(bias.view(-1, *(1,) * rank))
    for phases in itertools.product(*axes):
        outputs, taps, padding, dilation = zip(*phases, strict=True)
        part = SlidingWindow((1,) * rank, padding, dilation)
        _convolve(image, filters[(..., *taps)], bias, out[(..., *outputs)], part)


@cache
def _suits_onednn(dtype: Any) -> bool:
    return torch.backends.mkldnn.is_available() and bool(
        dtype == torch.float32
        or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())
        or (dtype == torch.float16 and torch.ops.mkldnn._is_mkldnn_fp16_supported())
    )


def _memory_format(image: Tensor, weight: Tensor, bias: Tensor, *options: Any) -> Any:
    """Return the layout of PyTorch's own result. It also checks the shapes and the options."""
    backend = torch._C._select_conv_backend(image, weight, bias, *options, None)
    if image.ndim == 3:
        return torch.contiguous_format
    if _suits_onednn(image.dtype):
        backend = torch._C._ConvBackend.Mkldnn  # The usual one, which the block has turned off.
    return torch._C._conv_determine_backend_memory_format(image, weight, backend)


def _new(like: Tensor, shape: Sequence[int], layout: Any) -> Tensor:
    return torch.empty(shape, dtype=like.dtype, device="cpu", memory_format=layout)


def _is_ours(image: Tensor, *others: Tensor) -> bool:
    return image.dtype in REALS and all(
        x is None or (x.dtype == image.dtype and x.numel() > 0) for x in (image, *others)
    )


@register(REPLACEMENTS, "_convolution")
def _convolution(
    original: OperatorKernel,
    image: Tensor,
    weight: Tensor,
    bias: Tensor,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
    *cudnn_options: bool,
) -> Tensor:
    if not _is_ours(image, weight, bias):
        return NotImplemented
    layout = _memory_format(
        image, weight, bias, stride, padding, dilation, transposed, output_padding, groups
    )
    window = SlidingWindow(*(_per_axis(x, weight) for x in (stride, padding, dilation)))
    axes = zip(image.shape[2:], weight.shape[2:], *window, strict=True)
    if not transposed:
        sizes = [(n + 2 * p - (t - 1) * d - 1) // s + 1 for n, t, s, p, d in axes]
        out = _new(image, (image.shape[0], weight.shape[0], *sizes), layout)
        _convolve(image, weight, bias, out, window)
        return out
    extras = _per_axis(output_padding, weight)
    sizes = [
        (n - 1) * s - 2 * p + (t - 1) * d + 1 + extra
        for (n, t, s, p, d), extra in zip(axes, extras, strict=True)
    ]
    limits = map(max, window.stride, window.dilation)
    if min(sizes) < 1 or any(x >= limit for x, limit in zip(extras, limits, strict=True)):
        return NotImplemented
    out = _new(image, (image.shape[0], weight.shape[1] * groups, *sizes), layout)
    _convolve_transposed(image, weight, bias, out, window, groups)
    return out


def _correlate(
    image: Tensor, result: Tensor, out: Tensor, window: SlidingWindow, groups: int
) -> None:
    """Write the gradient of the filters, given that of the `result`: a product for each tap."""

    def by_group(x: Tensor) -> Tensor:
        return x.transpose(0, 1).reshape(groups, x.shape[1] // groups, -1)

    padded = torch.nn.functional.pad(image, [p for p in reversed(window.padding) for _ in range(2)])
    rows = by_group(result)
    for tap in itertools.product(*map(range, out.shape[2:])):
        axes = zip(tap, result.shape[2:], window.stride, window.dilation, strict=True)
        seen = padded[(..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, n, s, d in axes))]
        out[(..., *tap)] = torch.bmm(rows, by_group(seen).mT).flatten(0, 1)


@register(REPLACEMENTS, "convolution_backward")
def _convolution_backward(
    original: OperatorKernel,
    grad: Tensor,
    image: Tensor,
    weight: Tensor,
    bias_sizes: list[int] | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
    wanted: list[bool],
) -> Any:
    if not _is_ours(image, weight, grad):
        return NotImplemented
    layout = _memory_format(
        image, weight, None, stride, padding, dilation, transposed, output_padding, groups
    )
    window = SlidingWindow(*(_per_axis(x, weight) for x in (stride, padding, dilation)))
    for_image = _new(image, image.shape, layout) if wanted[0] else None
    for_weight = _new(weight, weight.shape, layout) if wanted[1] else None
    if wanted[0] and transposed:
        _convolve(grad, weight, None, for_image, window)
    elif wanted[0]:
        _convolve_transposed(grad, weight, None, for_image, window, groups)
    if wanted[1]:
        dense, strided = (grad, image) if transposed else (image, grad)
        _correlate(dense, strided, for_weight, window, groups)
    return for_image, for_weight, grad.sum((0, *range(2, grad.ndim))) if wanted[2] else None
