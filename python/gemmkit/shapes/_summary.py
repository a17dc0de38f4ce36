"""Where the time of a log goes."""

from collections.abc import Iterable

from gemmkit._tuning.shape import Shape, as_shapes, by_importance, combined
from gemmkit._tuning.timing import format_seconds
from gemmkit._values import check_integer


def summary(shapes: Iterable[Shape], top: int = 30) -> str:
    """Return a table of the `top` shapes that took longest, with each one's share of the time."""
    top = check_integer("top", top, 1)
    ranked = by_importance(combined(as_shapes(shapes)))
    total = sum(shape.seconds for shape in ranked)
    weights = [shape.seconds if total else shape.count * shape.flops for shape in ranked]
    whole = sum(weights) or 1
    calls = sum(shape.count for shape in ranked)
    spent = format_seconds(total) if total else "no times, so shares are of the arithmetic"
    lines = [f"{len(ranked):,} shape(s), {calls:,} call(s), {spent}"]
    lines.append(f"{'share':>6} {'so far':>6} {'calls':>11} {'each':>8} {'GFLOP/s':>8}  shape")
    so_far = 0.0
    for shape, weight in zip(ranked[:top], weights, strict=False):
        so_far += weight
        each = shape.seconds / max(shape.count, 1)
        time = format_seconds(each) if each else "-"
        rate = f"{shape.flops / each / 1e9:.1f}" if each else "-"
        shares = f"{weight / whole:6.1%} {so_far / whole:6.1%}"
        lines.append(f"{shares} {shape.count:11,} {time:>8} {rate:>8}  {shape}")
    if len(ranked) > top:
        lines.append(f"{sum(weights[top:]) / whole:6.1%} in {len(ranked) - top:,} more shape(s)")
    return "\n".join(lines)
