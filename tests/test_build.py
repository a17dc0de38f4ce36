"""What the build tells someone who cannot use it, and what the README's commands rest on."""

import re
import shlex
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def required_by(extra):
    for requirement in map(Requirement, metadata.requires("gemmkit")):
        if requirement.marker and requirement.marker.evaluate({"extra": extra}):
            if requirement.name == "gemmkit":
                for other in requirement.extras:
                    yield from required_by(other)
            else:
                requirement.marker = None
                yield requirement


def test_the_requirements_file_is_the_test_extra():
    lines = (ROOT / "tests/requirements.txt").read_text().splitlines()
    assert {Requirement(x) for x in lines if not x.startswith("#")} == set(required_by("test"))


def test_every_dependency_states_its_lowest_version():
    requirements = map(Requirement, metadata.requires("gemmkit"))
    assert [x.name for x in requirements if x.name != "gemmkit" and not x.specifier] == []


def test_free_threaded_wheels_are_tested_with_all_but_safetensors():
    tomllib = pytest.importorskip("tomllib", reason="it came with Python 3.11")
    settings = tomllib.loads((ROOT / "cibuildwheel.toml").read_text())["tool"]["cibuildwheel"]
    (override,) = settings["overrides"]
    installed = {x.name for extra in override["test-extras"] for x in required_by(extra)}
    installed |= set(override["test-requires"])
    assert {x.name for x in required_by("test")} - installed == {"safetensors"}


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^(.*pytest.*?) +#", (ROOT / "README.md").read_text("utf-8"), re.M)
    lines = [line.strip() for line in (ROOT / ".ci/run").read_text().splitlines()]
    assert command.replace(" && ", "\n") in "\n".join(lines)


needs_gcc = pytest.mark.skipif(
    sys.platform != "linux" or not (shutil.which("cmake") and shutil.which("g++")),
    reason="needs Linux with CMake and GCC",
)


def configure(folder, flags="", *options):
    """The first error of a configuration with g++ and these flags, on one line."""
    compiler = folder / "compiler"
    compiler.write_text(f'#!/bin/sh\nexec g++ {flags} "$@"\n')
    compiler.chmod(0o755)
    command = ["cmake", "-S", ROOT, "-B", folder / "build", f"-DCMAKE_CXX_COMPILER={compiler}"]
    done = subprocess.run([*command, *options], capture_output=True, text=True)
    assert done.returncode != 0 and done.stderr.count("CMake Error") == 1, done.stderr
    return " ".join(done.stderr.partition("(message):")[2].partition("Call Stack")[0].split())


@needs_gcc
def test_an_old_compiler_is_told_what_to_use(tmp_path):
    said = configure(tmp_path, "-w -U__GNUC__ -D__GNUC__=9")
    assert re.fullmatch(r"gemmkit cannot be built by GCC 9\S+: set CXX to GCC 11, [^.]+\.", said)


@needs_gcc
def test_msvc_is_told_what_to_use(tmp_path):
    (tmp_path / "msvc.cmake").write_text("set(MSVC TRUE)\n")
    said = configure(tmp_path, "", f"-DCMAKE_PROJECT_INCLUDE={tmp_path / 'msvc.cmake'}")
    assert re.fullmatch(r"gemmkit cannot be built by MSVC [^.]+ CXX=clang\+\+ [^.]+\.", said)


@needs_gcc
def test_a_clang_too_old_for_microsofts_headers_is_told_what_to_use(tmp_path):
    facts = {"COMPILER_ID": "Clang", "COMPILER_VERSION": "18.1.8", "SIMULATE_ID": "MSVC"}
    script = tmp_path / "clang.cmake"
    script.write_text("".join(f"set(CMAKE_CXX_{name} {value})\n" for name, value in facts.items()))
    said = configure(tmp_path, "", f"-DCMAKE_PROJECT_INCLUDE={script}")
    assert "Clang 18.1.8 with Microsoft's headers: set CXX to Clang 19 or later" in said


@needs_gcc
def test_an_old_standard_library_is_named(tmp_path):
    (tmp_path / "bit").write_text("")
    said = configure(tmp_path, shlex.quote(f"-I{tmp_path}"))
    assert "without a C++20 standard library: install that of GCC 11" in said
