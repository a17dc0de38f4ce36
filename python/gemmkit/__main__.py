"""`python -m gemmkit`: the CPU, the chosen ISA and a short checked race against NumPy."""

import argparse
import sys
from collections.abc import Sequence

from gemmkit._dropin import launcher


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if arguments[:1] == ["run"]:
        return launcher.main(arguments[1:])
    epilog = "`python -m gemmkit run script.py` runs an unchanged NumPy program on gemmkit."
    parser = argparse.ArgumentParser(prog="python -m gemmkit", description=__doc__, epilog=epilog)
    parser.parse_args(arguments)
    from gemmkit._tuning.demo import race_numpy

    return 0 if race_numpy() else 1


if __name__ == "__main__":
    sys.exit(main())
