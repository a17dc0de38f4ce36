"""Time programs that alternate `@` with SciPy's LAPACK, with and without gemmkit.install().

Each library has its own threads, and those of one may still spin while the other works.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.linalg

import gemmkit
from gemmkit._tuning.timing import format_seconds, paired_ratio, race


def programs(size: int) -> dict[str, Callable[[], object]]:
    rng = np.random.default_rng(0)
    square, other = rng.standard_normal((2, size, size))
    tall, targets = rng.standard_normal((4 * size, size)), rng.standard_normal((4 * size, 8))
    basis = rng.standard_normal((size, size // 8))
    return {
        "least squares, Cholesky": lambda: scipy.linalg.cho_solve(
            scipy.linalg.cho_factor(tall.T @ tall), tall.T @ targets
        ),
        "subspace iteration, QR": lambda: scipy.linalg.qr(square @ basis, mode="economic"),
        "product, LU": lambda: scipy.linalg.lu_factor(square @ other),
        "product, np.linalg.solve": lambda: np.linalg.solve(square @ other, basis),
    }


def run(program: Callable[[], object], switch: Callable[[], object]) -> None:
    switch()
    program()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=[100, 300, 1000])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(f"{'program':28}{'n':>6}{'NumPy':>10}{'gemmkit':>10}{'speed-up':>10}")
    for size in options.sizes:
        for name, program in programs(size).items():
            calls = [
                partial(run, program, switch) for switch in (gemmkit.uninstall, gemmkit.install)
            ]
            theirs, ours = race(calls, options.rounds, span=0.1, rivals=True)
            times = "".join(f"{format_seconds(statistics.median(t)):>10}" for t in (theirs, ours))
            print(f"{name:28}{size:6}{times}{paired_ratio(theirs, ours):9.2f}x")


if __name__ == "__main__":
    main()
