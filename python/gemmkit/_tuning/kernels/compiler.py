"""Turns variants into libraries with the host's C++ compiler."""

import math
import os
import shlex
import shutil
import subprocess
import sys
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import gemmkit
from gemmkit import _native
from gemmkit._library import find_built
from gemmkit._tuning.kernels.variant import Template, Variant, vocabulary
from gemmkit._values import listed

# These come after any flags in CXX. Fast math, or a multiply and an add that the compiler fused,
# would change the bits.
_FLAGS = shlex.split(
    "-std=c++20 -O2 -fno-fast-math -fno-unsafe-math-optimizations -ffp-contract=off "
    "-fno-tree-vectorize -falign-functions=64 -falign-loops=32 "
    "-fvisibility=hidden -fno-exceptions -fno-rtti -fno-stack-protector "
    "-ffunction-sections -fdata-sections -w"
)
_IS_WINDOWS = sys.platform == "win32"
_FLAGS += [] if _IS_WINDOWS else ["-fPIC"]
_EXPORT = "[[gnu::dllexport]]" if _IS_WINDOWS else '[[gnu::visibility("default")]]'
# MinGW's GCC spills vectors to a misaligned stack. LLVM's installer may leave the PATH alone.
_WINDOWS_COMPILERS = ("clang++", os.path.expandvars(r"%ProgramFiles%\LLVM\bin\clang++.exe"))
_COMPILERS = _WINDOWS_COMPILERS if _IS_WINDOWS else ("c++", "g++", "clang++")
_DROP_UNUSED = "-Wl,-dead_strip" if sys.platform == "darwin" else "-Wl,--gc-sections"
# Reading the headers takes as long as compiling a few kernels.
_KERNELS_WORTH_A_PROCESS = 4


class CompilerError(OSError):
    """There is no C++ compiler, or it does not work."""


@dataclass(frozen=True)
class Kernel:
    """A compiled variant. `name` is both its symbol and its name in a library."""

    variant: Variant
    name: str
    object_file: Path


def find_compiler() -> list[str]:
    if named := os.environ.get("CXX", "").strip():
        try:
            # A path may have spaces, and on Windows backslashes.
            command = [named] if shutil.which(named) else shlex.split(named.replace(os.sep, "/"))
        except ValueError as error:
            raise CompilerError(f"CXX is {named!r}, which is no command: {error}.") from None
        if not shutil.which(command[0]):
            raise CompilerError(f"CXX names the compiler {command[0]!r}, which was not found.")
        return command
    for name in _COMPILERS:
        if shutil.which(name):
            return [name]
    raise CompilerError(
        f"Generating kernels needs a C++20 compiler, and there is no {listed(_COMPILERS)} on the "
        "PATH. Install one, or name it in CXX. `gemmkit-shapes tune` needs none."
    )


def check_trusted(folder: Path) -> None:
    """Refuse a folder in which another user could replace a library, as the engine would."""
    if reason := _native.why_untrusted(os.fsencode(folder)):
        raise PermissionError(
            f"Cannot keep compiled kernels in {folder}: {reason}. Choose a folder that, like those "
            "above it, only you or root own and can write to."
        )


def _templates() -> Path:
    return Path(find_built("templates/build_id.h")).parent


class Compiler:
    """Keeps its files in `folder`, which the caller removes."""

    def __init__(self, folder: Path) -> None:
        check_trusted(folder)
        self.target = vocabulary()
        self._command = find_compiler()
        self._flags = [*_FLAGS, f"-I{_templates()}"]
        self._folder = folder
        self._numbers = count()

    def compile(self, orders: Sequence[tuple[Template, Variant]]) -> list[Kernel]:
        jobs = min(_native.usable_cpus(), math.ceil(len(orders) / _KERNELS_WORTH_A_PROCESS))
        objects = [self._new_file(".o") for _ in range(jobs)]
        kernels = [
            Kernel(variant, f"tile{variant.tile}_{next(self._numbers)}", objects[place % jobs])
            for place, (_, variant) in enumerate(orders)
        ]

        def build(object_file: Path) -> None:
            lines = ['#include "generated/loops.h"', f'#include "{self.target.header}"']
            lines += [
                f"namespace gemmkit {{ extern constinit const GeneratedKernel {x.name} = "
                f'{template.source(x.variant)}::kernel("{x.name}"); }}'
                for x, (template, _) in zip(kernels, orders, strict=True)
                if x.object_file == object_file
            ]
            self._run(lines, object_file, "-c", *self.target.flags)

        with ThreadPoolExecutor(max(jobs, 1)) as pool:
            list(pool.map(build, objects))
        return kernels

    def link(self, kernels: Sequence[Kernel]) -> Path:
        """A library of just these kernels, with the checksum that the engine wants in its name.

        Its code is the very code of any other library that has them, so their times still hold.
        """
        names = [kernel.name for kernel in kernels]
        lines = [
            '#include "build_id.h"',
            '#include "generated/abi.h"',
            "namespace gemmkit {",
            f"extern const GeneratedKernel {', '.join(names)};",
            f"constexpr const GeneratedKernel* kernels[] = {{&{', &'.join(names)}}};",
            f'extern "C" {_EXPORT} constinit const GeneratedLibrary',
            f'gemmkit_generated{{build_id, "{gemmkit.info()["isa"]}", {len(names)}, kernels}};',
            "}",
        ]
        library = self._new_file(".so")
        objects = dict.fromkeys(str(kernel.object_file) for kernel in kernels)
        self._run(lines, library, "-shared", _DROP_UNUSED, *objects)
        library.chmod(0o700)  # Whatever the umask: the engine loads none that others can write.
        return library.replace(library.with_suffix(f".{zlib.crc32(library.read_bytes()):08x}.so"))

    def _new_file(self, suffix: str) -> Path:
        return self._folder / f"kernels{next(self._numbers)}{suffix}"

    def _run(self, lines: list[str], output: Path, *arguments: str) -> None:
        source = output.with_suffix(".cpp")
        source.write_text("\n".join(lines) + "\n", encoding="utf-8")
        done = subprocess.run(
            [*self._command, *self._flags, str(source), *arguments, "-o", str(output)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode or not output.is_file():
            said = done.stderr.splitlines()
            errors = [line[-300:] for line in said if "error" in line] or said[-3:]
            raise CompilerError(
                f"{shlex.join(self._command)} could not compile the kernels (exit status "
                f"{done.returncode}). They need GCC 11, Clang 16 or later; CXX names the compiler."
                + "".join(f"\n  {line}" for line in errors[:3])
            )
