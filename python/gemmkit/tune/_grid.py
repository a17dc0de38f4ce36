"""Reproducible samples of the shapes that programs have."""

import random

from gemmkit._tuning.shape import Shape

# The ranges of m, n and k in each part of the grid: any, any, small, skinny, tall, flat, deep.
_REGIONS = (
    ((1, 4096), (1, 4096), (1, 4096)),
    ((32, 1024), (32, 1024), (32, 1024)),
    ((2, 128), (2, 128), (2, 128)),
    ((1, 128), (256, 16384), (64, 4096)),
    ((256, 65536), (1, 128), (2, 1024)),
    ((64, 4096), (64, 4096), (1, 64)),
    ((1, 160), (1, 160), (1024, 131072)),
)


def shape_grid(count: int, seed: int) -> list[Shape]:
    """Distinct shapes with log-uniform sides, none of which takes more than some milliseconds."""
    draw = random.Random(seed).random  # The one method whose sequence Python keeps for good.
    shapes: dict[Shape, None] = {}
    while len(shapes) < count:
        region = _REGIONS[len(shapes) % len(_REGIONS)]
        m, n, k = (int(low * ((high + 1) / low) ** draw()) for low, high in region)
        layout = ("ttt", "ttt", "tnt", "tnt", "ntt", "nnt")[int(6 * draw())]
        if m * n * k <= 1 << 27 and m * k + k * n + m * n <= 1 << 22:
            dtype = "float32" if draw() < 0.5 else "float64"
            shapes[Shape(m, n, k, layout=layout, dtype_a=dtype)] = None
    return list(shapes)
