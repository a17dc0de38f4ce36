"""gemmkit.matmul against np.matmul, call for call: overhead, integers and a @ a.T."""

import argparse
import statistics
from functools import partial

import numpy as np

import gemmkit
from bench import cases
from bench.peers import load_peers
from gemmkit._tuning.timing import format_seconds, paired_ratio, race

GROUPS = {
    "overhead": [cases.Case("overhead", "matmul", 4, 4, 4, dtype) for dtype in ("f32", "f64")],
    "integers": [
        cases.Case("integers", "matmul", 512, 512, 512, dtype) for dtype in ("i32", "i64")
    ],
    "symmetric": [
        cases.Case("symmetric", "matmul", side, side, k, dtype, layout)
        for side, k in ((64, 64), (200, 200), (1000, 1000), (500, 4000), (48, 20000))
        for dtype in ("f32", "f64")
        for layout in ("na", "ta")
    ],
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("groups", nargs="*", help=f"default: {' '.join(GROUPS)}")


def run(args: argparse.Namespace) -> None:
    cases.check_choices("group", args.groups, GROUPS)
    load_peers(["numpy"], gemmkit.get_num_threads())
    print(f"\n{'group':10}{'case':30}{'gemmkit':>10}{'NumPy':>10}{'speed-up':>10}")
    ratios = []
    for group in args.groups or GROUPS:
        for case in GROUPS[group]:
            inputs = cases.Inputs(case)
            calls = [partial(f, inputs.a, inputs.b, inputs.c) for f in (gemmkit.matmul, np.matmul)]
            inputs.check("gemmkit", calls[0])
            if group == "symmetric" and not np.array_equal(inputs.c, inputs.c.T):
                raise cases.BenchmarkError(f"the result of {case} is not exactly symmetric")
            ours, theirs = race(calls, args.rounds, cases.SPAN, rivals=True)
            ratios.append((case, paired_ratio(theirs, ours)))
            times = "".join(f"{format_seconds(statistics.median(t)):>10}" for t in (ours, theirs))
            print(f"{group:10}{case!s:30}{times}{ratios[-1][1]:10.2f}", flush=True)
    cases.print_summary(ratios, higher_is_better=True)
