"""Starts the launcher from the top of `import gemmkit`, which `python -m gemmkit` runs first.

The rest of that import would load NumPy and print warnings in a process that is about to go.
"""

import sys


def _interpreter_flags() -> list[str] | None:
    """Return the flags if this process is `python [flags] -m gemmkit run ...`."""
    if sys.argv[:2] != ["-m", "run"]:  # While Python imports the package, argv[0] is "-m".
        return None
    words = sys.orig_argv[1 : 1 - len(sys.argv)]
    count = 2 if words[-1:] == ["gemmkit"] else 1
    # The spelling may be `-m gemmkit`, `-mgemmkit` or, with other flags, `-um gemmkit`.
    shared, _, module = "".join(words[-count:]).partition("m")
    if module != "gemmkit" or not shared.startswith("-"):
        return None
    return words[:-count] if shared == "-" else [*words[:-count], shared]


def launch_if_asked() -> None:
    if (flags := _interpreter_flags()) is None:
        return
    if not getattr(sys.flags, "safe_path", sys.flags.isolated):
        del sys.path[0]  # The current directory, where a user's signal.py would hide Python's.
    from gemmkit._dropin.launcher import launch

    launch(flags, sys.argv[2:])
