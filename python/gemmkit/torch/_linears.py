"""Finds the weights of a model's products, and packs each in place."""

import ctypes
import platform
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import nn

from gemmkit import quantize
from gemmkit._quantize import ActivationType
from gemmkit.torch import _panels
from gemmkit.torch._engine import REALS, SINGLES, Tensor
from gemmkit.torch._geometry import Geometry
from gemmkit.torch._panels import PanelLayout
from gemmkit.torch._weight import PackedWeight, become

Model = TypeVar("Model")

_ATTENTION_WEIGHTS = ("in_proj_weight", "q_proj_weight", "k_proj_weight", "v_proj_weight")
_HEAD_NAMES = ("classifier", "fc", "head", "lm_head", "output", "score")


class Found(NamedTuple):
    name: str
    weight: Tensor
    is_transposed: bool  # Whether its last axis is the one that is summed.


def _is_conv1d(module: Any) -> bool:
    """Hugging Face's Conv1D is a linear layer that keeps its weight as (inputs, outputs)."""
    return any(kind.__name__ == "Conv1D" for kind in type(module).__mro__) and hasattr(module, "nf")


def _has_inputs_last(experts: Any, name: str, weight: Tensor) -> bool:
    """Tell which way a stack of experts lies. A wrong guess costs only time."""
    if hasattr(experts, "is_transposed"):  # Hugging Face's word for (experts, inputs, outputs).
        return not experts.is_transposed
    hidden = getattr(experts, "hidden_size", getattr(experts, "hidden_dim", None))
    outputs_last = weight.shape[2 if "down" in name else 1] == hidden
    return not outputs_last


def _weights(model: Any) -> Iterator[Found]:
    for path, module in model.named_modules():
        kind = type(module).__name__
        is_convolution = isinstance(module, nn.modules.conv._ConvNd)
        for name, weight in module.named_parameters(recurse=False):
            if type(weight) not in (nn.Parameter, PackedWeight) or "bias" in name:
                continue
            label = f"{path}.{name}".lstrip(".")
            is_projection = isinstance(module, nn.MultiheadAttention) and name in _ATTENTION_WEIGHTS
            if is_projection or (isinstance(module, nn.Linear) and name == "weight"):
                yield Found(label, weight, True)
            elif _is_conv1d(module) and name == "weight":
                yield Found(label, weight, False)
            elif weight.ndim == 3 and not is_convolution and "expert" in f"{kind} {label}".lower():
                yield Found(label, weight, _has_inputs_last(module, name, weight))


def _heads(model: Any) -> list[Tensor]:
    """Return the weights that give a model's outputs, or that an embedding reads too."""
    modules = dict(model.named_modules())
    embeddings = [x for x in modules.values() if isinstance(x, nn.Embedding | nn.EmbeddingBag)]
    heads = [model.get_output_embeddings()] if hasattr(model, "get_output_embeddings") else []
    layers = [(path, x) for path, x in modules.items() if isinstance(x, nn.Linear)]
    heads += (x for path, x in layers if path.rpartition(".")[2] == "lm_head")
    for path, last in layers[-1:]:
        predicts_tokens = any(x.num_embeddings == last.out_features for x in embeddings)
        if predicts_tokens or path.partition(".")[0] in _HEAD_NAMES:
            heads.append(last)
    return [getattr(x, "weight", None) for x in (*heads, *embeddings)]


def _extent(x: Tensor) -> range:
    """Return the addresses that a tensor spans."""
    last = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    return range(x.data_ptr(), x.data_ptr() + (last + 1) * x.element_size())


def _sharers(model: Any) -> dict[int, list[Tensor]]:
    """Return, by a tensor's id, all of the model's tensors that overlap with it or each other."""
    tensors = [
        x
        for x in chain(model.parameters(), model.buffers())
        if type(x) in (nn.Parameter, torch.Tensor)
        and x.is_cpu
        and x.layout is torch.strided
        and x.numel() > 0
    ]
    groups: dict[int, list[Tensor]] = {}
    group: list[Tensor] = []
    end = 0
    for x in sorted(tensors, key=torch.Tensor.data_ptr):
        extent = _extent(x)
        if extent.start >= end:
            group = []
        group.append(x)
        groups[id(x)] = group
        end = max(end, extent.stop)
    return groups


