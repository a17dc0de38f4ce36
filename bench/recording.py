"""Recorded times of many plans on one CPU. Any machine can replay the planner against them."""

import json
import lzma
import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import gemmkit
from bench.cases import BenchmarkError
from gemmkit import _native
from gemmkit._files import write_atomically
from gemmkit._host import describe_host

VERSION = 2
FITTED_PROFILES = ("icelake", "zen2", "zen3", "zen4", "zen5")
Numbers = Mapping[str, float]
Times = tuple[int, int]  # Nanoseconds in a loop and in a program.


PROGRAM_WEIGHT = 2 / 3


def cost(rounds: Sequence[Times]) -> float:
    """The logarithm of a plan's time."""
    return statistics.fmean(
        (1 - PROGRAM_WEIGHT) * math.log(loop) + PROGRAM_WEIGHT * math.log(program)
        for loop, program in rounds
    )


class Problem(NamedTuple):
    shape: str  # As a log of shapes has it.
    plans: dict[int, list[Times]]  # Each round's, by the plan's digest.
    again: dict[
        int, list[Times]
    ]  # The usual plan and its best rival afresh, if that seemed to win.


@dataclass(frozen=True)
class Recording:
    cpu: str
    profile: str
    isa: str
    caches: list[int]
    cpus: int
    problems: list[Problem]

    @classmethod
    def of_this_machine(cls, problems: list[Problem]) -> "Recording":
        info, cpus = gemmkit.info(), describe_host().logical_cores
        caches = [info["caches"][level] for level in ("l1d", "l2", "l3")]
        return cls(_native.cpu_name(), info["cpu_profile"], info["isa"], caches, cpus, problems)

    @classmethod
    def read(cls, path: Path) -> "Recording":
        try:
            fields = json.loads(lzma.decompress(path.read_bytes()))
            if (version := fields.pop("version")) != VERSION:
                raise BenchmarkError(f"{path} has format {version}, not {VERSION}")
            problems = [
                Problem(shape, *({int(digest): x[digest] for digest in x} for x in timings))
                for shape, *timings in fields.pop("problems")
            ]
            return cls(**fields, problems=problems)
        except (lzma.LZMAError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise BenchmarkError(f"{path} is not a recording: {error!r}") from None

    def write(self, path: Path) -> None:
        text = json.dumps({"version": VERSION, **asdict(self)})
        write_atomically(path, lzma.compress(text.encode()))

    def replay(self, numbers: Numbers) -> list[int]:
        """The digest of the plan that these numbers give each problem."""
        shapes = [problem.shape for problem in self.problems]
        return _native.replay(shapes, self.isa, *self.caches, self.cpus, numbers)


def neighbours(name: str, numbers: Numbers) -> list[float]:
    """The values worth trying: half and twice the present one, and those of other CPUs."""
    value = numbers[name]
    values = {_native.cpu_numbers(profile)[name] for profile in FITTED_PROFILES}
    if math.isfinite(value):
        # A count of 1 has no half.
        values |= {2 * value, value / 2 if value != 1 or name.endswith(_SHARES) else value}
    return sorted(values - {value})


_SHARES = ("_l1", "_l2", "_l3", "_fast", "_factor", "_cycles", "_work", "_wait")
