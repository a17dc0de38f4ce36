"""Processors as the cost model sees them: this one, a built-in one, or one from a JSON file."""

import dataclasses
import json
import os
import re
from dataclasses import dataclass
from numbers import Real
from typing import Any

from gemmkit import _native
from gemmkit._text import (
    PathLike,
    check_version,
    decode_json,
    located,
    plain,
    read_text,
    suggestion,
)
from gemmkit._values import check_choice, check_flag, check_integer, listed, type_name

VERSION = 2
_VERSION_KEY = "gemmkit_hardware"
_MAX_BYTES = 1 << 16
_NUMBER_OR_TRUTH = re.compile(r"(0|[1-9][0-9]*)(\.[0-9]+)?(e[+-]?[0-9]+)?|true|false")


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """What the cost model knows of a processor. docs/shapes.md describes every field.

    Rates are those of one core, but for `total_memory_gbps`. A cache of 0 bytes is of unknown size.
    """

    isa: str
    cores: int
    cores_per_l3: int
    l1d_bytes: int
    l2_bytes: int
    l3_bytes: int
    ghz: float
    fma_per_cycle: float
    fma_latency: float
    loads_per_cycle: float
    l2_gbps: float
    l3_gbps: float
    memory_gbps: float
    total_memory_gbps: float
    handoff_ns: float
    l3_latency_ns: float = 22.0
    memory_latency_ns: float = 110.0
    wake_ns: float = 45e3
    slow_cores: int = 0
    slow_core_speed: float = 1.0

    def __post_init__(self) -> None:
        for name in _FIELDS:
            object.__setattr__(self, name, _checked(name, getattr(self, name)))
        if self.slow_cores >= self.cores:
            raise ValueError(f"slow_cores must be fewer than the {self.cores} cores.")

    def to_json(self) -> str:
        """The text of a file that `find_hardware` reads."""
        return json.dumps({_VERSION_KEY: VERSION, **vars(self)}, indent=2) + "\n"


_FIELDS = tuple(field.name for field in dataclasses.fields(Hardware))
_REQUIRED = [x.name for x in dataclasses.fields(Hardware) if x.default is dataclasses.MISSING]
_ONLY_IN_VERSION_1 = "has_near_l3"  # It is read and dropped: the rates say the same.
_KEYS = (_VERSION_KEY, "base", _ONLY_IN_VERSION_1, *_FIELDS)


def _checked(name: str, value: Any) -> Any:
    limits = _native.hardware_limits()
    if name == "isa":
        return check_choice(name, value, tuple(dict.fromkeys(limits["isas"])))
    if name == _ONLY_IN_VERSION_1:
        return check_flag(name, value)
    if name == "slow_cores":
        return check_integer(name, value, 0, limits["cores"][1])
    if name.startswith("cores"):
        return check_integer(name, value, *limits["cores"])
    if name.endswith("bytes"):
        return check_integer(name, value) and check_integer(name, value, *limits["bytes"])
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {type_name(value)}.")
    lowest, highest = limits["rates"][name]
    if not lowest <= value <= highest:
        raise ValueError(f"{name} must be between {lowest:g} and {highest:g}, not {value!s:.40}.")
    return float(value)


def built_in() -> dict[str, Hardware]:
    return {name: Hardware(**fields) for name, fields in _native.servers().items()}


def _among(spelling: str, names: Any) -> str | None:
    return next((name for name in names if plain(name) == plain(spelling)), None)


def _value_of(key: str, value: Any) -> Any:
    if isinstance(value, str) and _NUMBER_OR_TRUTH.fullmatch(text := value.strip().lower()):
        value = json.loads(text, parse_int=float)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if key == _VERSION_KEY:
        check_version("format", value, 1 if value == 1 else VERSION)
        return value
    if key == "base":
        name = check_choice(key, _among(str(value), built_in()) or value, (*built_in(),))
        return built_in()[name]
    try:
        return _checked(key, value.strip().lower() if isinstance(value, str) else value)
    except TypeError as error:
        raise ValueError(error) from None


def _json_pairs(path: PathLike, text: str) -> list[tuple[str, Any]]:
    found = re.search(r"^[ \t]*([{\[])", text, re.M)  # After any title.
    if not found or found[1] != "{":
        raise ValueError(f"{path}, line 1: expected a JSON object that describes hardware.")
    text = re.sub(r",(?=\s*})", " ", text)
    try:
        pairs, end = decode_json(text, found.start(1), parse_int=float)
        if rest := text[end:].lstrip():
            raise json.JSONDecodeError("more follows the object", text, len(text) - len(rest))
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{path}, line {error.lineno}: this is not valid JSON: {error.msg}."
        ) from None
    return list(pairs)


def _read_hardware(path: PathLike) -> Hardware:
    text = read_text(path, _MAX_BYTES)
    # The version comes first, since another format may have other fields.
    pairs = sorted(_json_pairs(path, text), key=lambda pair: plain(pair[0]) != plain(_VERSION_KEY))
    if not pairs or not _among(pairs[0][0], [_VERSION_KEY]):
        raise ValueError(
            f'{path}, line 1: a description of hardware has "{_VERSION_KEY}": {VERSION}.'
        )
    values: dict[str, Any] = {}
    for spelling, given in pairs:
        line = text.count("\n", 0, max(0, text.rfind(f'"{spelling}"'))) + 1
        with located(f"{path}, line {line}"):
            if not (key := _among(spelling, _KEYS)):
                hint = suggestion(_KEYS, spelling.lower())
                raise ValueError(f"{spelling!r:.40} is no field of hardware.{hint}")
            if values.setdefault(key, value := _value_of(key, given)) != value:
                raise ValueError(f"{key} is given twice, with different values.")
    fields = (vars(values["base"]) if "base" in values else {}) | values
    if missing := [name for name in _REQUIRED if name not in fields]:
        raise ValueError(
            f"{path}: there is no value for {', '.join(missing)}. Give each, or take "
            'them from built-in hardware with a line like "base": "graviton3".'
        )
    with located(str(path)):
        return Hardware(**{name: fields[name] for name in _FIELDS if name in fields})


def find_hardware(name: PathLike | None = None) -> Hardware:
    """Return the built-in hardware of this name, or else that of this JSON file.

    Without a name, return this machine, which the first call in a process measures.
    """
    if name is None:
        return Hardware(**_native.calibrated_hardware())
    if not isinstance(name, str | os.PathLike):
        raise TypeError(f"hardware must be a name or a path, not {type_name(name)}.")
    if isinstance(name, str):
        if known := _among(name, built_in()):
            return built_in()[known]
        if not os.path.exists(name):
            raise ValueError(f"{name!r:.200} is neither a file nor {listed(built_in())}.")
    return _read_hardware(name)
