"""Text files as editors and spreadsheets save them, and the `name=value` pairs in them."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, TypeAlias

from gemmkit._values import listed

PathLike: TypeAlias = str | os.PathLike[str]

QUOTES = "\"'\u2018\u2019\u201c\u201d"
TRUTHS = {"1": 1, "true": 1, "yes": 1, "on": 1, "0": 0, "false": 0, "no": 0, "off": 0}

# One code page serves for all. Letters outside ASCII occur only in titles and comments, and the
# spaces and quotes that matter have the same bytes in every code page of Windows for an alphabet.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_WORD = re.compile(r"[^ ,]+(?:,[^ ,=]+(?![^ ,]))*")  # A comma ends it only before another pair.
_INVISIBLE = re.compile("[\ufeff\u200b-\u200f\u202a-\u202e\u2060-\u2069\u00ad]")
_FENCE = re.compile(r"^```\w*$", re.M)  # Around a text that was copied from Markdown.
_ODD_SPACE = re.compile("[\u00a0\u2007\u2009\u202f]")


def decode(data: bytes) -> str:
    """Turn the bytes of a file into text, in whichever encoding it was saved."""
    # chardet takes a tenth of a second to start, which each import with a profile or a table
    # would pay. What gemmkit itself writes has nothing to decode.
    if data.isascii() and b"\0" not in data:
        return data.decode()
    import chardet

    found = chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS)
    return data.decode(found["encoding"] or "utf-8", errors="replace")


def read_text(path: PathLike, max_bytes: int) -> str:
    """The text, with plain newlines and spaces and no invisible characters."""
    with open(path, "rb") as file:
        is_too_large = os.fstat(file.fileno()).st_size > max_bytes
        data = b"" if is_too_large else file.read(max_bytes + 1)  # A pipe has no size.
    if is_too_large or len(data) > max_bytes:
        raise ValueError(f"{path}: the file is larger than the limit of {max_bytes:,} bytes.")
    text = decode(data).rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(
            f"{path}, line {line}: this is not text. Save it as UTF-8, a spreadsheet as CSV."
        )
    return _ODD_SPACE.sub(" ", _FENCE.sub("", _INVISIBLE.sub("", text)))


@contextmanager
def located(place: str) -> Iterator[None]:
    """Begin the message of any ValueError with the place in a file that it is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place}: {error!s:.400}") from None


def check_version(kind: str, found: object, known: int) -> None:
    if str(found) != str(known):
        raise ValueError(f"this gemmkit reads {kind} {known}, not {found!r:.40}.")


def decode_json(text: str, start: int, **options: Any) -> tuple[Any, int]:
    """The value at `start`, with objects as tuples of pairs, and its end. Errors have `lineno`."""
    try:
        return json.JSONDecoder(object_pairs_hook=tuple, **options).raw_decode(text, start)
    except RecursionError:
        raise json.JSONDecodeError("it is nested too deeply", text, start) from None


def split_pair(text: str, signs: str = "=") -> tuple[str, str] | None:
    """The name and the value of `name=value`, without spaces and quotes around them."""
    pair = re.fullmatch(rf"[{QUOTES}]?([A-Za-z_][\w -]*)[{signs}](.*)", text)
    return (pair[1].strip(), pair[2].strip(f" \t;{QUOTES}")) if pair else None


def read_pairs(text: str) -> Iterator[tuple[str, str]]:
    """Those of `a=1 b=2`, `a: 1, b: 2` or `a=1;b=2`. A value may have commas inside it."""
    spaced = " ".join(re.sub(f"[;{QUOTES}]", " ", text).split())
    for word in _WORD.findall(re.sub(" ?[=:] ?", "=", spaced)):
        if not (pair := split_pair(word)) or not pair[1] or "=" in pair[1]:
            raise ValueError(f"expected name=value, not {word!r:.40}.")
        yield pair


def spell(fields: Mapping[str, object]) -> str:
    """The text that `read_pairs` reads."""
    return " ".join(f"{name}={int(x) if isinstance(x, bool) else x}" for name, x in fields.items())


def plain(name: str) -> str:
    """What all spellings of a name have in common."""
    return re.sub(r"[\s_'\"-]", "", name.lower())


def suggestion(names: Iterable[str], *spellings: str) -> str:
    """A sentence to add to a message about unknown names, if any of them resembles a known one."""
    near = [name for x in spellings for name in get_close_matches(x[:40], list(names), 1, 0.75)]
    return f" Did you mean {listed(dict.fromkeys(near))}?" if near else ""
