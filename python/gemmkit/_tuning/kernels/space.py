"""The search space of `generate` as a file that people edit: a section for each shape."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from gemmkit._text import (
    QUOTES,
    TRUTHS,
    PathLike,
    check_version,
    located,
    read_text,
    split_pair,
    suggestion,
)
from gemmkit._tuning.kernels.variant import TileSize, Value, Variant
from gemmkit._tuning.lists.fields import make_shape, read_fields
from gemmkit._tuning.shape import Shape
from gemmkit._values import listed

VERSION = 1
_MAX_BYTES = 4 << 20
_MAX_VALUES = 64

HEADING = f"""\
gemmkit-space {VERSION}
# The kernels that `gemmkit-shapes generate` tries. A kernel has the sizes, strides and types of its
# [shape] as constants. Edit the lists and run the command again. The search starts from the first
# value of each list, and a line that you delete gets its default.
#
# transposed      1 computes C's transpose, so that A and B change roles below; one value only
# tile            rows x columns of C that are summed in registers
# pack_a, pack_b  1 reads the operand from a packed copy, 0 in place
# block           tiles along a row of C that are done before the next rows
# unroll          steps of k in one pass of the loop
# prefetch_a      how far ahead to prefetch A, in strips of a tile's rows; 0 for not at all
# prefetch_b      the same for B, in bytes
# prefetch_c      1 prefetches a tile of C before its sum
"""

_KEYS = ("transposed", *Variant._fields)
_FLAGS = ("transposed", "pack_a", "pack_b", "prefetch_c")
_RANGES = {
    "block": (1, 4096),
    "unroll": (1, 32),
    "prefetch_a": (0, 64),
    "prefetch_b": (0, 1 << 20),
}
_CACHE_LINE = 64

_SIGNATURE = re.compile(r"gemmkit-(space|table|log)[\s,;]+([^\s,;]*)[\s,;]*")


@dataclass
class Section:
    """The values to try for one shape in one orientation; None stands for its tuned plan's."""

    shape: Shape
    transposed: int | None = None
    axes: dict[str, tuple[Value, ...]] = field(default_factory=dict)
    # Where each setting stands in its file, for messages. The key "" is the header's.
    places: dict[str, str] = field(default_factory=dict, compare=False)

    def __str__(self) -> str:
        lines = [f"[{key_of(self.shape).record()}]"]
        lines += [] if self.transposed is None else [f"transposed = {self.transposed}"]
        lines += [f"{name} = {', '.join(map(str, xs))}" for name, xs in self.axes.items()]
        return "\n".join(lines) + "\n"


def key_of(shape: Shape) -> Shape:
    """A section serves its shape at any number of threads."""
    return replace(shape, threads=0)


def extended(path: PathLike | None, sections: Iterable[Section]) -> str:
    """The text of the file at `path`, or of a new one, with these sections at its end."""
    text = read_text(path, _MAX_BYTES) if path else HEADING
    return "\n".join([text.rstrip("\n") + "\n", *map(str, sections)])


def read_space(path: PathLike) -> list[Section]:
    """Raise ValueError, with the file, the line and the cause, for one that cannot be read."""
    sections: list[Section] = []
    has_signature = False
    for number, whole in enumerate(read_text(path, _MAX_BYTES).split("\n"), 1):
        place = f"{path}, line {number}"
        line = re.sub(f"[{QUOTES}]", "", whole.partition("#")[0]).lower().strip(" \t,;")
        with located(place):
            if signature := _SIGNATURE.fullmatch(line):
                if signature[1] != "space":
                    raise ValueError(f"this is a {signature[1]}, not a search space.")
                check_version("search spaces of format", signature[2], VERSION)
                has_signature = True
            elif not has_signature:  # Any title may come first.
                if line.startswith("[m"):
                    raise ValueError(f"the line `gemmkit-space {VERSION}` must come before this.")
            elif line.startswith("["):
                sections.append(Section(_shape(line), places={"": place}))
            elif line:
                _add_setting(sections, line, place)
    if not has_signature:
        raise ValueError(
            f"{path}, line 1: this is no search space, which begins with `gemmkit-space {VERSION}`."
        )
    return sections


def _shape(header: str) -> Shape:
    if not header.endswith("]"):
        raise ValueError("expected a shape between [ and ], and nothing after it.")
    return key_of(make_shape(read_fields(header[1:-1])))


def _add_setting(sections: list[Section], line: str, place: str) -> None:
    # A spreadsheet leaves only its separator between the name and the first number.
    line = re.sub(r"^([a-z_ -]+)[\s,;](?=[0-9])", r"\1=", line)
    if not (setting := split_pair(line.replace("\t", " "), "=:")):
        raise ValueError(f"expected `name = values` or a [shape], not {line!r:.60}.")
    key = re.sub(r"[ -]+", "_", setting[0])
    if key not in _KEYS:
        hint = suggestion(_KEYS, key) or f" Expected {listed(_KEYS)}."
        raise ValueError(f"{key!r:.40} is no setting of a search space.{hint}")
    if not sections:
        raise ValueError(f"{key} must come after the [shape] that it is for.")
    section = sections[-1]
    if key in section.places:
        raise ValueError(f"{key} is given twice for this shape. List its values on one line.")
    text = " ".join(setting[1].strip(" \t[]()").split())
    words = re.findall(r"[^\s,;|]+", re.sub(r"(?<=[0-9]) ?[x*\u00d7] ?(?=[0-9])", "x", text))
    limit = 1 if key == "transposed" else _MAX_VALUES
    if not 0 < len(words) <= limit:
        need = "one value; repeat the [shape] for another" if limit == 1 else f"1 to {limit} values"
        raise ValueError(f"{key} has {len(words)} values, but takes {need}.")
    section.places[key] = place
    if key == "transposed":
        section.transposed = _integer(key, words[0])
    else:
        values = (_tile(word) if key == "tile" else _integer(key, word) for word in words)
        section.axes[key] = tuple(dict.fromkeys(values))


def _tile(word: str) -> TileSize:
    if not (sides := re.fullmatch(r"([1-9][0-9]{0,3})x([1-9][0-9]{0,3})", word)):
        raise ValueError(f"a tile is rows x columns, like 6x64, not {word!r:.40}.")
    return TileSize(int(sides[1]), int(sides[2]))


def _integer(key: str, word: str) -> int:
    if key in _FLAGS:
        if word not in TRUTHS:
            raise ValueError(f"{key} must be 0 or 1, not {word!r:.40}.")
        return TRUTHS[word]
    lowest, highest = _RANGES[key]
    # A thousands separator splits a number: 4,096 leaves 096, and 2,560 no multiple of 64.
    if not re.fullmatch(r"0|[1-9][0-9]{0,9}", word) or not lowest <= int(word) <= highest:
        raise ValueError(
            f"{key} must be a whole number from {lowest} to {highest} in plain digits, "
            f"not {word!r:.40}."
        )
    if key == "prefetch_b" and int(word) % _CACHE_LINE:
        raise ValueError(f"{key} must be a multiple of {_CACHE_LINE} in plain digits, not {word}.")
    return int(word)
