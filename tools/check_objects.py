"""Check a CMake build's object files for what no run on one CPU can show.

Usage: check_objects.py BUILD_FOLDER [TOOL_PREFIX], where a prefix is like aarch64-linux-gnu-.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

MEMORY_FUNCTIONS = {"memcpy", "memmove", "memset", "memcmp", "_GLOBAL_OFFSET_TABLE_"}
TARGETS = ("gemmkit_engine", "gemmkit_api", "gemmkit_core", "gemmkit_runtime", "gemmkit")
INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\t([0-9a-f ]+)\t(.*)$", re.MULTILINE)
NEON_MULTIPLY = re.compile(r"(fmla|mla|sdot|sadalp)\tv")
NEON_SPILL = re.compile(r"(ld|st)\w+\t(q|\{v).*\[(sp|x29)")


@dataclass
class Binutils:
    prefix: str

    def run(self, tool: str, *arguments: str | Path) -> str:
        return subprocess.check_output([self.prefix + tool, *arguments], text=True)

    def symbols(self, path: Path, *flags: str) -> list[tuple[str, str]]:
        """Return the kind and the name of each external symbol."""
        listing = self.run("nm", "--extern-only", "--demangle", *flags, path)
        return re.findall(r"^[0-9a-f ]+ (\w) (.*)$", listing, re.MULTILINE)

    def disassemble(self, path: Path) -> str:
        return self.run("objdump", "--disassemble", "--demangle", "--wide", path)


def isa_of(path: Path) -> str | None:
    return path.parent.name if path.parent.parent.name == "isa" else None


def leaks(tools: Binutils, path: Path, isas: set[str]) -> Iterator[str]:
    """An ISA's code may be reached only through its tables, and they only by backends.cpp."""
    if isa := isa_of(path):
        for kind, name in tools.symbols(path, "--defined-only"):
            if kind not in "DR" or not name.startswith(f"gemmkit::{isa}::"):
                yield f"shares {name} with other files"
    if not path.name.startswith("backends."):
        for _, name in tools.symbols(path, "--undefined-only"):
            if any(name.startswith(f"gemmkit::{other}::") for other in isas):
                yield f"refers to {name}"
    if re.search(r"\.(init_array|ctors)", tools.run("objdump", "--section-headers", path)):
        yield "runs code at load time"


def foreign_instructions(tools: Binutils, path: Path) -> Iterator[str]:
    isa = isa_of(path) or "scalar"
    if isa.startswith("avx512") or isa == "neondot":
        return
    for _, code, text in INSTRUCTION.findall(tools.disassemble(path)):
        is_avx, is_avx512 = code.startswith(("c4 ", "c5 ")), code.startswith("62 ")
        if is_avx512 or (is_avx and isa == "scalar") or text.startswith(("sdot", "udot")):
            yield f"has an instruction of another ISA: {text}"
            return


def inner_loops(function: str) -> Iterator[list[str]]:
    """Yield each AArch64 loop that holds no other. It may branch forwards, around a prefetch."""
    run: list[tuple[str, str]] = []
    for address, _, text in INSTRUCTION.findall(function):
        run.append((address, text))
        if re.match(r"(?:b|bl|blr|ret)(?:\t|$)", text):
            run = []
        elif branch := re.match(r"(?:b\.\w+|[ct]bn?z)\t(?:[^<]* )?([0-9a-f]+) <", text):
            addresses = [start for start, _ in run]
            if branch[1] in addresses:
                yield [line for _, line in run[addresses.index(branch[1]) :]]
                run = []


def neon_spills(tools: Binutils, path: Path) -> Iterator[str]:
    checked = 0
    for function in tools.disassemble(path).split("\n\n"):
        name = function.partition("\n")[0]
        if "multiply_tiles<" not in name and "multiply_dots<" not in name:
            continue
        for loop in inner_loops(function):
            if any(map(NEON_MULTIPLY.match, loop)):
                checked += 1
                if any(map(NEON_SPILL.match, loop)):
                    yield f"spills a vector in the inner loop of {name}"
    if not checked:
        yield "has no inner loop that this check recognises"


def hosted_needs(tools: Binutils, archive: Path) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        linked = Path(folder) / "core.o"
        tools.run("ld", "--relocatable", "--whole-archive", archive, "-o", linked)
        for _, name in tools.symbols(linked, "--undefined-only"):
            if name not in MEMORY_FUNCTIONS:
                yield f"needs {name}"


def main(build: Path, tools: Binutils) -> int:
    objects = [path for name in TARGETS for path in build.glob(f"CMakeFiles/{name}.dir/**/*.o")]
    isas = {isa for path in objects if (isa := isa_of(path))}
    if len(isas) < 2:
        sys.exit(f"{build} does not hold the objects of several ISAs.")
    archive = build / "libgemmkit_core.a"
    faults = [f"{archive} {fault}" for fault in hosted_needs(tools, archive)]
    for path in objects:
        found = [*leaks(tools, path, isas), *foreign_instructions(tools, path)]
        if isa_of(path) in ("neon", "neondot"):
            found += neon_spills(tools, path)
        faults += [f"{path} {fault}" for fault in found]
    print(*faults, f"{len(objects)} objects of {len(isas)} ISAs: {len(faults)} faults", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), Binutils("".join(sys.argv[2:]))))
