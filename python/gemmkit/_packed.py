"""Operands that are packed once and multiplied many times."""

from typing import Any

import numpy as np

from gemmkit import _native, _stored
from gemmkit._arrays import Array, as_array
from gemmkit._dtypes import BYTES, FLOATS, check_dtype
from gemmkit._matmul import matmul
from gemmkit._memory import check_in_bounds


class Packed(_native.PackedStorage):
    """An immutable copy of a matrix in the layout that the kernels read.

    `pack_lhs` and `pack_rhs` make one. Every product accepts it in place of that operand, on any
    number of threads at once and whatever the settings. Its pickle loads on any machine.
    """

    __slots__ = ("__weakref__",)
    __array_ufunc__ = None  # Makes `array @ packed` call __rmatmul__.

    def unpack(self) -> Array:
        """Return the matrix as a new array."""
        matrix = np.empty(self.shape, self.dtype)
        self._unpack_into(matrix)
        return matrix

    def __matmul__(self, b: Any) -> Any:
        return matmul(self, b)

    def __rmatmul__(self, a: Any) -> Any:
        return matmul(a, self)

    def __repr__(self) -> str:
        return f"<gemmkit.Packed {self.side} of shape {self.shape}, {self.dtype.name}>"

    def __sizeof__(self) -> int:
        return super().__sizeof__() + self.nbytes

    def __copy__(self) -> "Packed":
        return self

    def __deepcopy__(self, memo: object) -> "Packed":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        fields, arrays = self._take_apart()
        contents = {name: _stored.to_bytes(array) for name, array in arrays.items()}
        return self._restore, ({"version": 1, "shape": self.shape, **fields, **contents},)

    def _take_apart(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return what `_restore` needs besides the shape, and besides a version of 1."""
        return {"side": self.side, "dtype": self.dtype.name}, {"values": self.unpack()}

    @classmethod
    def _restore(cls, state: dict[str, Any]) -> "Packed":
        """Load a stored state. Stored pickles call this by name."""
        _stored.check_state(
            state,
            side=_stored.is_among("lhs", "rhs"),
            dtype=_stored.is_among(*FLOATS, *BYTES),
            values=_stored.is_bytes,
        )
        matrix = _stored.from_bytes(state["values"], state["dtype"], state["shape"])
        return pack_lhs(matrix) if state["side"] == "lhs" else pack_rhs(matrix)


def as_matrix(name: str, value: Any, dtypes: tuple[str, ...]) -> Array:
    # A copy is made anyway, so a parameter of a model is as good as its values.
    matrix = as_array(name, value.detach() if getattr(value, "requires_grad", False) else value)
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be a matrix, but it has shape {matrix.shape}.")
    check_dtype(name, matrix.dtype, dtypes)
    check_in_bounds(name, matrix)
    return matrix


def pack_lhs(a: Any) -> Packed:
    """Pack an (m, k) matrix for use as the left operand of many products."""
    return Packed(as_matrix("a", a, FLOATS + BYTES), True)


def pack_rhs(b: Any) -> Packed:
    """Pack a (k, n) matrix for use as the right operand of many products."""
    return Packed(as_matrix("b", b, FLOATS + BYTES), False)
