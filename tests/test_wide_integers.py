"""In front of a BLAS with 64-bit integers and plain names, the entries take 64-bit integers."""

import subprocess
import sys
from pathlib import Path
from shutil import which

import pytest

import gemmkit

SOURCE = Path(__file__).parent / "native/consumer/wide_integers.c"
RESULTS, BAD_ARGUMENT = "31 42, 13 24, 1 10\n", "DGEMM 8\n"


def build(folder, bits, *flags):
    suffix = "64" * (bits == 64)
    names = [f"*/{x}{suffix}/lib{x}{suffix}.so.3" for x in ("lapack", "blas")]
    libraries = [path for name in names for path in Path("/usr/lib").glob(name)]
    if len(libraries) != 2 or not which("cc"):
        pytest.skip(f"needs a C compiler and Debian's liblapack{suffix}.so.3")
    built, paths = folder / f"caller{bits}", [f"-Wl,-rpath,{x.parent}" for x in libraries]
    command = ["cc", f"-DINTEGER=int{bits}_t", *flags, *paths, SOURCE, *libraries, "-o", built]
    subprocess.run(command, check=True)
    return built


def run_preloaded(folder, *command):
    """What it prints, and the number of products that gemmkit computed."""
    variables = {"LD_PRELOAD": gemmkit.get_library(), "GEMMKIT_LOG_SHAPES": str(folder / "log")}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("cannot map 32 GiB of addresses")
    assert done.returncode == 0, done.stderr
    return done.stdout, (folder / "log").read_text().count("m=")


@pytest.mark.parametrize("bits", [32, 64])
def test_a_program_and_its_lapack(tmp_path, bits):
    printed, products = run_preloaded(tmp_path, build(tmp_path, bits))
    assert printed == RESULTS + BAD_ARGUMENT and products


def test_one_process_with_libraries_of_both_widths(tmp_path):
    narrow, wide = (build(tmp_path, bits, "-shared", "-fPIC") for bits in (32, 64))
    code = "import ctypes, sys; sys.exit(max(ctypes.CDLL(x).main() for x in sys.argv[1:]))"
    printed, products = run_preloaded(
        tmp_path, sys.executable, "-S", "-c", code, *[narrow, wide] * 2
    )
    assert printed == RESULTS * 4 and products
