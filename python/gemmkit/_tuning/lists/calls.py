"""Products that are written as calls: rocBLAS's commands and profile, and DeepBench's header."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gemmkit._text import read_pairs

_MARK = re.compile(r"(?P<flags>blas(?:lt)?-bench +(?=-))|(?P<tuple>make_tuple\()")
_MAPPING = re.compile(r"- \{ *(?=\w+:)")
_CONTINUED_LINE = re.compile(r"^(?:.*\\\n)*.*", re.M)
_END_OF_COMMAND = re.compile(r"[;&|>]|\s#")
_FLAG = re.compile(r"(?<!\S)--?([a-zA-Z]\w*)(?:[\s\\=]+(?!--?[a-zA-Z])([^\s\\]+))?")
_FLAG_NAMES = {"f": "function", "r": "precision", "sizem": "m", "sizen": "n", "sizek": "k"}
_HAS_SIZE_FLAG = re.compile(r"(?<!\S)(-m\s|--sizem[\s=])")
_HAS_SIZE_KEY = re.compile(r"\b[Mm]:")


class BenchCall(NamedTuple):
    line: int
    kind: str  # "flags", "mapping" or "tuple".
    text: str

    def pairs(self) -> list[tuple[str, str]]:
        if self.kind == "flags":
            flags = [(_FLAG_NAMES.get(x, x), y or "1") for x, y in _FLAG.findall(self.text)]
            return [("order", "column"), *flags]
        if self.kind == "mapping":
            return [("order", "column"), *read_pairs(self.text)]
        if len(values := self.text.split(",")) != 5:
            raise ValueError(f"expected m, n, k, a_t and b_t, not {self.text!r:.60}.")
        return list(zip(("m", "n", "k", "a_t", "b_t"), values, strict=True))


def _calls_of_line(number: int, line: str) -> Iterator[BenchCall]:
    if mapping := _MAPPING.match(line):
        text = line[mapping.end() :].rpartition("}")[0]
        if _HAS_SIZE_KEY.search(text):
            yield BenchCall(number, "mapping", text)
        return
    marks = list(_MARK.finditer(line))
    ends = [*(mark.start() for mark in marks), len(line)][1:]
    for mark, end in zip(marks, ends, strict=True):
        text = line[mark.end() : end]
        if mark["tuple"] and ")" in text:
            yield BenchCall(number, "tuple", text.partition(")")[0])
        elif mark["flags"] and _HAS_SIZE_FLAG.search(text):
            yield BenchCall(number, "flags", _END_OF_COMMAND.split(text, maxsplit=1)[0])


def find_calls(text: str) -> Iterator[BenchCall]:
    """Whatever lies between them is the output of the program that was logged."""
    number = 1
    for found in _CONTINUED_LINE.finditer(text):
        line = found[0].lstrip(" \t")
        if line and not line.startswith(("#", "//")):
            yield from _calls_of_line(number, line)
        number += 1 + line.count("\n")
