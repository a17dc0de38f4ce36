"""Types of command-line values, for argparse."""

from argparse import ArgumentTypeError


def positive_integer(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < len(text.lstrip("0")) < 10):
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1 to 999999999")
    return int(text)
