"""Finds the fastest kernel of one section of a search space. None changes a bit of the result."""

import os
import statistics
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product
from pathlib import Path
from typing import Any

from gemmkit import _native
from gemmkit._plan import Plan
from gemmkit._tuning.contest import ROUNDS, SPAN
from gemmkit._tuning.judge import judge
from gemmkit._tuning.kernels.compiler import Compiler, Kernel
from gemmkit._tuning.kernels.space import Section
from gemmkit._tuning.kernels.variant import (
    Axes,
    Template,
    TileSize,
    Value,
    Variant,
    signature_of,
    vocabulary,
)
from gemmkit._tuning.operands import Operands
from gemmkit._tuning.predict import Candidate, Choices, rank
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.tables.search import warn_of_wrong_result
from gemmkit._tuning.timing import race

# What a change must gain to be built on. The time of several workers varies from minute to minute.
_MIN_GAIN = 0.005
_MIN_SCHEDULE_GAIN = 0.1
_BATCH = 24  # Kernels between two looks at the clock.
# The best value of each of these depends on the others.
_COUPLED = ("tile", "pack_a", "pack_b")
_SINGLE = tuple(axis for axis in Variant._fields if axis not in _COUPLED)
_MAX_SCHEDULES = 6
# The model cannot tell apart estimates within this ratio, so all of them are timed.
_CLOSE = 1.15
_MAX_ESTIMATED = 3  # Of one setting's values.
_MAX_UNESTIMATED = 2  # Of those that no built-in plan has, such as a larger tile.


@dataclass(frozen=True)
class Contender:
    """`plan` is that of `choices`, and runs the kernel."""

    kernel: Kernel
    choices: Choices
    plan: Plan


class Target:
    """A shape's operands, and the `tuned` plan that its kernels must equal and beat."""

    def __init__(self, shape: Shape, tuned: Choices) -> None:
        self.operands = Operands(shape)
        self.tuned = tuned
        self.plan = self.operands.plan(**tuned)

    def is_right(self, plan: Plan) -> bool:
        return self.operands.result_of(self.operands.bind(plan)).tobytes() == self._expected

    def host_plans(self, transposed: int) -> Iterator[Choices]:
        """Plans with the tuned one's bits that can run a kernel: itself, then the model's best.

        Raise ValueError, with the cause, if there is none.
        """
        options = [self.tuned] if self.plan.transposed == transposed else []
        options += [x.choices for x in self._ranked if x.plan["transposed"] == transposed]
        causes = []
        for choices in options:
            pinned = {**choices, **self._pins(transposed)}
            try:
                signature_of(self.operands.plan(**pinned))
            except ValueError as error:
                causes.append(str(error))
            else:
                yield pinned
        if len(causes) == len(options):
            raise ValueError(causes[0] if causes else "no plan has that orientation")

    def _pins(self, transposed: int) -> Choices:
        """Spelled out, so that no knob can change what a kernel takes for granted."""
        order = {} if self.plan.strict else {"form": self.plan.form, "kc": self.plan.kc}
        return {**order, "transposed": transposed}

    def default_axes(self, transposed: int) -> Axes:
        """A lean space, with the value of each axis first that the model likes best."""
        template = self.template(transposed)
        pins = {**self._pins(transposed), "workers": self.plan.workers, "streams_rhs": 0}
        largest_first = sorted(template.tiles(), key=lambda tile: -tile.rows * tile.cols)
        tiles = self._shortlist(
            {tile: {"tile_rows": tile.rows, "tile_cols": tile.cols} for tile in largest_first}, pins
        )
        assert isinstance(tiles[0], TileSize)
        others = template.options(tiles[0])
        return {"tile": tiles, **{x: self._shortlist(values, pins) for x, values in others.items()}}

    def _shortlist(
        self, values: Mapping[Value, Choices | None], pins: Choices
    ) -> tuple[Value, ...]:
        """The values whose estimates are close to the best, and then those without one."""
        seconds = {
            value: best.seconds
            for value, choices in values.items()
            if choices
            for best in rank(self.operands.shape, 1, fixed={**pins, **choices})
        }
        if not seconds:
            return tuple(values)[:_MAX_ESTIMATED]
        ranked = sorted(seconds, key=seconds.__getitem__)
        close = [value for value in ranked if seconds[value] <= _CLOSE * seconds[ranked[0]]]
        unknown = [value for value in values if value not in seconds]
        return (*close[:_MAX_ESTIMATED], *unknown[:_MAX_UNESTIMATED])

    def template(self, transposed: int) -> Template:
        plan = self.operands.plan(**next(self.host_plans(transposed)))
        return Template(signature_of(plan), vocabulary())

    def default_sections(self) -> list[Section]:
        """For the tuned orientation, and for the other if the model rates it highly.

        Raise ValueError, with the cause, if no kernel can be generated.
        """
        own = int(self.plan.transposed)
        close = [x for x in self._ranked if x.seconds < _CLOSE * self._ranked[0].seconds]
        sections = []
        causes = []
        for way in dict.fromkeys([own, *(int(x.plan["transposed"]) for x in close)]):
            try:
                sections.append(Section(self.operands.shape, way, dict(self.default_axes(way))))
            except ValueError as error:
                causes.append(error)
        if not sections:
            raise causes[0]
        return sections

    @cached_property
    def _ranked(self) -> list[Candidate]:
        return rank(self.operands.shape, bits=self.tuned)

    @cached_property
    def _expected(self) -> bytes:
        return self.operands.result_of(self.operands.bind(self.plan)).tobytes()


