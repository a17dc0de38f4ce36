"""Where the time of a log goes."""

from collections.abc import Iterable
from itertools import accumulate

from gemmkit._tuning.display import table
from gemmkit._tuning.shape import NOTATION, Shape, as_shapes, by_importance, combined
from gemmkit._tuning.timing import format_seconds
from gemmkit._values import check_integer

_LEAST_SHARE = 0.0005  # Any less would be printed as 0.0%.


def summary(shapes: Iterable[Shape], top: int = 30) -> str:
    """Return a table of the `top` shapes that took longest, with each one's share of the time.

    Shapes whose share rounds to 0.0% are only counted.
    """
    top = check_integer("top", top, 1)
    ranked = by_importance(combined(as_shapes(shapes)))
    total = sum(shape.seconds for shape in ranked)
    weights = [shape.seconds if total else shape.count * shape.flops for shape in ranked]
    whole = sum(weights) or 1
    shares = [weight / whole for weight in weights]
    rows = []
    for shape, share, so_far in zip(ranked[:top], shares, accumulate(shares), strict=False):
        if share < _LEAST_SHARE:
            break
        each = shape.seconds / max(shape.count, 1)
        time = format_seconds(each) if each else "-"
        rate = f"{shape.flops / each / 1e9:.1f}" if each else "-"
        rows.append((f"{share:.1%}", f"{so_far:.1%}", f"{shape.count:,}", time, rate, shape))

    calls = sum(shape.count for shape in ranked)
    spent = format_seconds(total) if total else "no times, so shares are of the arithmetic"
    lines = [
        f"{len(ranked):,} shape(s), {calls:,} call(s), {spent}",
        table(("share", "so far", "calls", "one call", "GFLOP/s", "shape"), rows),
    ]
    if rest := shares[len(rows) :]:
        lines.append(f"{sum(rest):.1%} in {len(rest):,} more shape(s)")
    return "\n".join([*lines, "", NOTATION])
