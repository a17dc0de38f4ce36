"""Fit the constants of the activations and print csrc/kernel/activation_constants.h.

    python tools/fit_activations.py | clang-format > csrc/kernel/activation_constants.h

Needs mpmath. The constants are part of the definition of strict mode, so this script records where
they came from: other constants would change the bits of results.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mpmath import mp

Real = Any  # mpmath has no type annotations.
NODES = 120
ROUNDS = 30


@dataclass(frozen=True)
class Format:
    """A floating-point type, and the degrees that reach its precision."""

    name: str
    suffix: str
    precision: int
    exponent_bias: int
    short_bits: int  # Few enough that a product with an exponent is exact.
    decay_degree: int
    gaussian_degree: int
    tail_degree: int
    weighted_headroom: int  # About the binary logarithm of the largest x with a normal x * exp(-x).


FORMATS = (
    Format("float", "f", 24, 127, 15, 5, 4, 4, 6),
    Format("double", "", 53, 1023, 40, 10, 10, 10, 9),
)
GELU_HEADROOM = -2


def rounded(x: Real, bits: int) -> Real:
    """Round x to this many significant bits."""
    with mp.workprec(bits):
        return +x


def chebyshev_nodes(low: Real, high: Real) -> list[Real]:
    """Points that crowd towards both ends of an interval."""
    return [low + (high - low) * mp.sinpi((i + 0.5) / (2 * NODES)) ** 2 for i in range(NODES)]


def fit(
    function: Callable[[Real], Real], nodes: Sequence[Real], above: int, below: int
) -> tuple[list[Real], list[Real]]:
    """Fit P / Q of these degrees, exact at 0, for the least maximum relative error.

    Each round solves a linear least-squares problem, then gives more weight to the nodes with
    more error (Lawson's algorithm). Coefficients are returned constant term first.
    """
    origin = function(mp.zero)
    values = [function(x) for x in nodes]
    weights = [mp.one] * len(nodes)
    denominators = [(1 + abs(x)) ** below for x in nodes]
    terms = [
        [x**i for i in range(1, above + 1)] + [-y * x**i for i in range(1, below + 1)]
        for x, y in zip(nodes, values, strict=True)
    ]
    for _ in range(ROUNDS):
        scales = [
            mp.sqrt(w) / (y * d) for w, y, d in zip(weights, values, denominators, strict=True)
        ]
        columns = [
            [term * scale for term, scale in zip(column, scales, strict=True)]
            for column in zip(*terms, strict=True)
        ]
        target = [(y - origin) * scale for y, scale in zip(values, scales, strict=True)]
        gram = [[mp.fdot(left, right) for right in columns] for left in columns]
        solution = list(mp.lu_solve(gram, [mp.fdot(column, target) for column in columns]))
        p, q = [origin, *solution[:above]], [mp.one, *solution[above:]]
        denominators = [mp.polyval(q[::-1], x) for x in nodes]
        errors = [
            abs(mp.polyval(p[::-1], x) / (d * y) - 1)
            for x, y, d in zip(nodes, values, denominators, strict=True)
        ]
        weights = [w * error / max(errors) for w, error in zip(weights, errors, strict=True)]
    print(f"degrees {above}/{below}: relative error {mp.nstr(max(errors), 2)}", file=sys.stderr)
    return p, q


def fit_decay(rate: Real, degree: int) -> list[Real]:
    """Fit q in exp(-rate * r) = 1 + r * q(r), over half a halving either side of 0."""
    reach = mp.ln2 / rate * 0.5005
    nodes = chebyshev_nodes(-reach, reach)
    return fit(lambda r: mp.expm1(-rate * r) / r if r else -rate, nodes, degree, 0)[0]


def constants(form: Format) -> dict[str, Real | list[Real]]:
    """Every real constant of one type, by its name in the header."""
    ln2_short = rounded(mp.ln2, form.short_bits)
    linear = mp.sqrt(8 / mp.pi)
    cubic = linear * mp.mpf("0.044715")
    linear_short, cubic_high = rounded(linear, form.short_bits), rounded(cubic, form.precision)
    weighted_limit = (form.exponent_bias + form.weighted_headroom) * mp.ln2

    # The Gaussian halves whenever a^2 grows by 2 * ln2_short; the tail makes up the difference.
    rate = mp.ln2 / (2 * ln2_short)
    gelu_limit = mp.sqrt((form.exponent_bias + GELU_HEADROOM) * 2 * ln2_short)
    nodes = [mp.expm1(x) for x in chebyshev_nodes(0, mp.log1p(gelu_limit))]
    numerator, denominator = fit(
        lambda a: mp.ncdf(-a) * mp.exp(rate * a * a) / 2**GELU_HEADROOM,
        nodes,
        form.tail_degree,
        form.tail_degree + 1,
    )
    return {
        "log2_e": 1 / mp.ln2,
        "ln2_short": ln2_short,
        "ln2_rest": mp.ln2 - ln2_short,
        "decay": fit_decay(mp.one, form.decay_degree),
        "sigmoid_limit": form.exponent_bias * mp.ln2,
        "silu_limit": weighted_limit,
        "gelu_tanh_limit": mp.findroot(lambda a: a * (linear + cubic * a * a) - weighted_limit, 10),
        "linear_short": linear_short,
        "linear_rest": linear - linear_short,
        "cubic": cubic_high,
        "cubic_rest": cubic - cubic_high,
        "gelu_limit": gelu_limit,
        "gaussian": fit_decay(rate, form.gaussian_degree),
        "tail_numerator": numerator,
        "tail_denominator": denominator,
    }


def literal(x: Real, form: Format) -> str:
    """The nearest value of the type, as a hexadecimal C++ literal."""
    digits, exponent = float(rounded(x, form.precision)).hex().split("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}{form.suffix}"


def main() -> None:
    """Print the header."""
    mp.dps = 120
    print("// Written by tools/fit_activations.py. Polynomials have their constant term first.")
    print("#pragma once\n\nnamespace gemmkit {\n\ntemplate <class T>\nstruct ActivationConstants;")
    for form in FORMATS:
        print(f"\ntemplate <>\nstruct ActivationConstants<{form.name}> {{")
        print(f"static constexpr int fraction_bits = {form.precision - 1};")
        print(f"static constexpr int exponent_bias = {form.exponent_bias};")
        print(f"static constexpr int weighted_headroom = {form.weighted_headroom};")
        print(f"static constexpr int gelu_headroom = {GELU_HEADROOM};")
        for name, value in constants(form).items():
            if isinstance(value, list):
                items = ", ".join(literal(x, form) for x in value)
                print(f"static constexpr {form.name} {name}[] = {{{items}}};")
            else:
                print(f"static constexpr {form.name} {name} = {literal(value, form)};")
        print("};")
    print("\n}  // namespace gemmkit")


if __name__ == "__main__":
    main()
