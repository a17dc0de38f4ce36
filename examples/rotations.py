"""Compose a million pairs of 3 x 3 rotations, then turn a million points by them."""

import argparse

import numpy as np
from numpy.typing import NDArray

import gemmkit
from stopwatch import check, compare


def random_rotations(rng: np.random.Generator, count: int) -> NDArray[np.float64]:
    quaternions = rng.standard_normal((4, count))
    w, x, y, z = quaternions / np.linalg.norm(quaternions, axis=0)
    rows = [
        [0.5 - y * y - z * z, x * y - z * w, x * z + y * w],
        [x * y + z * w, 0.5 - x * x - z * z, y * z - x * w],
        [x * z - y * w, y * z + x * w, 0.5 - x * x - y * y],
    ]
    return np.ascontiguousarray(2 * np.array(rows).transpose(2, 0, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    first, second = random_rotations(rng, options.count), random_rotations(rng, options.count)
    points = rng.standard_normal((options.count, 3, 1))

    expected, both = compare(
        "compose", lambda: second @ first, lambda: gemmkit.matmul(second, first), options.rounds
    )
    check(abs(both - expected).max() < 1e-14, "the rotations are NumPy's within 1e-14")
    _, turned = compare(
        "apply", lambda: both @ points, lambda: gemmkit.matmul(both, points), options.rounds
    )
    in_two_steps = second @ (first @ points)
    check(abs(turned - in_two_steps).max() < 1e-13, "one turn equals the two, within 1e-13")


if __name__ == "__main__":
    main()
