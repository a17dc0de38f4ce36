"""The examples, at a small size. Each checks its own answer."""

from pathlib import Path

import pytest
from api_helpers import python

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("script", "size", "checks"),
    [
        ("rotations.py", "--count=1000", 2),
        ("nearest_neighbours.py", "--count=5000", 3),
        ("digits.py", "--epochs=3", 2),
    ],
)
def test_example(script, size, checks):
    done = python(EXAMPLES / script, size, "--rounds=1")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("  ok: ") == checks