def _is_same_view(x: Tensor, y: Tensor) -> bool:
    return (
        all(f(x) == f(y) for f in (_extent, np.shape, torch.Tensor.stride)) and x.dtype == y.dtype
    )


def _pack(found: Found, sharers: list[Tensor], bits: int, group: int, quantizes_lhs: bool) -> None:
    weight = found.weight
    *stack, rows, cols = weight.shape
    depth, width = (cols, rows) if found.is_transposed else (rows, cols)
    form = (bits, group, int(quantizes_lhs)) if bits else (0, 0, 0)
    layout = PanelLayout(stack[0] if stack else 1, depth, width, int(found.is_transposed), *form)
    if isinstance(weight, PackedWeight) and weight.packing == layout:
        return
    with torch.inference_mode(False), torch.no_grad():
        values = weight.detach()
        values = (values.clone() if isinstance(values, PackedWeight) else values).contiguous()
        geometry = Geometry.of(values)._replace(offset=0)
        packed = PackedWeight(_panels.pack(values, layout), layout, geometry, values.dtype)
    for tensor in sharers:
        become(tensor, packed)


def _return_freed_memory() -> None:
    """glibc keeps the holes that the float weights leave in its heap, unless it is asked."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def pack_linears(
    model: Model,
    *,
    bits: int | None = None,
    group: int = 64,
    activations: ActivationType = None,
    head_bits: int | None = 8,
) -> Model:
    """Replace the weights of a model's linear layers by packed ones, and return the model.

    It also packs Hugging Face's `Conv1D`, the projections of `MultiheadAttention` and stacked
    experts. With `bits`, they are quantised as by `gemmkit.quantize`. The output head then gets
    `head_bits` instead, or with None stays unquantised, and its activations are never quantised.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}.")
    if bits is None and activations is not None:
        raise ValueError("activations can be quantised only together with the weights: give bits.")
    if head_bits not in (None, 4, 8):
        raise ValueError(f"head_bits must be 8, 4 or None, not {head_bits!r}.")
    if bits is not None:  # Checks the options, even if the model has no such layer.
        checked = quantize(np.empty((0, 0)), bits=bits, group=group, activations=activations)
        bits, group = checked.bits, checked.group

    sharers = _sharers(model)
    chosen: dict[int, tuple[Found, list[Tensor]]] = {}
    for found in _weights(model):
        weight = found.weight
        if not (weight.is_cpu and weight.layout is torch.strided and weight.numel() > 0):
            continue
        if weight.ndim < 2 or weight.dtype not in (SINGLES if bits else REALS):
            continue
        # A weight that is only part of some memory would lose the writes to the other parts.
        sharing = sharers.get(id(weight), [weight])
        if all(x is weight or _is_same_view(x, weight) for x in sharing):
            chosen.setdefault(id(sharing[0]), (found, sharing))
    for found, _ in chosen.values():  # First, so that a refusal changes nothing.
        if bits and not found.weight.isfinite().all():
            raise ValueError(f"Cannot quantise {found.name}: it holds an infinity or a NaN.")

    heads = set(map(id, _heads(model)))
    for found, sharing in chosen.values():
        if bits and heads.intersection(map(id, sharing)):
            _pack(found, sharing, head_bits or 0, group, False)
        else:
            _pack(found, sharing, bits or 0, group, activations is not None)
    _return_freed_memory()
    return model


class _PackedWeight:
    """A pickled model of version 0.1 names this class, for a copy that is not needed."""


class PackedLinear(nn.Linear):  # type: ignore[misc]
    """A pickled model of version 0.1 names this class. It loads as an `nn.Linear`, packed anew."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        options = getattr(state.pop("_pack"), "keywords", {})
        del state["_types"], state["_copy"]
        super().__setstate__(state)
        self.__class__ = nn.Linear
        pack_linears(self, **options)
