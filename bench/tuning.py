"""Judge the sweep of gemmkit-tune, on shapes that it does not see."""

import argparse
import time
from collections.abc import Sequence
from functools import partial

import gemmkit
from bench import cases
from gemmkit._profile import read_profile
from gemmkit._tuning.command import positive_integer
from gemmkit._tuning.commands.tune import SPAN, default_knobs
from gemmkit._tuning.knobs.axes import make_agenda
from gemmkit._tuning.knobs.bench import MachineBench
from gemmkit._tuning.knobs.sweep import Knobs, KnobSweep
from gemmkit._tuning.sampling import plain_shapes
from gemmkit._tuning.shape import Shape
from gemmkit._tuning.timing import geomean, paired_ratio, take_turns

BAD_KNOBS = {
    "gemv_threshold": 0,
    "direct_bytes": 0,
    "small_k_threshold": 256,
    "small_mn_dim": 0,
    "rhs_pack_threshold": 0,
    "lhs_pack_threshold": 0,
    "parallel_threshold": 10**10,
    "par_mnk_per_worker": 10**10,
    "gemv_parallel_bytes": 1 << 30,
    "kc": 16,
    "mc_reg_panels": 1,
    "nc_reg_panels": 1,
    "parallel_oversample": 512,
    "packed_oversample": 512,
    "deep_kc_bytes": 1024,
}


def tuned_from(start: Knobs, args: argparse.Namespace) -> Knobs:
    """What the sweep arrives at if it takes `start` for the defaults."""
    agenda = make_agenda(gemmkit.get_num_threads(), l3_bytes=0, allowance_gib=None)
    bench = MachineBench(agenda.probes, args.span / 1000)
    search = KnobSweep(bench, start, repeats=args.rounds, clock=time.monotonic)
    decisions = search.run(agenda.axes, agenda.probes, lambda *_: print(".", end="", flush=True))
    print()
    return {**start, **{knob: decision.value for knob, decision in decisions.items()}}


def changes(knobs: Knobs, base: Knobs) -> str:
    return ", ".join(f"{k}={v}" for k, v in knobs.items() if v != base[k]) or "none"


def print_speeds(settings: dict[str, Knobs], shapes: Sequence[Shape], rounds: int) -> None:
    """Each setting's speed over the defaults'. The defaults against themselves show the noise."""
    bench = MachineBench(shapes, span=0.002)
    settings = {"defaults again": default_knobs(), **settings}
    speeds: dict[str, list[float]] = {name: [] for name in settings}
    for shape in shapes:
        timers = [partial(bench.seconds, shape, k) for k in (default_knobs(), *settings.values())]
        base, *others = take_turns(timers, rounds)
        for name, times in zip(settings, others, strict=True):
            speeds[name].append(paired_ratio(base, times))
    print(f"Speed over the defaults' on {len(shapes)} held-out shapes:")
    for name, ratios in speeds.items():
        worst = ratios.index(min(ratios))
        figures = f"geomean {geomean(ratios):.3f}, worst {ratios[worst]:.2f}"
        print(f"  {name:15} {figures} ({shapes[worst]})")


def agreement(args: argparse.Namespace) -> None:
    defaults = default_knobs()
    try:
        stored: list[Knobs] = [read_profile(path).by_name() for path in args.profiles or ()]
    except ValueError as error:
        raise cases.BenchmarkError(error) from None
    profiles = stored or [tuned_from(defaults, args) for _ in range(2)]
    first, second = ({k: profile.get(k, v) for k, v in defaults.items()} for profile in profiles)
    print(f"First sweep's changes: {changes(first, defaults)}")
    print(f"Second sweep's changes: {changes(second, defaults)}")
    print(f"They agree on {sum(first[k] == second[k] for k in defaults)} of {len(defaults)} knobs.")
    print_speeds({"first sweep": first, "second sweep": second}, held_out(args), args.rounds)


def recovery(args: argparse.Namespace) -> None:
    bad = default_knobs() | BAD_KNOBS
    recovered = tuned_from(bad, args)
    print(f"From bad values, the sweep changes: {changes(recovered, bad)}")
    print_speeds({"bad values": bad, "recovered": recovered}, held_out(args), args.rounds)


def held_out(args: argparse.Namespace) -> list[Shape]:
    return [*plain_shapes(args.shapes // 2, args.seed), Shape(900, 1100, 800)]


CHECKS = {"agreement": agreement, "recovery": recovery}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checks", nargs="*", help=f"default: {' '.join(CHECKS)}")
    parser.add_argument("--shapes", type=positive_integer, default=280, help="default: 280")
    parser.add_argument(
        "--seed", type=positive_integer, default=20, help="the sweep's own sample has 0"
    )
    parser.add_argument(
        "--span", type=positive_integer, default=round(1000 * SPAN), help="ms per timing of a sweep"
    )
    parser.add_argument("--profiles", nargs=2, help="for agreement: two results of gemmkit-tune")


def run(args: argparse.Namespace) -> None:
    cases.check_choices("check", args.checks, CHECKS)
    if args.rounds < 2:
        raise cases.BenchmarkError("--rounds must be at least 2, to tell a gain from noise")
    for check in args.checks or CHECKS:
        CHECKS[check](args)
