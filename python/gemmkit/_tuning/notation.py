"""The short notation of reports and timings.json. Its `t` means transposed: a Shape's `n`."""

from typing import Any

from gemmkit._tuning.shape import SHORT_DTYPES, Shape

_SHORT_NAMES = {name: short for short, name in SHORT_DTYPES.items()}
_OPPOSITE = str.maketrans("nt", "tn")


def from_short(m: int, n: int, k: int, dtype: str, layout: str, batch: int) -> Shape:
    """`layout` has a letter for A and one for B, and a third only if C is transposed."""
    letters = layout.ljust(3, "n").translate(_OPPOSITE)
    return Shape(m, n, k, batch_count=batch, layout=letters, dtype_a=SHORT_DTYPES[dtype])


def to_short(shape: Shape) -> dict[str, Any]:
    layout = shape.layout.removesuffix("t").translate(_OPPOSITE)
    sizes = {"m": shape.m, "n": shape.n, "k": shape.k}
    return sizes | {
        "dtype": _SHORT_NAMES[shape.dtype_a],
        "layout": layout,
        "batch": shape.batch_count,
    }


def short_label(m: int, n: int, k: int, dtype: str, layout: str, batch: int) -> str:
    return f"{dtype} {f'{batch}*' if batch > 1 else ''}{m}x{n}x{k} {layout}"


def label(shape: Shape) -> str:
    return short_label(**to_short(shape))
