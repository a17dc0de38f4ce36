"""What the tests of the Python API share."""

import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_array_equal

PRELUDE = "import os, sys, threading, time\nimport numpy as np\nimport gemmkit\n"


def python(*arguments, cwd=None, input=None, **variables):
    """Run a new interpreter that sees no gemmkit settings but `variables`."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("GEMMKIT_", "OMP_")) and not name.endswith("_THREADS")
    }
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**kept, "OPENBLAS_NUM_THREADS": "1", **variables},
        cwd=cwd,
        input=input,
        capture_output=True,
        text=True,
        timeout=300,
    )


def run_script(code, **variables):
    """Run code that must succeed quietly, and return what it printed."""
    done = python("-c", PRELUDE + textwrap.dedent(code), **variables)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


@contextmanager
def refuses(error_type, message):
    """Expect exactly this exception, word for word."""
    with pytest.raises(error_type) as caught:
        yield
    assert type(caught.value) is error_type
    assert str(caught.value) == message


def ones(*shape, dtype="f"):
    return np.ones(shape, dtype)


def repeated(*shape, dtype="f"):
    """Ones of any size that take no memory."""
    return np.broadcast_to(np.ones((), dtype), shape)


def small_integers(*shape, dtype="f", seed=0):
    """Values whose products are exact in any order of summation."""
    values = np.random.default_rng([seed, *shape]).integers(-3, 4, (2, *shape))
    return np.asarray(
        values[0] + 1j * values[1] if np.dtype(dtype).kind == "c" else values[0]
    ).astype(dtype)


def normal(*shape, dtype="f", seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def outcome(function, *arguments, **keywords):
    try:
        return function(*arguments, **keywords)
    except (TypeError, ValueError) as error:
        return TypeError if isinstance(error, TypeError) else ValueError


def assert_same(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, type):
        assert got is expected
        return
    assert_array_equal(got, expected, strict=True)
    if isinstance(expected, np.ndarray):
        # Where long double is double, NumPy gives either name.
        assert got.dtype.char == expected.dtype.char or got.dtype.kind in "fc"
        steps = [
            [s for n, s in zip(x.shape, x.strides, strict=True) if n > 1] for x in (got, expected)
        ]
        assert steps[0] == steps[1] or expected.size == 0
