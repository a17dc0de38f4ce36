"""PyTorch models on gemmkit. Importing this imports PyTorch; importing gemmkit does not."""

from gemmkit._extras import import_extra

# Before 2.9 a kernel in Python could not call the one that it replaces.
if (_version := import_extra("torch", "torch").__version__) < (2, 9):
    raise ImportError(f"gemmkit.torch needs PyTorch 2.9 or later, but this is {_version}.")

from gemmkit.torch import _weight_products  # noqa: F401 (it registers them)
from gemmkit.torch._invariant import invariant
from gemmkit.torch._linears import pack_linears

__all__ = ["invariant", "pack_linears"]
