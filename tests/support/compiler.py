"""Compiles the small C++ programs that serve as references."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
_DEFAULT = "clang++" if os.name == "nt" else "c++"


def compile_cpp(target, *arguments):
    """Build `target` without contraction, or skip the test if there is no compiler."""
    compiler = shlex.split(os.environ.get("CXX", _DEFAULT), posix=os.name != "nt")
    if not shutil.which(compiler[0]):
        pytest.skip("needs a C++ compiler")
    flags = ["-std=c++20", "-O1", "-ffp-contract=off", f"-I{ROOT / 'csrc'}"]
    subprocess.run([*compiler, *flags, *arguments, "-o", target], check=True)
    return target
