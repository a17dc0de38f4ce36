"""Runs tests/numerics again on each other ISA of this machine. A process keeps to one ISA."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gemmkit

INFO = gemmkit.info()
OTHER_ISAS = [isa for isa in INFO["available_isas"] if isa != INFO["isa"]]


def run_numerics(isa):
    tests = Path(__file__).with_name("numerics")
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--maxfail=5", tests],
        env={**os.environ, "GEMMKIT_REQUIRE_ISA": isa, "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )


@pytest.fixture(scope="module")
def runs(request):
    """The selected ISAs, side by side."""
    items = [item for item in request.session.items if item.module is request.module]
    isas = [item.callspec.params["isa"] for item in items]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(zip(isas, pool.map(run_numerics, isas), strict=True))


@pytest.mark.parametrize("isa", OTHER_ISAS)
def test_numerics(isa, runs):
    run = runs[isa]
    assert run.returncode == 0, run.stdout[-8000:] + run.stderr[-4000:]
    assert f"gemmkit: {isa} of" in run.stdout
