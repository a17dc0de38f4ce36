"""`run --strict` holds the libraries that gemmkit cannot replace to the same bits."""

import json
import os
import platform
import shutil
import subprocess
import sys
import textwrap

import pytest
from api_helpers import python
from numpy._core._multiarray_umath import __cpu_features__

from gemmkit._dropin import openblas

STRICT = ("-m", "gemmkit", "run", "--strict")
QEMU = shutil.which("qemu-x86_64")

pytestmark = pytest.mark.skipif(
    not (__cpu_features__.get("AVX2") and openblas.can_choose_kernels()),
    reason="pinning needs AVX2, and a NumPy with OpenBLAS",
)
needs_qemu = pytest.mark.skipif(
    not QEMU or platform.machine() != "x86_64", reason="needs qemu-x86_64 on an x86-64 host"
)

# Every variable that could undo a pin, with a value that would.
HOSTILE = {
    "OPENBLAS_CORETYPE": "Sandybridge",
    "OPENBLAS_L2_SIZE": "4096",
    "OPENBLAS_NUM_THREADS": "3",
    "OMP_NUM_THREADS": "3",
    "NPY_DISABLE_CPU_FEATURES": "X86_V3 AVX2 FMA3",
    "GLIBC_TUNABLES": "glibc.malloc.check=0:glibc.cpu.hwcaps=-AVX2,-FMA",
}

# One result from each library. It has no argsort, which qemu 7.2 leaves unsorted on AVX2.
DIGESTS = """
import json, math, zlib
import numpy as np
x = np.random.default_rng(0).random(30000) - 0.5
a, z = x[:6400].reshape(80, 80), x + 1j * x[::-1]
results = {
    "product": a @ a,
    "OpenBLAS's threads": np.convolve(x, x[3:], "valid"),
    "OpenBLAS's kernels": np.linalg.eigvals(a),
    "large eigh": np.linalg.eigh(a + a.T)[1],
    "NumPy's kernels": np.concatenate([np.tanh(x), np.exp(x.astype("f")), np.arctan(x), z * z]),
    "C library": np.array([math.exp(value) + math.sin(value) for value in (9 * x).tolist()]),
}
print(json.dumps({name: zlib.crc32(value.tobytes()) for name, value in results.items()}))
"""

STATE = """
def state():
    import gemmkit, threadpoolctl
    pools = [x for x in threadpoolctl.threadpool_info() if x["internal_api"] != "gemmkit"]
    return {
        "kernels": sorted({x["architecture"] for x in pools if "architecture" in x}),
        "others": sorted({x["num_threads"] for x in pools}),
        "gemmkit": gemmkit.get_num_threads(),
        "is_pinned": gemmkit._dropin.openblas.is_lapack_pinned(),
    }
"""


def pinned(threads):
    return {"kernels": ["Haswell"], "others": [1], "gemmkit": threads, "is_pinned": True}


def answer(*arguments, **variables):
    done = python(*arguments, **variables)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def script(folder, code):
    (folder / "job.py").write_text("import json, os, sys" + STATE + textwrap.dedent(code))
    return folder / "job.py"


@pytest.fixture(scope="module")
def digests():
    return answer(*STRICT, "-c", DIGESTS)


@pytest.mark.parametrize("flags", [[], ["-I"]])
def test_the_environment_changes_no_bit(digests, flags):
    assert answer(*flags, *STRICT, "-c", DIGESTS, **HOSTILE) == digests


def test_without_pins_the_same_environment_changes_bits(digests):
    loose = answer("-c", DIGESTS, **HOSTILE)
    for name in ("OpenBLAS's kernels", "NumPy's kernels"):
        assert loose[name] != digests[name]


@needs_qemu
@pytest.mark.parametrize("cpu", ["Haswell-v4", "EPYC-Rome"])
def test_an_intel_and_an_amd_cpu_give_the_native_bits(digests, cpu):
    # The launcher's own exec would leave the emulator, so the program enters it.
    enter = "import os, sys; os.execv(sys.argv[1], sys.argv[1:])"
    done = python(*STRICT, "-c", enter, QEMU, "-cpu", cpu, sys.executable, "-c", DIGESTS)
    assert "gemmkit" not in done.stderr
    assert json.loads(done.stdout) == digests


