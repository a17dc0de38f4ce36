"""Tells the rows in which a spreadsheet sums up others from those that are products."""

import re
from collections.abc import Sequence

Dimensions = tuple[int, ...]

_ALWAYS = re.compile(
    r"^\W*(grand |sub[ -]?)?totals?\b(?![./-]\w)|\stotals?\W*$|^(average|avg|median)\W*$"
)
# These are also names of layers, so the numbers must agree.
_STATISTIC = re.compile(r"(sum|mean|min|max)(imum)?\W*")
_LONGEST_LABEL = 200


class _Rows:
    """What is needed of some rows to know a statistic of theirs."""

    def __init__(self) -> None:
        self.count = 0
        self.sums: Dimensions = (0, 0, 0)
        self.least: Dimensions = ()
        self.most: Dimensions = ()
        self.are_alike = True  # Multiples of one shape, as in a sweep.

    def add(self, sizes: Dimensions) -> None:
        pairs = zip(sizes, self.sums, strict=True)
        self.are_alike &= all(x * self.sums[0] == total * sizes[0] for x, total in pairs)
        self.count += 1
        self.sums = tuple(map(sum, zip(self.sums, sizes, strict=True)))
        self.least = tuple(map(min, self.least or sizes, sizes))
        self.most = tuple(map(max, self.most or sizes, sizes))

    def have(self, statistic: str, sizes: Dimensions) -> bool:
        if self.count < 2:
            return False
        if statistic == "mean":
            pairs = zip(sizes, self.sums, strict=True)
            return all(abs(x * self.count - total) < self.count for x, total in pairs)
        if not statistic:  # A label in any language, or none. But 64, 128, 192 is a sweep of cubes.
            return sizes == self.sums and not self.are_alike
        return sizes == {"sum": self.sums, "min": self.least, "max": self.most}[statistic]


class TotalRows:
    """It is shown the rows of one table, in their order."""

    def __init__(self) -> None:
        self._all = _Rows()
        self._section = _Rows()

    def sums_up(self, cells: Sequence[str], sizes: Dimensions | None) -> bool:
        """`sizes` are the row's m, n and k, unless they are no whole numbers."""
        labels = [x.strip().lower() for x in cells if len(x) < _LONGEST_LABEL]
        statistic = next((x[1] for x in map(_STATISTIC.fullmatch, labels) if x), "")
        if sizes:
            is_total = self._all.have(statistic, sizes) or self._section.have(statistic, sizes)
        else:
            is_total = bool(statistic)
        if is_total or any(map(_ALWAYS.search, labels)):
            self._section = _Rows()
            return True
        if sizes:
            self._all.add(sizes)
            self._section.add(sizes)
        return False
