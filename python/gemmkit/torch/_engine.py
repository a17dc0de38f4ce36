"""gemmkit's native kernels on tensors, and the threads that they share with PyTorch."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import torch
from torch.autograd import forward_ad

from gemmkit import _native

Tensor: TypeAlias = Any

HALVES = (torch.float16, torch.bfloat16)
SINGLES = (torch.float32, *HALVES)
REALS = (*SINGLES, torch.float64)
PLAIN_CLASSES = (torch.Tensor, torch.nn.Parameter)

capsule = torch.utils.dlpack.to_dlpack
threads = torch.get_num_threads

# Looking a name up in PyTorch's extension also searches the libraries that it has loaded.
_openmp = ctypes.CDLL("libiomp5md.dll" if sys.platform == "win32" else torch._C.__file__)
if hasattr(_openmp, "GOMP_parallel"):
    _native.torch_share_threads(
        ctypes.cast(_openmp.GOMP_parallel, ctypes.c_void_p).value or 0,
        ctypes.cast(_openmp.omp_get_thread_num, ctypes.c_void_p).value or 0,
    )


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold PyTorch to one thread. Unlike `torch.set_num_threads`, it binds only the caller."""
    count = threads()
    _openmp.omp_set_num_threads(1)
    try:
        yield
    finally:
        _openmp.omp_set_num_threads(count)


def is_unobserved(*tensors: Tensor) -> bool:
    """Tell whether autograd, the tracers and the modes have no need to see an operation."""
    return not (
        (torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors))
        or has_tangents()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._is_tracing()
    )


def has_tangents() -> bool:
    return bool(forward_ad._current_level >= 0)


def widened(x: Tensor) -> Tensor:
    return x.float() if x.dtype in HALVES else x
