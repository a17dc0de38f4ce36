"""gemmkit's benchmarks. Each command has a --help of its own."""

import argparse
import sys
from collections.abc import Sequence

import gemmkit
from bench import (
    against_numpy,
    crowding,
    factorisations,
    fit,
    growth,
    installed,
    lookup,
    model,
    random_shapes,
    record,
    scaling,
    side_by_side,
    strict_cost,
    suites,
    sweep,
    tuning,
)
from bench.cases import BenchmarkError
from gemmkit._host import describe_host
from gemmkit._tuning.command import positive_integer

COMMANDS = {
    "suites": suites,
    "random": random_shapes,
    "strict": strict_cost,
    "numpy": against_numpy,
    "installed": installed,
    "linalg": factorisations,
    "sweep": sweep,
    "scaling": scaling,
    "crowding": crowding,
    "growth": growth,
    "tuning": tuning,
    "record": record,
    "fit": fit,
    "lookup": lookup,
    "model": model,
    "tables": side_by_side,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.add_argument("--threads", type=positive_integer, help="default: all")
        command.add_argument("--rounds", type=positive_integer, default=5, help="default: 5")
        module.add_arguments(command)
    args = parser.parse_args(argv)
    if args.threads:
        gemmkit.set_num_threads(args.threads)
    print(describe_host().summary())
    try:
        COMMANDS[args.command].run(args)
    except (BenchmarkError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
