"""What the commands that measure share: their arguments, and how they end."""

import os
import re
import sys
import warnings
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable

from gemmkit import _native
from gemmkit._settings import get_num_threads, set_num_threads, untuned

_DECIMAL = r"\d+\.?\d*|\.\d+"


def positive_integer(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < len(text.lstrip("0")) < 10):
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1 to 999999999")
    return int(text)


def duration(text: str) -> float:
    match = re.fullmatch(rf"({_DECIMAL}) ?([smh]?)", text.strip().lower())
    if not match or float(match[1]) == 0:
        raise ArgumentTypeError(f"{text!r} is not a positive time such as 45, 30s, 2m or 1h")
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2], 1)


def gibibytes(text: str) -> float:
    if not re.fullmatch(_DECIMAL, text) or float(text) == 0:
        raise ArgumentTypeError(f"{text!r} is not a positive number of GiB")
    return float(text)


def add_number(add: Callable[..., object], flag: str, about: str, default: int | None) -> None:
    """`add` is the `add_argument` of a parser or of a group."""
    about += f"; default: {default}" if default else ""
    add(flag, type=positive_integer, default=default, metavar="N", help=about)


def add_threads_argument(parser: ArgumentParser) -> None:
    about = "at most one for each CPU that this process may use; default: as gemmkit would use"
    add_number(parser.add_argument, "--threads", about, None)


def use_threads(wanted: int | None) -> None:
    wanted = wanted or get_num_threads()
    cpus = _native.usable_cpus()
    if wanted > cpus:
        print(f"Using {cpus} thread(s), not {wanted}: this process may use only {cpus} CPU(s).")
    set_num_threads(min(wanted, cpus))


def run_command(name: str, command: Callable[[], None]) -> int:
    """Return its exit status. It runs with no tuning table, online tuning or log."""

    def say(message: object, *_: object, **__: object) -> None:
        print(f"{name}: {message}", file=sys.stderr)

    try:
        with untuned(), warnings.catch_warnings():
            warnings.simplefilter("default", RuntimeWarning)
            warnings.showwarning = say
            command()
            sys.stdout.flush()
    except KeyboardInterrupt:
        print(f"\n{name}: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # As after `| head`. Python would flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (OSError, MemoryError, ValueError) as error:
        say(error)
        return 1
    return 0
