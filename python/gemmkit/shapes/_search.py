"""The offline search for one shape's best plan."""

import dataclasses
import math
import time
import warnings
from collections.abc import Sequence

from gemmkit._settings import get_num_threads, untuned
from gemmkit._tuning import judge
from gemmkit._tuning.operands import Operands
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.timing import Thunk, seconds_per_call
from gemmkit.shapes._predict import Choices, rank
from gemmkit.shapes._table import TableEntry

_FINALISTS = 4
_CHALLENGERS = 2
# Workers that are awake in a search may be asleep in the program, and waking one takes this long.
_MIN_TIME_TO_SHARE = 10e-6


def with_threads(shape: Shape) -> Shape:
    """A shape that names no number of threads is tuned for the present one."""
    return shape if shape.threads else dataclasses.replace(shape, threads=get_num_threads())


def pinned(operands: Operands, choices: Choices) -> dict[str, str | int]:
    """The choices with the order of their sum spelled out, so that no knob can change it."""
    plan = operands.plan(**choices)
    if plan.strict or plan.family.startswith("int"):
        return dict(choices)
    return {"form": plan.form, "transposed": int(plan.transposed), **choices, "kc": plan.kc}


def warn_of_wrong_result(culprit: str, shape: Shape) -> None:
    message = f"The {culprit} gives a wrong result for {shape}, and is left out."
    warnings.warn(f"{message} Please report this as a bug.", RuntimeWarning, stacklevel=2)


class _PlanSearch:
    def __init__(self, shape: Shape, baseline: Choices, deadline: float) -> None:
        self.operands = Operands(shape)
        self.default = self.operands.plan(**baseline)
        start = time.monotonic()
        self.before = seconds_per_call(self.operands.bind(self.default), judge.SPAN)
        timing = time.monotonic() - start
        # The last timing of the screen, the final and every challenger's duel have to fit too.
        cold_calls = 2 * judge.COLD_ROUNDS * judge.cold_copies(shape, self.before)
        duel = 6 * judge.DUEL_ROUNDS * timing + cold_calls * shape.seconds / max(shape.count, 1)
        final = _FINALISTS * judge.RANKING_ROUNDS * timing
        self.deadline = deadline - timing - final - _CHALLENGERS * duel

    def bind(self, choices: Choices) -> Thunk:
        return self.operands.bind(self.operands.plan(**choices))

    def candidates(self, top: int | None, same_bits_as: Choices | None) -> Sequence[Choices]:
        threads = self.operands.shape.threads
        max_workers = self.default.workers if self.before < _MIN_TIME_TO_SHARE else threads
        ranked = rank(self.operands.shape, top if max_workers >= threads else None, same_bits_as)
        return [one.choices for one in ranked if one.plan["workers"] <= max_workers][:top]

    def screen(self, candidates: Sequence[Choices]) -> list[float]:
        """One short timing each, of as many as there is time for."""
        in_time = (choices for choices in candidates if time.monotonic() <= self.deadline)
        return [seconds_per_call(self.bind(choices), judge.SPAN) for choices in in_time]

    def finalists(self, candidates: Sequence[Choices], times: list[float]) -> list[Choices]:
        """Halve the field until few are left, and return those, best first."""
        best = dict(enumerate(times))  # The least time of each, since noise only ever adds time.
        field = sorted(best, key=best.__getitem__)[: max(_FINALISTS, len(best) // 8)]
        while len(field) > _FINALISTS:
            again = self.screen([candidates[i] for i in field])
            best |= {i: min(best[i], seconds) for i, seconds in zip(field, again, strict=False)}
            field = sorted(field, key=best.__getitem__)[: max(_FINALISTS, len(field) // 2)]
        final = judge.relative_times([self.bind(candidates[i]) for i in field])
        return [candidates[i] for _, i in sorted(zip(final, field, strict=True))]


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
    shape = with_threads(shape)
    with untuned():
        baseline = {x: y for x, y in (same_bits_as or {}).items() if x in ("form", "kc")}
        state = _PlanSearch(shape, baseline, deadline)
        candidates = [*also, *state.candidates(top, same_bits_as)]
        times = state.screen(candidates)
        covered = top if len(times) == len(candidates) else max(len(times) - len(also), 0)
        operands, before = state.operands, state.before
        for choices in state.finalists(candidates, times)[:_CHALLENGERS]:
            if not choices:
                break
            winner = pinned(operands, choices)
            before, after, is_won = judge.duel(operands, state.default, operands.plan(**choices))
            if is_won and operands.is_right(state.bind(winner)):
                return TableEntry(shape, winner, before=before, after=after, top=covered)
            if is_won:
                warn_of_wrong_result(f"plan {winner}", shape)
        return TableEntry(shape, before=before, after=before, top=covered)