@needs_qemu
def test_a_cpu_without_avx2_is_told_at_the_start():
    code = "import sys; print('started', file=sys.stderr); import numpy"
    command = [QEMU, "-cpu", "Nehalem", sys.executable, *STRICT, "--report", "-c", code]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    assert lines[0].startswith("gemmkit: --strict cannot pin the kernels of NumPy, SciPy")
    assert lines[1] == "started"
    assert "bits can change between machines" in lines[-1]


def test_the_program_cannot_undo_the_pins_of_a_library_that_loads_later(tmp_path):
    pytest.importorskip("sklearn")
    job = script(
        tmp_path,
        """
        os.environ.update(OMP_NUM_THREADS="5", OPENBLAS_CORETYPE="Nehalem")
        import numpy
        os.environ["OMP_NUM_THREADS"] = "4"
        del os.environ["OPENBLAS_NUM_THREADS"]
        import sklearn.cluster, threadpoolctl
        with threadpoolctl.threadpool_limits(3):
            limited = state()
        print(json.dumps([limited, state(), os.environ["OMP_NUM_THREADS"]]))
        """,
    )
    assert answer(*STRICT, job, **HOSTILE) == [pinned(3), pinned(5), "4"]


def test_gemmkit_keeps_the_threads_that_the_user_had():
    code = """if True:
        import gemmkit, json, os
        seen = [os.environ.get(f"{name}_NUM_THREADS") for name in ("OMP", "OPENBLAS", "MKL")]
        print(json.dumps([gemmkit.get_num_threads(), gemmkit._native.blas_threads(), seen]))
    """
    limits = {"OMP_NUM_THREADS": "6", "OPENBLAS_NUM_THREADS": "4"}
    for variables in ({"OPENBLAS_NUM_THREADS": ""}, limits):
        plain = answer("-c", code, **variables)
        assert answer(*STRICT, "-c", code, **variables) == plain
    assert answer(*STRICT, *STRICT, "-c", code, **limits) == plain == [6, 4, ["6", "4", None]]


def test_workers_are_pinned_and_gemmkit_has_their_threads(tmp_path):
    job = script(
        tmp_path,
        """
        if __name__ == "__main__":
            import joblib, multiprocessing, subprocess
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                states = [pool.apply(state)]
            with joblib.parallel_config("loky", inner_max_num_threads=2):
                states += joblib.Parallel(2)([joblib.delayed(state)()])
            os.environ["OMP_NUM_THREADS"] = "1"
            child = [sys.executable, "-c", "import job, json; print(json.dumps(job.state()))"]
            states.append(json.loads(subprocess.check_output(child)))
            print(json.dumps(states))
        """,
    )
    assert answer(*STRICT, job, cwd=tmp_path, **HOSTILE) == [pinned(3), pinned(2), pinned(1)]


def test_only_the_launcher_pins():
    code = "from gemmkit._dropin.openblas import *; print(int(is_lapack_pinned()))"
    assert answer(*STRICT[:-1], "-c", code, OPENBLAS_CORETYPE="Haswell", GEMMKIT_STRICT="1") == 0


def test_inside_a_profiler_strict_mode_holds_and_the_rest_is_named():
    code = "import gemmkit; print(gemmkit.get_strict())"
    profiler = ("-m", "cProfile", "-o", os.devnull)
    done = python(*profiler, *STRICT, "--report", "-c", code, OPENBLAS_CORETYPE="Sandybridge")
    assert done.stdout == "True\n"
    assert "cannot pin the LAPACK of numpy: it was loaded too early" in done.stderr
    assert "bits can change between machines" in done.stderr


def test_a_library_with_kernels_of_its_own_is_named(tmp_path):
    (tmp_path / "numba.py").write_text("import numpy")
    done = python(*STRICT, "-c", "import numba", cwd=tmp_path)
    assert done.stderr.startswith("gemmkit: --strict cannot pin the kernels of numba")


def test_a_program_that_clears_its_environment_is_told():
    done = python(*STRICT, "-c", "import os; os.environ.clear(); import numpy")
    assert done.returncode == 0
    assert "the program has cleared its environment" in done.stderr


def test_a_large_strict_eigh_may_use_the_pinned_lapack():
    code = "import gemmkit, numpy; print(gemmkit.linalg.eigvalsh(2 * numpy.eye(99)).sum())"
    assert answer(*STRICT, "-c", code, **HOSTILE) == 198


def test_the_report_says_what_holds():
    report = " ".join(python(*STRICT, "--report", "-c", "import numpy").stderr.split())
    assert "cannot see compiled code" in report
    assert "the same bits on every x86-64 machine with AVX2" in report
