"""The kernels that `invariant()` installs, by the name of their operator in `aten`.

Each takes PyTorch's own kernel and then the operator's arguments. It may return NotImplemented for
a call that PyTorch should refuse, or that has nothing to round: integers and empty tensors.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

OperatorKernel: TypeAlias = Callable[..., Any]
_Key = TypeVar("_Key")

# They return a new result, and serve the in-place and `out=` forms as well.
REPLACEMENTS: dict[str, OperatorKernel] = {}
# They wrap each form of the operator as it is.
WRAPPERS: dict[str, OperatorKernel] = {}
# For one overload that PyTorch spells out in other operators, which it chooses by the shapes.
# These run above autograd, and on every device.
COMPOSITES: dict[str, OperatorKernel] = {}


def register(
    table: dict[_Key, OperatorKernel], *keys: _Key
) -> Callable[[OperatorKernel], OperatorKernel]:
    def decorate(kernel: OperatorKernel) -> OperatorKernel:
        table.update(dict.fromkeys(keys, kernel))
        return kernel

    return decorate
