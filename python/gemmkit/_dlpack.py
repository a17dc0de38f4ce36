"""Tensors of other libraries, seen as ndarrays without a copy."""

import importlib
import sys
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmkit import _native

# DLPack's numbers for devices and types. Pinned memory (3 and 11) is the host's too.
_HOST_DEVICES = (1, 3, 11)
_TYPE_PREFIXES = {0: "int", 1: "uint", 2: "float", 5: "complex"}
_BFLOAT16, _BOOL = (4, 16), (6, 8)


@cache
def _find_dtype(code: int, bits: int, lanes: int) -> np.dtype[Any]:
    name = None
    if (code, bits) == _BOOL:
        name = "bool"
    elif (code, bits) == _BFLOAT16:
        try:
            importlib.import_module("ml_dtypes")  # Teaches NumPy the name.
        except ImportError:
            raise BufferError("bfloat16 needs the ml_dtypes package") from None
        name = "bfloat16"
    elif code in _TYPE_PREFIXES and (code, bits) != (2, 128):  # NumPy's float128 is another type.
        name = f"{_TYPE_PREFIXES[code]}{bits}"
    if lanes != 1 or name is None or name not in np.sctypeDict:
        raise BufferError(f"its element type (code {code}, {bits} bits) is not supported")
    return np.dtype(name)


def _export(tensor: Any) -> object:
    try:
        return tensor.__dlpack__(max_version=(1, 0))
    except TypeError:  # A producer from before DLPack 1.0.
        return tensor.__dlpack__()


def from_dlpack(name: str, tensor: Any) -> NDArray[Any]:
    """Return an array over the memory of a CPU tensor, or raise TypeError."""
    if getattr(tensor, "requires_grad", False):
        raise TypeError(
            f"{name} requires gradients, which gemmkit does not compute. Pass {name}.detach()."
        )
    # PyTorch exports a lazily negated view without its sign.
    if hasattr(tensor, "is_neg") and tensor.is_neg():
        raise TypeError(f"{name} is a negated view. Pass {name}.resolve_neg().")
    try:
        device_type = tensor.__dlpack_device__()[0]
        if device_type in _HOST_DEVICES:
            return _native.array_over_capsule(_export(tensor), _find_dtype)
    except (BufferError, RuntimeError, ValueError) as error:
        raise TypeError(f"Cannot read {name} through DLPack: {error}") from error
    device = getattr(tensor, "device", f"type {int(device_type)}")
    raise TypeError(f"{name} is on device {device}, but gemmkit reads only CPU memory.")


def _is_pytorch(tensor: object) -> bool:
    return isinstance(tensor, getattr(sys.modules.get("torch"), "Tensor", ()))


def view_of_tensor(tensor: Any) -> NDArray[Any] | None:
    """Return an array over a PyTorch tensor at little cost, or None where that takes judgement."""
    if not tensor.is_cpu or tensor.is_neg() or tensor.is_conj():
        return None
    try:
        return _native.array_over_capsule(sys.modules["torch"].to_dlpack(tensor), _find_dtype)
    except (BufferError, RuntimeError):
        return None


def is_immutable(tensor: Any, array: NDArray[Any]) -> bool:
    """Tell whether the library behind `array` forbids writes, although the capsule allows them.

    Before DLPack 1.0 a capsule could not say so, and JAX and TensorFlow export such capsules.
    """
    if _is_pytorch(tensor):  # Always mutable, and the trial below would count as a write.
        return False
    if not hasattr(tensor, "__setitem__"):
        return hasattr(tensor, "__getitem__")  # Without either, it is a bare wrapper of a capsule.
    value = (np.zeros((), array.dtype) if array.ndim else array).item()
    try:
        tensor[(slice(0),) * array.ndim] = value  # No elements, or the one that a scalar has.
    except Exception:  # Each library has its own.
        return True
    return False


def announce_write(output: object) -> None:
    """Call this before writing, so that PyTorch's backward() notices if it had saved the tensor."""
    if _is_pytorch(output):
        sys.modules["torch"].autograd.graph.increment_version(output)
