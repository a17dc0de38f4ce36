"""The true values of the smooth activations, and errors in units in the last place."""

import math

import mpmath
import numpy as np

SMOOTH = ("gelu", "gelu_tanh", "silu", "sigmoid", "tanh")


def _formula(name, x, library, number):
    def sigmoid(t):
        small = library.exp(-abs(t))
        return (1 if t >= 0 else small) / (1 + small)

    if name == "gelu":
        return x * library.erfc(-x / library.sqrt(2)) / 2
    if name == "gelu_tanh":
        return x * sigmoid(library.sqrt(8 / library.pi) * (x + number("0.044715") * x**3))
    if name == "tanh":
        return library.tanh(x)
    return sigmoid(x) * (x if name == "silu" else 1)


def exact(name, x):
    """Return the values as two float64 arrays whose sum is far more precise than x's type."""
    if x.dtype == np.float32:
        return np.array([_formula(name, v, math, float) for v in x.tolist()]), 0
    with mpmath.workprec(100):
        values = [_formula(name, mpmath.mpf(v), mpmath, mpmath.mpf) for v in x.tolist()]
        return np.array([(float(v), float(v - float(v))) for v in values]).T


def ulp_errors(result, high, low=0):
    """A zero counts as right for any value under twice the least normal number."""
    limits = np.finfo(result.dtype)
    exponents = np.frexp(np.maximum(abs(high), limits.tiny))[1]
    errors = np.ldexp(abs(result - high - low), limits.nmant + 1 - exponents)
    return np.where((result == 0) & (abs(high) < 2 * limits.tiny), 0, errors)
