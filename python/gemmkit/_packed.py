"""Operands that are packed once and multiplied many times."""

from typing import Any

import numpy as np

from gemmkit import _native, _stored
from gemmkit._arrays import Array, as_array, is_masked, to_array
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

    def columns(self, indices: Any) -> Array:
        """Return `unpack()[:, indices]` for an integer or an array of them, unpacking no more.

        Each column is contiguous, so `embedding.columns(tokens).T` is a row-major matrix.
        """
        height, width = self.shape
        chosen = _as_indices(indices, width)
        lines = np.empty((*chosen.shape, height), self.dtype)
        self._unpack_columns_into(lines.reshape(chosen.size, height).T, chosen.reshape(1, -1))
        return np.moveaxis(lines, -1, 0)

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
        contents = {name: _stored.to_bytes(array) for name, array in self._parts().items()}
        return self._restore, (self._fields() | contents,)

    def _fields(self) -> dict[str, Any]:
        """Return what `_restore` needs besides the parts."""
        fields = {"side": self.side, "dtype": self.dtype.name}
        return {"version": _stored.VERSION, "shape": self.shape, **fields}

    def _part_types(self) -> dict[str, _stored.ArrayType]:
        """Describe the arrays that are stored, in the order that `_unpack_into` takes them."""
        return {"values": _stored.ArrayType(self.shape, self.dtype)}

    def _parts(self) -> dict[str, Array]:
        parts = {name: np.empty(*kind) for name, kind in self._part_types().items()}
        self._unpack_into(*parts.values())
        return parts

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


def _as_indices(value: Any, width: int) -> Array:
    """Return a copy, which no other thread can change, with no negative index."""
    if is_masked(value):
        raise TypeError("indices is a masked array, and its mask would be ignored.")
    given = to_array("indices", value)
    if given.size and given.dtype.kind not in "iu":  # NumPy makes floats of an empty list.
        raise TypeError(f"indices must be integers, not {given.dtype.name}.")
    check_in_bounds("indices", given)
    for index in (int(given.min()), int(given.max())) if given.size else ():
        if not -width <= index < width:
            raise IndexError(f"There is no column {index} in a matrix of {width} columns.")
    indices = given.astype(np.int64, order="C")
    indices[indices < 0] += width
    return indices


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
