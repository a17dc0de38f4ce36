"""Fit scikit-learn's MLPClassifier and NMF, unchanged, to its digits under gemmkit.install().

Needs the `examples` extra.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial

from sklearn.datasets import load_digits
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import gemmkit
from stopwatch import check, compare

IMAGES, LABELS = load_digits(return_X_y=True)
IMAGES = IMAGES / 16


def classify(epochs: int) -> float:
    model = MLPClassifier((128, 64), max_iter=epochs, random_state=0)
    return float(model.fit(IMAGES[:1400], LABELS[:1400]).score(IMAGES[1400:], LABELS[1400:]))


def factorise(steps: int) -> float:
    model = NMF(16, init="random", solver="mu", tol=0, max_iter=steps, random_state=0)
    return float(model.fit(IMAGES).reconstruction_err_)


def on_gemmkit(job: Callable[[], float]) -> float:
    with gemmkit.install():
        return job()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=40, help="NMF takes ten times as many steps")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)

    job = partial(classify, options.epochs)
    theirs, ours = compare("MLPClassifier", job, partial(on_gemmkit, job), options.rounds)
    check(abs(ours - theirs) < 0.01, f"accuracy {ours:.3f} is within 0.01 of NumPy's {theirs:.3f}")

    job = partial(factorise, 10 * options.epochs)
    theirs, ours = compare("NMF", job, partial(on_gemmkit, job), options.rounds)
    check(abs(ours / theirs - 1) < 1e-9, f"the error {ours:.4f} is NumPy's to nine digits")


if __name__ == "__main__":
    main()
