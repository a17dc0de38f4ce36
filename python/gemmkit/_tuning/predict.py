"""The best Plans of a product, by the native cost model."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import gemmkit
from gemmkit import _native
from gemmkit._plan import check_choices
from gemmkit._text import PathLike
from gemmkit._tuning.hardware import Hardware, find_hardware
from gemmkit._tuning.shape import Shape
from gemmkit._values import check_choice, check_flag, check_integer, type_name

Choices = Mapping[str, str | int]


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


def rank(
    shape: Shape,
    top: int | None = None,
    bits: Choices | None = None,
    hardware: Hardware | None = None,
    fixed: Choices | None = None,
    routes: Iterable[str] = _native.ROUTES,
) -> list[Candidate]:
    """As `predict`, but all sum as the Plan with the choices `bits` does."""
    allowed = {check_choice("A route", route, _native.ROUTES) for route in routes}
    ranked = _native.rank_plans(
        shape.record(),
        vars(hardware) if hardware else None,
        hardware.cores if hardware else gemmkit.get_num_threads(),
        sys.maxsize if top is None else min(top, sys.maxsize),
        check_choices(fixed or {}),
        sum(1 << _native.ROUTES.index(route) for route in allowed),
        None if bits is None else check_choices(bits),
    )
    return [Candidate(*fields) for fields in ranked]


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
    return rank(
        shape,
        None if top is None else check_integer("top", top, 1),
        {} if check_flag("same_bits", same_bits) else None,
        hardware if isinstance(hardware, Hardware | None) else find_hardware(hardware),
        fixed,
        _native.ROUTES if routes is None else [routes] if isinstance(routes, str) else routes,
    )
