"""Checks of single values. Each returns the plain Python value that native code expects."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from gemmkit import _native

LARGEST_INDEX = 2**63 - 1


def listed(words: Iterable[object]) -> str:
    """Join words as a choice: 'x, y or z'."""
    *others, last = map(str, words)
    return f"{', '.join(others)} or {last}" if others else last


def type_name(value: object) -> str:
    return type(value).__name__


def check_integer(
    name: str, value: Any, lowest: int = -LARGEST_INDEX, highest: int = LARGEST_INDEX
) -> int:
    try:
        number = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = None
    if number is None:
        raise TypeError(f"{name} must be an integer, not {type_name(value)}.")
    if not lowest <= number <= highest:
        raise ValueError(f"{name} must be between {lowest} and {highest}, not {number}.")
    return number


def check_flag(name: str, value: object) -> bool:
    if isinstance(value, int | np.bool | np.integer) and value in (0, 1):
        return bool(value)
    raise TypeError(f"{name} must be True or False, not {value!r}.")


def check_number(name: str, value: Any) -> complex:
    is_text = isinstance(value, str | bytes)
    if not is_text and getattr(value, "ndim", 0) == 0:
        try:
            return complex(value)
        except OverflowError:
            raise ValueError(f"{name} is too large for a floating-point number.") from None
        except (TypeError, ValueError):
            pass
    raise TypeError(f"{name} must be a number, not {type_name(value)}.")


def check_real(name: str, value: object) -> float:
    number = check_number(name, value)
    if number.imag != 0:
        raise TypeError(f"{name} must be real, not {number}.")
    return number.real


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> str:
    if isinstance(value, str) and value in choices:
        return choices[choices.index(value)]
    raise ValueError(f"{name} must be {listed(map(repr, choices))}, not {value!r}.")


def check_call_options(
    threads: object = None, strict: object = None, workspace: object = None
) -> dict[str, Any]:
    """Check the options that every product takes."""
    if threads is not None:
        threads = check_integer("threads", threads, 1, _native.MAX_THREADS)
    if strict is not None:
        strict = check_flag("strict", strict)
    if workspace is not None and not isinstance(workspace, _native.Workspace):
        raise TypeError(f"workspace must be a gemmkit.Workspace, not {type_name(workspace)}.")
    return {"threads": threads, "strict": strict, "workspace": workspace}
