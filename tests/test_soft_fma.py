"""The fused multiply-add that stands in for the instruction on processors without it."""

import subprocess

from support.compiler import ROOT, compile_cpp

CASES = 3_000_000


def test_soft_fma_has_the_bits_of_the_c_library(tmp_path):
    sources = [ROOT / "tests/native/soft_fma_check.cpp", ROOT / "csrc/simd/soft_fma.cpp"]
    program = compile_cpp(tmp_path / "soft_fma_check", *sources)
    result = subprocess.run([program, str(CASES)], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    singles, doubles = map(int, result.stdout.split())
    assert min(singles, doubles) >= CASES
