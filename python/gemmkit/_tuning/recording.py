"""A recording: the times of many plans of many shapes on one machine, and its stored form."""

import json
import lzma
import math
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from gemmkit._files import write_atomically
from gemmkit._host import Host
from gemmkit._text import read_text
from gemmkit._tuning.judge import judge
from gemmkit._tuning.shape import Shape, from_short

FORMAT = "gemmkit-route-timings"
VERSION = 2
_MAX_BYTES = 128 << 20


@dataclass
class TimedPlan:
    """One plan, and its seconds in each round. One that fell far behind has only the first rounds.

    `fields` are those of `Plan.as_dict()`. `choices` force the plan, and spell out as much of it as
    choices can; they are None if only another value of a knob leads to it.
    """

    choices: dict[str, str | int] | None
    fields: dict[str, Any]
    loop: list[float] = field(default_factory=list)
    program: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> list[float]:
        """Of each round: the geomean of its times in a loop and in a program, if it has both."""
        if not (self.loop and self.program):
            return self.loop or self.program
        return [math.sqrt(x * y) for x, y in zip(self.loop, self.program, strict=True)]


@dataclass
class TimedShape:
    """The first plan is the planner's choice, and has played every round."""

    shape: Shape
    plans: list[TimedPlan]
    thresholds: dict[str, list[int]]  # The place of the plan that each value of each knob gives.

    def speedups(self) -> list[float]:
        """Of each plan over the planner's choice."""
        usual = self.plans[0].seconds
        return [judge([(usual, plan.seconds)], 0).speedup for plan in self.plans]

    def regret(self) -> float:
        """The time of the planner's choice over that of the best plan."""
        return max(self.speedups())


@dataclass
class Recording:
    created: str
    host: Host
    hardware: dict[str, Any]  # The fields of a hardware file.
    knobs: dict[str, int]  # Their values during the recording.
    thresholds: dict[str, list[int]]  # The values that were tried of some knobs, ascending.
    other_work: list[int]  # The bytes that "a program" touched between two calls.
    drift_before: dict[str, float]  # The seconds of a few products, before and after all others.
    drift_after: dict[str, float]
    rows: list[TimedShape]

    def write(self, path: Path) -> None:
        """As JSON, which is compressed if the name ends in .xz."""
        fields = {"format": FORMAT, "version": VERSION, **asdict(self)}
        for stored, row in zip(fields["rows"], self.rows, strict=True):
            stored["shape"] = row.shape.fields()
        data = (json.dumps(fields) + "\n").encode()
        write_atomically(path, lzma.compress(data) if path.suffix == ".xz" else data)

    @staticmethod
    def read(path: Path) -> "Recording":
        """Raise ValueError, with the file and the cause, for anything but an intact recording."""
        text = _decompress(path) if path.suffix == ".xz" else read_text(path, _MAX_BYTES)
        try:
            fields = json.loads(text)
            if not isinstance(fields, dict) or fields.pop("format", None) != FORMAT:
                raise ValueError("it does not hold timings of gemmkit's")
            if (version := fields.pop("version", None)) not in (1, VERSION):
                raise ValueError(f"it has format version {version!r:.40}, not 1 or {VERSION}")
            return _checked(_from_fields(_upgraded(fields) if version == 1 else fields))
        except (AttributeError, LookupError, RecursionError, TypeError) as error:
            raise ValueError(f"{path}: it is damaged ({error!r:.200}).") from None
        except ValueError as error:
            raise ValueError(f"{path}: {error!s:.200}.") from None


def _decompress(path: Path) -> bytes:
    try:
        with lzma.open(path) as file:
            data = file.read(_MAX_BYTES + 1)
    except (EOFError, lzma.LZMAError) as error:
        raise ValueError(f"{path}: it is damaged ({error}).") from None
    if len(data) > _MAX_BYTES:
        raise ValueError(f"{path}: it expands to more than the limit of {_MAX_BYTES:,} bytes.")
    return data


def _from_fields(fields: dict[str, Any]) -> Recording:
    rows = [
        TimedShape(Shape(**row["shape"]), [TimedPlan(**x) for x in row["plans"]], row["thresholds"])
        for row in fields["rows"]
    ]
    fields |= {"host": Host(**fields["host"]), "rows": rows}
    return Recording(**fields)


def _upgraded(fields: dict[str, Any]) -> dict[str, Any]:
    """Version 1 has times in a loop alone, a plan as its repr, and the plan of each route."""
    for row in fields["rows"]:
        row["shape"] = from_short(**row["shape"]).fields()
        row["plans"] = []
        for arm in row["arms"]:
            pairs = re.findall(r"(\w+)='?(\w+)", arm["plan"])
            plan = {name: _value_of(text) for name, text in pairs} | {"route": arm["route"]}
            row["plans"].append({"choices": None, "fields": plan, "loop": arm["seconds"]})
        for route, place in row["routes"].items():
            row["plans"][place]["choices"] = {"route": route}
        row["plans"][0]["choices"] = {}
    for name in ("drift_before", "drift_after"):
        fields[name] = {probe.replace(" nn", " C/C/C"): x for probe, x in fields[name].items()}
    return fields | {"hardware": {}, "other_work": []}


def _value_of(text: str) -> str | int:
    return int(text) if text.isdecimal() else {"True": True, "False": False}.get(text, text)


def _checked(recording: Recording) -> Recording:
    times = [*recording.drift_before.values(), *recording.drift_after.values()]
    fits = [
        bool(recording.rows),
        recording.drift_before.keys() == recording.drift_after.keys(),
        *(recording.knobs[knob] in values for knob, values in recording.thresholds.items()),
    ]
    for row in recording.rows:
        for plan in row.plans:
            times += plan.loop + plan.program
            fits.append(2 <= len(plan.loop) <= len(row.plans[0].loop))
            fits.append(len(plan.program) == len(plan.loop) * bool(recording.other_work))
            fits.append(isinstance(plan.fields["route"], str))
        for knob, values in recording.thresholds.items():
            places = row.thresholds[knob]
            fits.append(len(places) == len(values))
            fits.append(all(type(x) is int and 0 <= x < len(row.plans) for x in places))
        fits.append(bool(row.plans))
    if not all(fits) or not all(1e-12 < seconds < 1e6 for seconds in times):
        raise ValueError("it is damaged (its parts do not fit each other)")
    return recording
