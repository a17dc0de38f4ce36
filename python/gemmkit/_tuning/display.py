"""Tables and progress bars. Their libraries are imported only when something is shown."""

from collections.abc import Iterable, Sequence
from typing import Any


def table(header: Sequence[str], rows: Iterable[Sequence[object]], style: str = "simple") -> str:
    """Columns that hold only figures are aligned to the right. The style "pipe" is Markdown."""
    from tabulate import tabulate

    cells = [[str(cell) for cell in row] for row in rows]
    sides = [
        "right" if all(map(_is_figure, column)) else "left" for column in zip(*cells, strict=True)
    ]
    return str(tabulate(cells, header, style, colalign=sides, disable_numparse=bool(cells)))


def _is_figure(cell: str) -> bool:
    return not cell.strip("0123456789.,+-%x nums")  # With its unit, as in 1.5x or 20 us.


def progress_bar(shapes: Iterable[object] | None = None, total: int | None = None) -> Any:
    """A bar that counts shapes on a terminal's standard error, and is gone afterwards."""
    from tqdm import tqdm

    return tqdm(shapes, total=total, unit="shape", leave=False, disable=None)
