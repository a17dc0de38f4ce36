"""The best Plans of a product, by the native time model."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import gemmkit
from gemmkit import _native
from gemmkit._dtypes import FLOATS, INTEGERS
from gemmkit._plan import decode_choices, encode_choices, request_for
from gemmkit._text import PathLike
from gemmkit._tuning.operands import Operands
from gemmkit._tuning.shape import Shape, strides
from gemmkit._values import check_choice, check_flag, check_integer, type_name
from gemmkit.shapes._hardware import Hardware, find_hardware

# In the order of DType in csrc/core/types.h.
_DTYPES = ("float32", "float64", "float16", "bfloat16", *FLOATS[4:], *INTEGERS)

Choices = Mapping[str, str | int]
Matrix = tuple[int, int, int, int]


@dataclass(frozen=True)
class Candidate:
    """One way to compute a product.

    `choices` is what it takes out of the planner's hands, and is empty for the default Plan. `plan`
    has the fields of `gemmkit.plan(...).as_dict()`. `same_bits` tells whether the result is the
    default Plan's, bit for bit.
    """

    choices: dict[str, str | int]
    plan: dict[str, Any]
    seconds: float
    same_bits: bool


def _space(
    top: int | None, same_bits_as: Choices | None, fixed: Choices, routes: Iterable[str]
) -> tuple[Any, ...]:
    allowed = {check_choice("A route", route, _native.ROUTES) for route in routes}
    return (
        sys.maxsize if top is None else min(top, sys.maxsize),
        encode_choices(fixed),
        sum(1 << _native.ROUTES.index(route) for route in allowed),
        None if same_bits_as is None else encode_choices(same_bits_as),
    )


def _candidates(shape: Shape, ranked: Any) -> list[Candidate]:
    if ranked is NotImplemented:
        raise ValueError(f"There is no kernel for {shape}.")
    return [Candidate(decode_choices(forced), *rest) for forced, *rest in ranked]


def rank(x: Operands, top: int | None = None, bits: Choices | None = None) -> list[Candidate]:
    """As `predict`, for real operands. All sum as the Plan with the choices `bits` does."""
    call, space = request_for(x.a, x.b, x.c, x.options), _space(top, bits, {}, _native.ROUTES)
    ranked = _native.rank_plans(call.rules, call.a, call.b, call.c, call.options, space)
    return _candidates(x.shape, ranked)


def _operand(shape: Shape, name: str) -> Matrix:
    step, down, along = strides(shape, name)
    within = (0, 0) if shape.layout["abc".index(name)] == "p" else (down, along)
    return _DTYPES.index(getattr(shape, f"dtype_{name}")), *within, step


def _vector(axis: str, dtype: str) -> Matrix | None:
    return (_DTYPES.index(dtype), int(axis == "row"), int(axis == "col"), 0) if axis else None


def sketch_of(shape: Shape, threads: int) -> tuple[Any, ...]:
    """The product as csrc/bindings/sketch.cpp reads it, on `threads` unless it names its own."""
    a, b, c = (_operand(shape, name) for name in "abc")
    return (
        (shape.m, shape.n, shape.k, shape.batch_count),
        (a, (a[0], a[2], a[1], a[3]) if shape.symmetric else b, c),
        (shape.layout[0] == "p", shape.layout[1] == "p", shape.bits, shape.group),
        (
            _vector(shape.bias, "int32" if shape.scale else shape.dtype_c),
            (c[0], shape.n, 1, shape.m * shape.n) if shape.residual else None,
            _vector(shape.scale, "float32"),
            ("", *_native.ACTIVATIONS).index(shape.activation),
        ),
        (shape.symmetric, shape.beta, "a" in shape.zero_points, "b" in shape.zero_points),
        (shape.threads or threads, shape.strict),
    )


def predict(
    shape: Shape,
    *,
    top: int | None = 8,
    hardware: Hardware | PathLike | None = None,
    routes: Iterable[str] | None = None,
    fixed: Mapping[str, str | int] | None = None,
    same_bits: bool = False,
) -> list[Candidate]:
    """Return the `top` plans of a shape, or all for None, fastest first. Nothing is run.

    `hardware` is a Hardware or an argument of `find_hardware`. Every plan takes one of the
    `routes` and has the `fixed` choices; with `same_bits` it gives the default plan's result, bit
    for bit. The list is empty if no plan can.
    """
    if not isinstance(shape, Shape):
        raise TypeError(f"shape must be a Shape, not {type_name(shape)}.")
    if not isinstance(fixed, Mapping | None):
        raise TypeError(f"fixed must be a dict of choices, not {type_name(fixed)}.")
    space = _space(
        None if top is None else check_integer("top", top, 1),
        {} if check_flag("same_bits", same_bits) else None,
        fixed or {},
        _native.ROUTES if routes is None else [routes] if isinstance(routes, str) else routes,
    )
    target = hardware if isinstance(hardware, Hardware) else find_hardware(hardware)
    threads = gemmkit.get_num_threads() if hardware is None else target.cores
    return _candidates(shape, _native.rank_sketch(sketch_of(shape, threads), vars(target), space))
