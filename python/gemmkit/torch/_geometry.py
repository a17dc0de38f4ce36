"""Where a view of a packed weight lies among the weight's values."""

from typing import NamedTuple

from gemmkit.torch._engine import Tensor
from gemmkit.torch._panels import PanelLayout


class Geometry(NamedTuple):
    """The arguments of `as_strided`."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @classmethod
    def of(cls, x: Tensor) -> "Geometry":
        return cls(tuple(x.shape), x.stride(), x.storage_offset())

    def transposed(self) -> "Geometry":
        return Geometry(self.shape[::-1], self.strides[::-1], self.offset)

    def matrix(self, index: int) -> "Geometry":
        return Geometry(self.shape[1:], self.strides[1:], self.offset + index * self.strides[0])

    def part_of(self, layout: PanelLayout) -> tuple[int, int, int] | None:
        """Return which matrix, first column and width this is, if it is whole packed columns."""
        if len(self.shape) != 2:
            return None
        depth, width = self.shape
        down, across = (1, layout.depth) if layout.is_transposed else (layout.width, 1)
        index, rest = divmod(self.offset, layout.depth * layout.width)
        first, row = divmod(rest, across)
        is_in_place = (depth == 1 or self.strides[0] == down) and (
            width == 1 or self.strides[1] == across
        )
        is_whole = depth == layout.depth and row == 0 and 0 < width <= layout.width - first
        return (index, first, width) if is_in_place and is_whole else None
