"""Which tensors gemmkit may compute with, and arrays over them."""

from typing import Any

import torch

from gemmkit._arrays import Array, as_array
from gemmkit._dlpack import view_of_tensor

SINGLES = (torch.float32, torch.float16, torch.bfloat16)
FLOATS = (*SINGLES, torch.float64)


def are_plain(types: tuple[Any, ...], *tensors: Any) -> bool:
    """Tell whether they are dense CPU tensors of one of these types, that need no gradients."""
    tracks = torch.is_grad_enabled()
    return not torch.is_autocast_enabled("cpu") and all(
        type(x) in (torch.Tensor, torch.nn.Parameter)
        and x.dtype is tensors[0].dtype
        and x.dtype in types
        and x.is_cpu
        and x.layout is torch.strided
        and not (x.is_nested or (tracks and x.requires_grad))
        for x in tensors
    )


def array_of(tensor: Any) -> Array:
    array = view_of_tensor(tensor)
    return as_array("A tensor", tensor.detach().resolve_neg()) if array is None else array


def new_like(model: Any, shape: tuple[int, ...]) -> tuple[Any, Array]:
    tensor = model.new_empty(shape)
    return tensor, array_of(tensor)
