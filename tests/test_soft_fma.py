"""The fused multiply-add that stands in for the instruction on processors without it."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
COMPILER = shlex.split(os.environ.get("CXX", "c++"))
CASES = 3_000_000


@pytest.mark.skipif(not shutil.which(COMPILER[0]), reason="needs a C++ compiler")
def test_soft_fma_has_the_bits_of_the_c_library(tmp_path):
    program = tmp_path / "soft_fma_check"
    sources = [ROOT / "tests/native/soft_fma_check.cpp", ROOT / "csrc/simd/soft_fma.cpp"]
    flags = ["-std=c++20", "-O1", "-ffp-contract=off", f"-I{ROOT / 'csrc'}"]
    subprocess.run([*COMPILER, *flags, *sources, "-o", program], check=True)
    result = subprocess.run([program, str(CASES)], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    singles, doubles = map(int, result.stdout.split())
    assert min(singles, doubles) >= CASES
