"""The activations: their errors, their limits, their recorded bits, and fusion on every path."""

import hashlib

import numpy as np
import pytest

from gemmkit import _native
from support.activations import SMOOTH, exact, ulp_errors
from support.cases import Case
from support.compare import assert_same_bits
from support.definition import ROUNDINGS, apply_activation, float_mode
from support.paths import cases

DTYPES = ["float32", "float64"]
MOST_ULP = {"gelu": 9, "gelu_tanh": 4, "silu": 4, "sigmoid": 3, "tanh": 3}
OPTIONS = {"leaky_relu": {"slope": 0.3}, "clamp": {"low": -0.7, "high": 1.1}}

# Strict mode promises these bits for ever, on every processor.
DIGESTS = {
    ("gelu", "float32"): "da6b6a138fffe572",
    ("gelu", "float64"): "4d7ace4172d9c081",
    ("gelu_tanh", "float32"): "b600b72e92e3bcaf",
    ("gelu_tanh", "float64"): "743e4b7057e52293",
    ("silu", "float32"): "fb85f88d58434b7f",
    ("silu", "float64"): "6d1fdaca28aba771",
    ("sigmoid", "float32"): "8eba8a22b61cbb9d",
    ("sigmoid", "float64"): "492fba4a4fa81514",
    ("tanh", "float32"): "6c8e6b9aca59029b",
    ("tanh", "float64"): "88995b9568ab65df",
}


def arguments(dtype, count):
    """Spread over every magnitude that matters, by arithmetic that is the same everywhere."""
    unit = np.arange(count) * 2654435761 % 2**31 / 2**30 - 1
    reaches = np.array([1e-30, 1e-3, 0.5, 2, 5, 14, 40, 100, 750])
    return (unit * reaches[np.arange(count) % len(reaches)]).astype(dtype)


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize(("dtype", "count"), [("float32", 30_000), ("float64", 900)])
def test_error_in_ulp(name, dtype, count):
    x = arguments(dtype, count)
    assert ulp_errors(apply_activation(name, x), *exact(name, x)).max() <= MOST_ULP[name]


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize("dtype", DTYPES)
def test_bits_in_strict_mode_are_those_recorded(name, dtype):
    result = apply_activation(name, arguments(dtype, 20_000), strict=True)
    assert hashlib.sha256(result.tobytes()).hexdigest()[:16] == DIGESTS[name, dtype]


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_nan_infinities_and_huge_arguments(dtype, rounding):
    huge = np.finfo(dtype).max
    x = np.array([np.nan, -np.inf, -huge, -1e4, 1e4, huge, np.inf], dtype)
    ramp = [np.nan, 0, 0, 0, *x[4:]]
    limits = {
        **dict.fromkeys(("relu", "gelu", "gelu_tanh", "silu"), ramp),
        "leaky_relu": [np.nan, -np.inf, -huge / 2, -5e3, *x[4:]],
        "clamp": [np.nan, -2, -2, -2, 3, 3, 3],
        "sigmoid": [np.nan, 0, 0, 0, 1, 1, 1],
        "tanh": [np.nan, -1, -1, -1, 1, 1, 1],
    }
    options = {"leaky_relu": {"slope": 0.5}, "clamp": {"low": -2, "high": 3}}
    with float_mode(rounding):
        results = {name: apply_activation(name, x, **options.get(name, {})) for name in limits}
        flat = apply_activation("leaky_relu", x, slope=0)
    for name in _native.ACTIVATIONS:
        np.testing.assert_array_equal(results[name], limits[name], name)
    np.testing.assert_array_equal(flat, ramp)


@pytest.mark.parametrize("rounding", ROUNDINGS[1:])
@pytest.mark.parametrize("name", SMOOTH)
def test_other_rounding_modes_cost_little_accuracy(name, rounding):
    x = arguments("float32", 3000)
    with float_mode(rounding):
        result = apply_activation(name, x)
    assert ulp_errors(result, *exact(name, x)).max() <= 2 * MOST_ULP[name]
    assert name not in ("sigmoid", "tanh") or abs(result).max() == 1


@pytest.mark.parametrize("name", _native.ACTIVATIONS)
def test_each_activation_is_applied_once_on_every_path(name):
    for case in cases("f32", activation=name, **OPTIONS.get(name, {})):
        case.check(threads=2)
    Case("f64", (9, 600, 21), activation=name, **OPTIONS.get(name, {})).check()


@pytest.mark.parametrize("kind", ["f32", "f64"])
def test_bias_and_relu_have_the_bits_of_the_separate_steps(kind):
    for case in cases(kind):
        product = case.run()
        bias = case.random(product.shape[-1:], product.dtype)
        case.options.update(bias=bias, activation="relu")
        assert_same_bits(case.run(), np.maximum(product + bias, 0), case.description)


def test_a_residual_broadcasts():
    for shape in ((), (7,), (5, 1), (5, 7), (3, 1, 7), (2, 1, 5, 7)):
        for stacks in (((2, 3), ()), ((), (2, 3)), ((2, 1), (3,))):
            case = Case("f32", (5, 4, 7), stacks=stacks)
            case.options["residual"] = case.rng.standard_normal(shape, np.float32)
            case.check()
