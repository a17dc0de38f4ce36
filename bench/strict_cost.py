"""What strict mode costs: its time over default mode's, per case and per suite."""

import argparse
import statistics
from functools import partial

import gemmkit
from bench import cases
from gemmkit._tuning.timing import (
    format_seconds,
    geomean,
    paired_ratio,
    seconds_per_call,
    take_turns,
)

add_arguments = cases.add_case_arguments


def strict_seconds(product: cases.Product) -> float:
    with gemmkit.strict():
        return seconds_per_call(product, cases.SPAN)


def run(args: argparse.Namespace) -> None:
    selected = cases.selected_cases(args)
    gemmkit.set_strict(False)
    print(f"\n{'suite':9}{'case':40}{'default':>10}{'strict':>10}{'cost':>7}")
    costs = []
    for case in selected:
        inputs = cases.Inputs(case)
        product = cases.on_gemmkit(inputs)
        with gemmkit.strict():
            inputs.check("gemmkit in strict mode", product)
        timers = [partial(seconds_per_call, product, cases.SPAN), partial(strict_seconds, product)]
        default, strict = take_turns(timers, args.rounds)
        costs.append((case, paired_ratio(strict, default)))
        times = "".join(f"{format_seconds(statistics.median(t)):>10}" for t in (default, strict))
        print(f"{case.suite:9}{case!s:40}{times}{costs[-1][1]:7.2f}", flush=True)
    cases.print_summary(costs, higher_is_better=False)
    if others := [cost for case, cost in costs if case.suite != "large"]:
        print(f"{'not large':10}{len(others):6}{geomean(others):9.2f}{max(others):7.2f}")
