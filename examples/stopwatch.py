"""Times a job on another library and on gemmkit, for the examples."""

import statistics
import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


def compare(
    title: str,
    on_peer: Callable[[], Result],
    on_gemmkit: Callable[[], Result],
    rounds: int,
    peer: str = "NumPy",
    calls: int = 1,
) -> tuple[Result, Result]:
    """Run the two in turn, print their median times and return their results."""
    times: tuple[list[float], list[float]] = ([], [])
    for _ in range(rounds):
        results = []
        for job, seconds in zip((on_peer, on_gemmkit), times, strict=True):
            if rounds > 1:
                time.sleep(0.15)  # Until the other's threads have stopped spinning.
            start = time.perf_counter()
            results.append([job() for _ in range(calls)][-1])
            seconds.append((time.perf_counter() - start) / calls)
    theirs, ours = (1000 * statistics.median(seconds) for seconds in times)
    print(f"{title:28}{peer} {theirs:7.1f} ms   gemmkit {ours:7.1f} ms   {theirs / ours:5.2f}x")
    return results[0], results[1]


def check(condition: object, claim: str) -> None:
    """Print a claim about the results, or exit if it is false."""
    if not condition:
        raise SystemExit(f"Wrong: it is not true that {claim}.")
    print(f"  ok: {claim}")
