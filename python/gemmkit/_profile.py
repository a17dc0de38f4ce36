"""Profiles: files of `GEMMKIT_NAME=value` lines that a shell, systemd or gemmkit can read."""

import os
import re
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from gemmkit import _native
from gemmkit._host import Host, describe_caches, system_cpu_name
from gemmkit._settings import KNOBS, Knob, set_setting, variable_of
from gemmkit._text import TRUTHS, check_version, located, read_text, split_pair, suggestion

VERSION = 1
PROFILE_VARIABLE = "GEMMKIT_PROFILE"
_MAX_BYTES = 1 << 20
_HEADER_FIELD = re.compile(r"# ?(format version|cpu|isa|caches) ?: ?(.+)", re.IGNORECASE)
_THREADS = Knob(_native.THREADS_SETTING, "num_threads", 1, 1, _native.MAX_THREADS)
_STRICT = Knob(_native.STRICT_SETTING, "strict", 0, 0, 1)
_SETTINGS = {variable_of(knob.name): knob for knob in (*KNOBS.values(), _THREADS, _STRICT)}


class ProfileEntry(NamedTuple):
    knob: str
    value: int
    tuned: bool
    speedup: float

    @property
    def changes_bits(self) -> bool:
        return self.tuned and KNOBS[self.knob].changes_bits


def note_on_bits(entries: Sequence[ProfileEntry]) -> str:
    """Empty if the profile leaves every result as it is."""
    names = ", ".join(variable_of(entry.knob) for entry in entries if entry.changes_bits)
    return names and f"Outside strict mode, results change in their last bits with: {names}."


def format_profile(
    host: Host,
    now: datetime,
    entries: Sequence[ProfileEntry],
    unswept: Mapping[str, str],
    *,
    bare: bool,
) -> str:
    """`now` is in UTC; `unswept` gives the reason for each knob that has no entry."""
    usage = "systemd's EnvironmentFile= or docker run --env-file" if bare else "`. FILE` in a shell"
    lines = [
        "# A gemmkit profile, written by gemmkit-tune. Load it at launch with",
        f"# {usage}, {PROFILE_VARIABLE}=FILE or gemmkit.tuning.load(FILE).",
        f"# format version: {VERSION}",
        f"# created: {now:%Y-%m-%dT%H:%M:%SZ}",
        f"# gemmkit version: {host.version}",
        f"# cpu: {host.cpu}",
        f"# isa: {host.isa}",
        f"# logical cores: {host.logical_cores}",
        f"# caches: {host.caches}",
        f"# page size: {host.page_size}",
        f"# workers: {host.workers}",
        "",
    ]
    if note := note_on_bits(entries):
        lines.append(f"# {note}")
    for entry in entries:
        line = f"{variable_of(entry.knob)}={entry.value}"
        remark = f"{'tuned' if entry.tuned else 'default'} ({entry.speedup:.2f}x)"
        remark += ", changes bits" if entry.changes_bits else ""
        lines.append(line if bare else f"export {line}  # {remark}")
    if unswept:
        lines += ["", "# not swept on this host:"]
        lines += [f"#   {variable_of(knob)}: {reason}" for knob, reason in unswept.items()]
    return "\n".join(lines) + "\n"


@dataclass
class Profile:
    values: dict[Knob, int] = field(default_factory=dict)
    header: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def by_name(self) -> dict[str, int]:
        return {setting.name: value for setting, value in self.values.items()}


def _read_value(setting: Knob, text: str) -> int:
    value = TRUTHS.get(text.lower()) if setting.name == "strict" else None
    if re.fullmatch(r"\+?[0-9]{1,30}", text):
        value = int(text)
    if value is None or not setting.lowest <= value <= setting.highest:
        raise ValueError(
            f"{variable_of(setting.name)} must be a plain decimal integer from {setting.lowest} to "
            f"{setting.highest}, not {text[:60]!r}."
        )
    return value


def _read_line(line: str, profile: Profile, where: str) -> None:
    if header := _HEADER_FIELD.fullmatch(line):
        key, text = header[1].lower(), header[2]
        profile.header[key] = text
        if key == "format version":
            check_version(key, text, VERSION)
    if not line or line[0] in "#;":
        return
    pair = split_pair(re.sub("(?i)^export ", "", line.partition("#")[0]))
    if not pair or " " in pair[0]:
        raise ValueError(f"expected NAME=value or a # comment, not {line[:60]!r}.")
    name, text = pair[0].upper(), pair[1]
    if name not in _SETTINGS:
        hint = suggestion(_SETTINGS, name)
        profile.warnings.append(f"{where}: ignoring {name}: a profile cannot set it.{hint}")
    elif text:
        profile.values[_SETTINGS[name]] = _read_value(_SETTINGS[name], text)
    else:
        profile.values.pop(_SETTINGS[name], None)  # As in the environment, empty means unset.


def read_profile(path: str) -> Profile:
    profile = Profile()
    for number, line in enumerate(read_text(path, _MAX_BYTES).split("\n"), start=1):
        with located(where := f"{path}, line {number}"):
            _read_line(" ".join(line.split()), profile, where)

    if not profile.values and not profile.header:
        profile.warnings.append(f"{path} sets nothing.")
    isa = _native.describe_machine()["isa"]
    differences = [
        f"{key} {profile.header[key]!r} there, {here!r} here"
        for key, here in (("cpu", system_cpu_name()), ("isa", isa), ("caches", describe_caches()))
        if here and profile.header.get(key, here).casefold() != here.casefold()
    ]
    if differences:
        profile.warnings.append(
            f"{path} was made on another CPU ({'; '.join(differences)}). "
            "It is applied, but run gemmkit-tune here for the best values."
        )
    return profile


def load_as_setters(path: str) -> dict[str, int]:
    profile = read_profile(path)
    for warning in profile.warnings:
        warnings.warn(warning, RuntimeWarning, stacklevel=3)
    for knob, value in profile.values.items():
        set_setting(knob.setting, value)
    return profile.by_name()


def load_as_defaults(path: str) -> None:
    """For GEMMKIT_PROFILE. Like any bad variable, a bad one only warns."""
    try:
        profile = read_profile(os.path.expanduser(path))
    except (OSError, ValueError) as error:
        reason = f"{path}: {error.strerror}." if isinstance(error, OSError) else error
        profile = Profile(warnings=[f"Ignoring {PROFILE_VARIABLE}: {reason} Using the defaults."])
    for warning in profile.warnings:
        print(f"gemmkit: {warning}", file=sys.stderr)
    for knob, value in profile.values.items():
        _native.set_default(knob.setting, value)