def leaders(target: Target, field: Sequence[Contender], gain: float = _MIN_GAIN) -> list[Contender]:
    """Those that beat the first by this `gain`, fastest first; and then the first."""
    if len(field) < 2:
        return list(field)
    first, *others = field
    times = race([target.operands.bind(contender.plan) for contender in field], ROUNDS, SPAN)
    winners = []
    for other, rounds in zip(others, times[1:], strict=True):
        required = gain
        if other.plan.workers != first.plan.workers:
            seconds = statistics.median(times[0])
            required = max(gain, _native.required_gain(first.plan, other.plan, seconds))
        if (verdict := judge([(times[0], rounds)], required)).is_faster:
            winners.append((verdict.speedup, other))
    return [*(other for _, other in sorted(winners, key=lambda pair: -pair[0])), first]


def possible_part(target: Target, section: Section) -> Section | None:
    """The section without what no kernel can have, each with a warning; None if nothing is left.

    A space outlives the plans that it was written for.
    """

    def warn(setting: str, text: str) -> None:
        place = section.places.get(setting) or section.places.get("", "The search space")
        warnings.warn(f"{place}: {text}.", RuntimeWarning, stacklevel=2)

    way = int(target.plan.transposed) if section.transposed is None else section.transposed
    try:
        template = target.template(way)
    except ValueError as error:
        warn("transposed", f"ignoring this section, which can have no kernel: {error}")
        return None
    axes = {}
    for axis, values in section.axes.items():
        causes = {value: template.objection(axis, value) for value in values}
        for value in filter(causes.get, values):
            warn(axis, f"ignoring {axis} = {value}: {causes[value]}")
        if possible := tuple(value for value in values if not causes[value]):
            axes[axis] = possible
    return Section(section.shape, way, axes)


class KernelSearch:
    """Of a section that is all possible."""

    def __init__(self, target: Target, section: Section) -> None:
        self._target = target
        self._way = section.transposed or 0
        self._template = target.template(self._way)
        is_whole = len(section.axes) == len(Variant._fields)
        self._axes: Axes = {**({} if is_whole else target.default_axes(self._way)), **section.axes}
        self._host = next(target.host_plans(self._way))
        self._libraries: dict[Kernel, Path] = {}
        self._seen: set[Variant] = set()
        self._leaders: list[Contender] = []

    @property
    def tried(self) -> int:
        return len(self._libraries)

    def run(self, compiler: Compiler, exhaustive: bool, deadline: float) -> Contender | None:
        """Try every variant; or the coupled axes, each other axis, and then all gains together."""

        def attempt(variants: Iterable[Variant]) -> None:
            unseen = self._unseen(variants)
            while time.monotonic() < deadline and (batch := list(islice(unseen, _BATCH))):
                if contenders := self._build(compiler, batch):
                    self._leaders = leaders(self._target, [*self._leaders[:1], *contenders])

        point: dict[str, Any] = {axis: values[0] for axis, values in self._axes.items()}
        attempt(self._grid(point, Variant._fields if exhaustive else _COUPLED))
        if not self._leaders:
            return None
        if not exhaustive:
            start = self._leaders[0].kernel.variant
            del self._leaders[1:]
            point |= {axis: getattr(start, axis) for axis in _COUPLED}
            attempt(variant for axis in _SINGLE for variant in self._grid(point, [axis]))
            for leader in reversed(self._leaders):
                changes = leader.kernel.variant._asdict().items() - start._asdict().items()
                point |= dict(changes)
            attempt([Variant(**point)])
        best = self._leaders[0]
        field = [best, *islice(self._other_schedules(best), _MAX_SCHEDULES)]
        return leaders(self._target, field, _MIN_SCHEDULE_GAIN)[0]

    def _grid(self, point: dict[str, Any], axes: Sequence[str]) -> Iterator[Variant]:
        for values in product(*(self._axes[axis] for axis in axes)):
            changes: dict[str, Any] = dict(zip(axes, values, strict=True))
            yield Variant(**point | changes)

    def _unseen(self, variants: Iterable[Variant]) -> Iterator[Variant]:
        for variant in map(self._template.simplified, variants):
            if variant not in self._seen:
                self._seen.add(variant)
                yield variant

    def _build(self, compiler: Compiler, variants: list[Variant]) -> list[Contender]:
        kernels = compiler.compile([(self._template, variant) for variant in variants])
        self._libraries |= dict.fromkeys(kernels, compiler.link(kernels))
        entered = (self._enter(kernel, self._host) for kernel in kernels)
        return [contender for contender in entered if contender and self._is_right(contender)]

    def _enter(self, kernel: Kernel, choices: Choices) -> Contender | None:
        plan = self._target.operands.plan(**choices)
        fits = _native.adopt_kernel(plan, os.fsencode(self._libraries[kernel]), kernel.name)
        return Contender(kernel, choices, plan) if fits else None

    def _is_right(self, contender: Contender) -> bool:
        if not (is_right := self._target.is_right(contender.plan)):
            warn_of_wrong_result(f"kernel {contender.kernel.variant}", self._target.operands.shape)
        return is_right

    def _other_schedules(self, best: Contender) -> Iterator[Contender]:
        """A faster kernel may want fewer workers or another grid of tasks."""

        def grid(plan: Plan) -> tuple[int, ...]:
            return plan.workers, plan.tasks, plan.mc, plan.nc

        seen = {grid(best.plan)}
        fewer = {**self._host, "workers": max(1, best.plan.workers // 2)}
        for choices in (fewer, *self._target.host_plans(self._way)):
            contender = self._enter(best.kernel, choices)
            if not contender or contender.plan.workers > best.plan.workers:
                continue
            if grid(contender.plan) not in seen:
                seen.add(grid(contender.plan))
                if self._is_right(contender):
                    yield contender
