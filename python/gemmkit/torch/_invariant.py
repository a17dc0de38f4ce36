"""PyTorch's functions whose bits depend on the batch, the padding or the threads, on gemmkit.

Each replacement has the parameters of its original. It returns None to leave a call to PyTorch,
which then also words any error.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import gemmkit
from gemmkit._broadcast import product_shape
from gemmkit.torch._tensors import FLOATS, SINGLES, are_plain, array_of, new_like

_ONE = np.ones((1, 1), np.float32)


def _product(a: Any, b: Any, **options: Any) -> Any:
    left, right = array_of(a), array_of(b)
    stack, core = product_shape(left.shape, right.shape)
    result, c = new_like(a, stack + core)
    gemmkit.gemm_fused(left, right, c, strict=True, **options)
    return result


def _matmul(input: Any, other: Any) -> Any:
    return _product(input, other) if are_plain(FLOATS, input, other) else None


def _mm(rank: int, input: Any, mat2: Any) -> Any:
    fits = input.ndim == mat2.ndim == rank and input.shape[:-2] == mat2.shape[:-2]
    return _matmul(input, mat2) if fits else None


def _linear(input: Any, weight: Any, bias: Any = None) -> Any:
    if not are_plain(FLOATS, input, weight, *(() if bias is None else (bias,))) or weight.ndim != 2:
        return None
    return _product(input, weight.T, bias=None if bias is None else array_of(bias))


def _addmm(rank: int, input: Any, mat1: Any, mat2: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
    if not are_plain(FLOATS, input, mat1, mat2) or not mat1.ndim == mat2.ndim == rank:
        return None
    addend = None if beta == 0 else array_of(input if beta == 1 else input * beta)
    return _product(mat1, mat2, alpha=alpha, residual=addend)


def _einsum(equation: Any, *operands: Any) -> Any:
    if len(operands) == 1 and isinstance(operands[0], list | tuple):
        operands = tuple(operands[0])
    if len(operands) < 2 or not isinstance(equation, str) or not are_plain(FLOATS, *operands):
        return None
    result = gemmkit.einsum(
        equation, *(array_of(x.float() if x.dtype in SINGLES else x) for x in operands), strict=True
    )
    return torch.from_numpy(np.asarray(result)).to(operands[0].dtype)


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if dropout_p or not are_plain(SINGLES, query, key, value):
        return None
    if attn_mask is not None and not are_plain((torch.bool, *SINGLES), attn_mask):
        return None
    q, k, v = map(array_of, (query, key, value))
    stacks = [x.shape[:-3] + (1,) * (x.ndim > 2) if enable_gqa else x.shape[:-2] for x in (k, v)]
    heads = np.broadcast_shapes(q.shape[:-2], *stacks)
    result, out = new_like(query, (*heads, *q.shape[-2:-1], *v.shape[-1:]))
    mask = None if attn_mask is None else array_of(attn_mask)
    gemmkit.attention(q, k, v, out, mask=mask, causal=is_causal, scale=scale, strict=True)
    return result


# PyTorch computes the last few elements of an array with other code than the rest.
def _activate(name: str, input: Any, inplace: bool = False) -> Any:
    if not are_plain(FLOATS, input):
        return None
    result, c = new_like(input, input.shape)
    row = array_of(input.contiguous()).reshape(1, -1)
    gemmkit.gemm_fused(_ONE, row, c.reshape(1, -1), activation=name, strict=True)
    return input.copy_(result) if inplace else result


def _gelu(input: Any, approximate: str = "none") -> Any:
    name = {"none": "gelu", "tanh": "gelu_tanh"}.get(approximate)
    return name and _activate(name, input)


def _softmax(input: Any, dim: Any = None, dtype: Any = None, _stacklevel: int = 3) -> Any:
    if dim is None or not are_plain(FLOATS, input) or input.ndim == 0 or input.numel() == 0:
        return None
    values = input.to(dtype or input.dtype)
    wide = values.float() if values.dtype in SINGLES else values
    weights = (wide - wide.amax(dim, keepdim=True)).exp_()
    # A running sum adds in order, so the zeros of padding leave it alone.
    return weights.div_(weights.cumsum(dim).narrow(dim, -1, 1)).to(values.dtype)


def _with_methods(replacements: dict[str, Callable[..., Any]]) -> dict[Any, Callable[..., Any]]:
    return {
        getattr(owner, name): replacement
        for name, replacement in replacements.items()
        for owner in (torch, torch.Tensor, functional)
        if hasattr(owner, name)
    }


_REPLACEMENTS = _with_methods(
    {
        "__matmul__": _matmul,
        "addmm": partial(_addmm, 2),
        "baddbmm": partial(_addmm, 3),
        "bmm": partial(_mm, 3),
        "einsum": _einsum,
        "gelu": _gelu,
        "linear": _linear,
        "matmul": _matmul,
        "mm": partial(_mm, 2),
        "scaled_dot_product_attention": _attention,
        "softmax": _softmax,
        **{name: partial(_activate, name) for name in ("sigmoid", "silu", "tanh")},
    }
)


class _OnGemmkit(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        options = kwargs or {}
        if replacement := _REPLACEMENTS.get(function):
            target: Any = options.get("out")
            try:
                result = replacement(*args, **{x: options[x] for x in options if x != "out"})
            except (AttributeError, TypeError, ValueError):
                result = None
            if result is not None and target is None:
                return result
            if result is not None and are_plain(FLOATS, result, target):
                return (
                    target.resize_(result.shape).copy_(result)
                    if target.shape != result.shape
                    else target.copy_(result)
                )
        return function(*args, **options)


@contextmanager
def invariant() -> Iterator[None]:
    """Run a model's linear layers, products and attention on gemmkit in strict mode.

    Inside the block no value depends on the batch, the padding or the number of threads. What needs
    gradients is left to PyTorch, so use it together with `torch.no_grad()` or `inference_mode()`.
    """
    threads = torch.get_num_threads()
    # PyTorch's threads would cut its sums anew, and then spin on the cores that gemmkit needs.
    torch.set_num_threads(1)
    try:
        with gemmkit.strict(), _OnGemmkit():
            yield
    finally:
        torch.set_num_threads(threads)
