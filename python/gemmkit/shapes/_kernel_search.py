"""Finds the fastest kernel of one section of a search space. None changes a bit of the result."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product
from pathlib import Path
from typing import Any

from gemmkit import _native
from gemmkit._plan import Plan
from gemmkit._tuning.judge import GAIN_TO_DROP_WORKERS, relative_times
from gemmkit._tuning.operands import Operands
from gemmkit._tuning.shape import Shape
from gemmkit.shapes._compiler import Compiler, Kernel
from gemmkit.shapes._predict import Candidate, Choices, rank
from gemmkit.shapes._search import warn_of_wrong_result
from gemmkit.shapes._space import Section
from gemmkit.shapes._variant import Axes, Template, Variant, signature_of, vocabulary

# What a change must gain to be built on. The time of several workers varies from minute to minute.
_MIN_GAIN, _MIN_SCHEDULE_GAIN = 1.005, 1.1
_BATCH = 24  # Kernels between two looks at the clock.
# The best value of each of these depends on the others.
_COUPLED = ("tile", "pack_a", "pack_b")
_SINGLE = tuple(axis for axis in Variant._fields if axis not in _COUPLED)
_MAX_SCHEDULES = 6
_CLOSE_SECOND = 1.15


@dataclass(frozen=True)
class Contender:
    """`plan` is that of `choices`, and runs the kernel."""

    kernel: Kernel
    choices: Choices
    plan: Plan


class Target:
    """A shape's operands, and the `tuned` plan that its kernels must equal and beat."""

    def __init__(self, shape: Shape, tuned: Choices) -> None:
        self.operands, self.tuned = Operands(shape), tuned
        self.plan = self.operands.plan(**tuned)

    def is_right(self, plan: Plan) -> bool:
        return self.operands.result_of(self.operands.bind(plan)).tobytes() == self._expected

    def host_plans(self, transposed: int) -> Iterator[Choices]:
        """Plans with the tuned one's bits that can run a kernel: itself, then the model's best.

        Raise ValueError, with the cause, if there is none.
        """
        options = [self.tuned] if self.plan.transposed == transposed else []
        options += [x.choices for x in self._ranked if x.plan["transposed"] == transposed]
        # Spelled out, so that no knob can change what the kernel takes for granted.
        pins = {} if self.plan.strict else {"form": self.plan.form, "kc": self.plan.kc}
        causes = []
        for choices in options:
            pinned = {**choices, **pins, "transposed": transposed}
            try:
                signature_of(self.operands.plan(**pinned))
            except ValueError as error:
                causes.append(str(error))
            else:
                yield pinned
        if len(causes) == len(options):
            raise ValueError(causes[0] if causes else "no plan has that orientation")

    def template(self, transposed: int) -> Template:
        plan = self.operands.plan(**next(self.host_plans(transposed)))
        return Template(signature_of(plan), vocabulary())

    def default_sections(self) -> list[Section]:
        """For the tuned orientation, and for the other if the model rates it highly.

        Raise ValueError, with the cause, if no kernel can be generated.
        """
        own = int(self.plan.transposed)
        close = [x for x in self._ranked if x.seconds < _CLOSE_SECOND * self._ranked[0].seconds]
        sections, causes = [], []
        for way in dict.fromkeys([own, *(int(x.plan["transposed"]) for x in close)]):
            try:
                axes = self.template(way).default_axes()
                sections.append(Section(self.operands.shape, way, dict(axes)))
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
    ratios = relative_times([target.operands.bind(contender.plan) for contender in field])
    order = sorted(range(len(field)), key=ratios.__getitem__)
    return [*(field[i] for i in order if ratios[i] * gain < ratios[0]), field[0]]


class KernelSearch:
    """Making one raises ValueError, with the place and the cause, for an impossible section."""

    def __init__(self, target: Target, section: Section) -> None:
        self._target, way = target, section.transposed
        self._way = int(target.plan.transposed) if way is None else way
        try:
            self._template = target.template(self._way)
        except ValueError as error:
            place = section.places.get("transposed") or section.places.get("", "The search space")
            raise ValueError(f"{place}: {section.shape} can have no kernel: {error}.") from None
        for axis, values in section.axes.items():
            for value in values:
                if cause := self._template.objection(axis, value):
                    raise ValueError(f"{section.places[axis]}: {axis} cannot be {value}: {cause}.")
        self._axes: Axes = {**self._template.default_axes(), **section.axes}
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
        alike = [x for x in field if x.plan.workers == best.plan.workers]
        fewer = [x for x in field if x.plan.workers < best.plan.workers]
        best = leaders(self._target, alike, _MIN_SCHEDULE_GAIN)[0]
        return leaders(self._target, [best, *fewer], GAIN_TO_DROP_WORKERS)[0]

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
