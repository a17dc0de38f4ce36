"""Race gemmkit against every installed peer on suites of real shapes."""

import argparse
import json
import statistics
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import gemmkit
from bench import cases
from bench.peak import measure_roofline
from bench.peers import LOADERS, load_peers
from gemmkit._files import write_atomically
from gemmkit._tuning.timing import OTHER_WORK, paired_ratio, race


def add_arguments(parser: argparse.ArgumentParser) -> None:
    cases.add_case_arguments(parser)
    add_race_arguments(parser)


def add_race_arguments(parser: argparse.ArgumentParser) -> None:
    everyone = ",".join(LOADERS)
    parser.add_argument("--peers", default=everyone, help=f"default: {everyone}")
    about = "time single calls between other work, and not a loop"
    parser.add_argument("--program", action="store_true", help=about)
    parser.add_argument("--json", type=Path, help="write the times of every round here")
    parser.add_argument(
        "--csv",
        type=Path,
        help="write each case with its GFLOP/s and ratio here; --shapes reads it",
    )


def time_case(
    inputs: cases.Inputs, products: dict[str, cases.Product], rounds: int, in_program: bool
) -> dict[str, list[float]]:
    """Each library's times. One that is far behind the best peer gets a single round."""
    for name, product in products.items():
        inputs.check(name, product)
    span, other_work = (cases.PROGRAM_SPAN, OTHER_WORK) if in_program else (cases.SPAN, ())
    contest = partial(race, span=span, rivals=True, other_work=other_work)
    times = dict(zip(products, contest([*products.values()], 1), strict=True))
    best = min((t[0] for name, t in times.items() if name != "gemmkit"), default=0.0)
    close = [name for name, t in times.items() if name == "gemmkit" or t[0] < 2 * best]
    more = contest([products[name] for name in close], rounds - 1)
    for name, later in zip(close, more, strict=True):
        times[name] += later
    return times


def run(args: argparse.Namespace) -> None:
    race_peers(cases.selected_cases(args), args)


def race_peers(selected: Sequence[cases.Case], args: argparse.Namespace) -> None:
    for path in (args.json, args.csv):
        cases.check_writable(path)
    threads = gemmkit.get_num_threads()
    cases.check_choices("peer", args.peers.split(","), LOADERS)
    roofline = measure_roofline(threads)
    peers = load_peers(args.peers.split(","), threads)
    print("GFLOP/s, the call from Python included; the ratio is gemmkit over the fastest peer.\n")
    names = "".join(f"{name:>12}" for name in peers)
    print(f"{'suite':9}{'case':40}{'gemmkit':>8}{'of roofline':>13}{names}{'ratio':>8}")

    ratios, records, table = [], [], []
    for case in selected:
        inputs = cases.Inputs(case)
        offers = {name: peer(inputs) for name, peer in peers.items()}
        products = {name: product for name, product in offers.items() if product is not None}
        field = {"gemmkit": cases.on_gemmkit(inputs), **products}
        times = time_case(inputs, field, args.rounds, args.program)
        rate = {name: case.shape.flops / statistics.median(t) for name, t in times.items()}
        roofline = measure_roofline(threads, roofline)
        bound = roofline.bound(inputs, OTHER_WORK if args.program else ())
        share = bound.seconds / statistics.median(times["gemmkit"])
        line = f"{case.suite:9}{case!s:40}{rate['gemmkit'] / 1e9:8.2f}{share:9.0%} {bound.cause:3}"
        line += "".join(f"{rate[p] / 1e9:12.2f}" if p in rate else f"{'-':>12}" for p in peers)
        figures = {name: f"{flops / 1e9:.4g}" for name, flops in rate.items()}
        figures["roofline"] = f"{share:.3f}"
        if finalists := [times[name] for name in products if len(times[name]) == args.rounds]:
            ratios.append((case, min(paired_ratio(t, times["gemmkit"]) for t in finalists)))
            line += f"{ratios[-1][1]:8.2f}"
            figures = {"ratio": f"{ratios[-1][1]:.3f}", **figures}
        print(line, flush=True)
        records.append(
            {
                "suite": case.suite,
                "op": case.op,
                "shape": case.product(),
                "seconds": times,
                "roofline": bound._asdict(),
            }
        )
        table.append((case, {"timing": "program" if args.program else "loop", **figures}))
    print(f"\n{roofline}")
    if ratios:
        cases.print_summary(ratios, higher_is_better=True)
    if args.csv:
        cases.write_cases(args.csv, table)
    if args.json:
        results = {"version": 1, "threads": threads, "peak": roofline.peak, "cases": records}
        write_atomically(args.json, json.dumps(results))
