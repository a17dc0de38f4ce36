"""The offline search for one shape's best plan."""

import math
import time
import warnings
from collections.abc import Sequence
from itertools import islice

from gemmkit import _native
from gemmkit._tuning.contest import DUEL_TIMINGS, FINAL_TIMINGS, duel, fastest_first, seconds_of
from gemmkit._tuning.operands import Operands
from gemmkit._tuning.predict import Choices, rank
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.tables.table import TableEntry

_CHALLENGERS = 2


def pinned(operands: Operands, choices: Choices) -> dict[str, str | int]:
    """The choices with the order of their sum spelled out, so that no knob can change it."""
    plan = operands.plan(**choices)
    if plan.strict or plan.family.startswith("int") or operands.shape.activations:
        return dict(choices)  # Such a sum has only one order.
    return {"form": plan.form, "transposed": int(plan.transposed), **choices, "kc": plan.kc}


def warn_of_wrong_result(culprit: str, shape: Shape) -> None:
    message = f"The {culprit} gives a wrong result for {shape}, and is left out."
    warnings.warn(f"{message} Please report this as a bug.", RuntimeWarning, stacklevel=2)


def search(
    shape: Shape,
    top: int | None = 8,
    same_bits_as: Choices | None = None,
    deadline: float = math.inf,
    also: Sequence[Choices] = (),
) -> TableEntry:
    """Time the model's `top` candidates, or all, and those in `also`; and check the winner.

    With `same_bits_as`, only plans with the bits of those choices take part. `deadline` is in
    `time.monotonic()`; the entry's `top` tells how far the search came.
    """
    operands = Operands(shape)
    baseline = {name: x for name, x in (same_bits_as or {}).items() if name in ("form", "kc")}
    default = operands.plan(**baseline)
    start = time.monotonic()
    before = seconds_of(operands.bind(default))
    deadline -= (time.monotonic() - start) * (FINAL_TIMINGS + _CHALLENGERS * DUEL_TIMINGS)

    def may_win(choices: Choices) -> bool:
        return _native.required_gain(default, operands.plan(**choices), before) < math.inf

    favourites = [candidate.choices for candidate in rank(shape, top, same_bits_as)]
    if not all(map(may_win, favourites)):
        everything = (candidate.choices for candidate in rank(shape, None, same_bits_as))
        favourites = list(islice(filter(may_win, everything), top))
    candidates = [*also, *favourites]
    plans = [operands.plan(**choices) for choices in candidates]
    order = fastest_first([operands.bind(plan) for plan in plans], deadline)
    covered = top if len(order) == len(plans) else max(len(order) - len(also), 0)

    for place in islice(order, _CHALLENGERS):
        if plans[place] == default:
            break
        before, after, is_won = duel(operands, default, plans[place])
        winner = pinned(operands, candidates[place])
        if is_won and operands.is_right(operands.bind(operands.plan(**winner))):
            return TableEntry(shape, winner, before=before, after=after, top=covered)
        if is_won:
            warn_of_wrong_result(f"plan {winner}", shape)
    return TableEntry(shape, before=before, after=before, top=covered)
