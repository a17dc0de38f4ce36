"""Copies of an array in every kind of layout, each against a page that faults when touched."""

import numpy as np

from support.memory import between_guard_pages

_POISON = 0xFF  # A NaN in every floating-point type.

# The strides of a matrix with r rows and c columns, whose elements take e bytes.
_STRIDES = {
    "rows": lambda r, c, e: (c * e, e),
    "cols": lambda r, c, e: (e, r * e),
    "padded_rows": lambda r, c, e: ((c + 3) * e, e),
    "padded_cols": lambda r, c, e: (e, (r + 5) * e),
    "rows_upwards": lambda r, c, e: (-c * e, e),
    "cols_leftwards": lambda r, c, e: (e, -r * e),
    "reversed": lambda r, c, e: (-c * e, -e),
    "spread": lambda r, c, e: ((2 * c + 1) * e, 2 * e),
    "unaligned_rows": lambda r, c, e: (c * e + 1, e),
    "unaligned_cols": lambda r, c, e: (e, r * e + 3),
    "odd": lambda r, c, e: (-(e + 1), r * (e + 1) + 1),
}
_REPEATING_STRIDES = {
    "one_row": lambda r, c, e: (0, e),
    "one_col": lambda r, c, e: (e, 0),
    "sliding": lambda r, c, e: (e, e),
}
OUTPUT_LAYOUTS = tuple(_STRIDES)
INPUT_LAYOUTS = (*_STRIDES, *_REPEATING_STRIDES)
EDGES = ("end", "start")


def _guarded_bytes(size, edge):
    """Poisoned bytes whose `edge` touches a protected page."""
    usable = between_guard_pages(size)
    usable[:] = _POISON
    return usable, (0 if edge == "start" else usable.size - size)


class Placed:
    """`array` holds the values in a layout; one that repeats elements keeps only some of them."""

    def __init__(self, values, layout="rows", edge="end"):
        rows, cols = (1, *values.shape)[-2:]
        strides_of = _STRIDES.get(layout) or _REPEATING_STRIDES[layout]
        strides = list(strides_of(rows, cols, values.itemsize))[-values.ndim :]
        for axis in range(values.ndim - 2):
            inner = values.shape[-2 - axis :]
            strides.insert(0, max(n * abs(s) for n, s in zip(inner, strides, strict=True)))
            strides[0] *= 2 if layout == "sliding" else 1
        reaches = [
            (n - 1) * s * bool(values.size) for n, s in zip(values.shape, strides, strict=True)
        ]
        size = sum(map(abs, reaches)) + values.itemsize
        self._bytes, start = _guarded_bytes(size, edge)
        self._offset = start - sum(min(reach, 0) for reach in reaches)
        self.array = np.ndarray(values.shape, values.dtype, self._bytes, self._offset, strides)
        self.array[...] = values

    def take(self):
        """Return a copy of the values and poison them, after checking the bytes around them."""
        values = self.array.copy()
        poison = np.full(values.itemsize, _POISON, np.uint8).view(f"V{values.itemsize}")
        self.array.view(poison.dtype)[...] = poison[0]
        assert (self._bytes == _POISON).all(), "bytes outside the array were written"
        return values
