"""PyTorch models on gemmkit. Importing this imports PyTorch; importing gemmkit does not."""

from gemmkit.torch._invariant import invariant
from gemmkit.torch._linears import pack_linears

__all__ = ["invariant", "pack_linears"]
