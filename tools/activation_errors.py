"""Print the largest error of each smooth activation, in units in the last place.

    PYTHONPATH=tests python tools/activation_errors.py

float64 is compared with mpmath, and float32 with float64. It takes about a minute.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from support.activations import SMOOTH, exact, ulp_errors
from support.definition import apply_activation

BLOCK = 1 << 14
DOUBLES = 50_000


def singles() -> Iterator[NDArray[np.float32]]:
    """Every float32 of magnitude 2^-8 to 2^7, and every 251st of the other finite ones."""
    low, high, end = np.array([2.0**-8, 2.0**7, np.inf], np.float32).view(np.uint32).tolist()
    for first, last, step in ((0, low, 251), (low, high, 1), (high, end, 251)):
        for start in range(first, last, BLOCK * step):
            bits = np.arange(start, min(last, start + BLOCK * step), step, dtype=np.uint32)
            yield np.concatenate([bits.view(np.float32), -bits.view(np.float32)])


def main() -> None:
    """Print one row for each activation."""
    rng = np.random.default_rng(0)
    doubles = rng.uniform(-1, 1, DOUBLES) * rng.choice([0.01, 1, 4, 15, 40, 750], DOUBLES)
    print("activation  float32  float64")
    for name in SMOOTH:
        single = max(
            ulp_errors(apply_activation(name, x), apply_activation(name, x.astype(float))).max()
            for x in singles()
        )
        double = ulp_errors(apply_activation(name, doubles), *exact(name, doubles)).max()
        print(f"{name:10}  {single:7.2f}  {double:7.2f}")


if __name__ == "__main__":
    main()
