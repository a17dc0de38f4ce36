"""Linear layers whose weights are packed once."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch

from gemmkit import Packed, gemm_fused, pack_rhs, quantize
from gemmkit._quantize import ActivationType
from gemmkit.torch._tensors import FLOATS, SINGLES, are_plain, array_of, new_like

Model = TypeVar("Model")


class _PackedWeight:
    """A packed copy of a weight, and enough of the original to notice that it has changed."""

    def __init__(self, weight: Any, pack: Callable[[Any], Packed]) -> None:
        self._alias = weight.detach()  # While this lives, no other weight can have its address.
        self._stamp = self._stamp_of(weight)
        self.packed = pack(self._alias.T)

    def _stamp_of(self, weight: Any) -> tuple[Any, ...]:
        # A write through `.data` leaves the version alone, but seldom a whole diagonal.
        sample = array_of(self._alias).diagonal()[:: 1 + min(self._alias.shape) // 16].tobytes()
        version = None if weight.is_inference() else weight._version
        return weight.data_ptr(), weight.shape, weight.stride(), weight.dtype, version, sample

    def is_of(self, weight: Any) -> bool:
        return self._stamp == self._stamp_of(weight)


class PackedLinear(torch.nn.Linear):  # type: ignore[misc]
    _pack: Callable[[Any], Packed]
    _types: tuple[Any, ...]
    _copy: _PackedWeight | None

    def _packed(self) -> Packed:
        copy = self._copy
        if copy is None or not copy.is_of(self.weight):
            copy = self._copy = _PackedWeight(self.weight, self._pack)
        return copy.packed

    def forward(self, input: Any) -> Any:
        weight, bias = self.weight, self.bias
        operands = (input, weight) if bias is None else (input, weight, bias)
        with torch._C.DisableTorchFunction():  # Under invariant(), each attribute would be a call.
            if are_plain(self._types, *operands) and input.shape[-1:] == weight.shape[1:]:
                result, c = new_like(input, (*input.shape[:-1], weight.shape[0]))
                gemm_fused(
                    array_of(input),
                    self._packed(),
                    c,
                    bias=None if bias is None else array_of(bias),
                )
                return result
        return super().forward(input)


def pack_linears(
    model: Model, *, bits: int | None = None, group: int = 64, activations: ActivationType = None
) -> Model:
    """Make every `torch.nn.Linear` of a model multiply by a packed copy of its weight.

    With `bits`, the copies are quantised as by `gemmkit.quantize`. The model is changed in place
    and returned. Its parameters stay as they are, and serve wherever gradients are needed.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}.")
    if bits is None and activations is not None:
        raise ValueError("activations can be quantised only together with the weights: give bits.")
    pack: Callable[[Any], Packed] = pack_rhs
    if bits is not None:
        pack = partial(quantize, bits=bits, group=group, activations=activations)
        pack(torch.empty(0, 0))  # Checks the options, even if the model has no such layer.
    types = FLOATS if bits is None else SINGLES
    layers = [x for x in model.modules() if type(x) in (torch.nn.Linear, PackedLinear)]
    with torch.no_grad():  # All are packed first, so that a refusal changes nothing.
        copies = [
            _PackedWeight(x.weight, pack) if are_plain(types, x.weight) else None for x in layers
        ]
    for layer, copy in zip(layers, copies, strict=True):
        layer.__class__ = PackedLinear
        layer._pack, layer._types, layer._copy = pack, types, copy
    return model
