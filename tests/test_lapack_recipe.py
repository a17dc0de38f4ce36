"""The commands of docs/lapack.md give one result on any threads and any backend."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gemmkit
from test_manual import LAPACK_PAGE, samples

PROGRAMS = {
    "solve.c": """
        #include <stdio.h>
        void dgesv_(const int*, const int*, double*, const int*, int*, double*, const int*, int*);
        static double a[200 * 200], b[200];
        int main(void) {
          int n = 200, one = 1, pivots[200], info;
          for (int i = 0; i < n * n; ++i) a[i] = b[i % n] = 1.0 / (1 + i * i % 1009);
          dgesv_(&n, &one, a, &n, pivots, b, &n, &info);
          for (int i = 0; i < n; ++i) printf("%a ", b[i]);
          return info;
        }
    """,
    "solve.f90": """
        double precision a(200, 200), b(200)
        integer pivots(200)
        a = reshape([(1d0 / (1 + mod(i * i, 1009)), i = 1, 40000)], shape(a))
        b = 1
        call dgesv(200, 1, a, 200, pivots, b, 200, info)
        print '(z16)', b
        if (info /= 0) error stop
        end
    """,
    "solve.py": """if True:
        import zlib
        import numpy as np
        from numpy.linalg import cholesky, eigh, qr, solve
        a = np.random.default_rng(0).random((140, 140))
        gram = a @ a.T
        assert np.allclose(a @ solve(a, gram), gram)
        for x in (solve(a, gram), cholesky(gram), *qr(a), *eigh(gram), solve(a + 1j * gram, a)):
            print(zlib.crc32(x.tobytes()))
    """,
}
SETUP, *RECIPES = samples(LAPACK_PAGE, "sh")
NEEDS = ["cc --version", "gfortran --version", "/usr/bin/python3 -c 'import numpy'"]
NEEDS += ['test "$RECIPE_DOWNLOADS" && micromamba --version']


@pytest.mark.skipif(
    not Path(f"/usr/lib/{platform.machine()}-linux-gnu/lapack/liblapack.so.3").exists(),
    reason="needs Debian's liblapack3",
)
@pytest.mark.parametrize(("recipe", "need"), list(zip(RECIPES, NEEDS, strict=True)), ids=NEEDS)
def test_the_bits_stay(recipe, need, tmp_path):
    if not shutil.which("sh") or subprocess.run(need, shell=True, capture_output=True).returncode:
        pytest.skip(f"this fails: {need}")
    for name, text in PROGRAMS.items():
        (tmp_path / name).write_text(text)
    setup = SETUP.replace("$(python ", f"$({shlex.quote(sys.executable)} ")

    def output(script, **variables):
        done = subprocess.run(
            ["sh", "-eu", "-c", script.replace(" && ", "; ")],
            cwd=tmp_path,
            env=os.environ | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 and done.stdout, done.stderr
        return done.stdout

    expected, last = output(setup + recipe, GEMMKIT_NUM_THREADS="1"), recipe.splitlines()[-1]
    for threads, isa in enumerate(gemmkit.info()["available_isas"][::-2], start=2):
        variables = {"GEMMKIT_NUM_THREADS": str(threads), "GEMMKIT_REQUIRE_ISA": isa}
        assert output(setup + last, GEMMKIT_PARALLEL_THRESHOLD="0", **variables) == expected
    assert output(f"{setup}gemmkit=\n{last}") != expected, "netlib's BLAS did the work"
