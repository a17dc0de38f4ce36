"""Check a CMake build's object files for what no run on one CPU can show.

Usage: check_objects.py BUILD_FOLDER [TOOL_PREFIX], where a prefix is like aarch64-linux-gnu-.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

MEMORY_FUNCTIONS = {"memcpy", "memmove", "memset", "memcmp", "_GLOBAL_OFFSET_TABLE_"}
TARGETS = ("gemmkit_engine", "gemmkit_api", "gemmkit_core", "gemmkit_runtime", "gemmkit")
BASELINE = ("scalar", "strict")
INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\t([0-9a-f ]+)\t(.*)$", re.MULTILINE)
KERNEL = re.compile(r"multiply_(tiles|dots|side_by_side)<|TileLoop<")
# These take several instructions for a multiply-add, whose arithmetic hides the spills beside it.
UNFUSED = re.compile(r"isa/(avx2|avx512)/(int8|integer)\.")
WITHOUT_TILES = ("blas", "codes", "linalg", "paired_codes", "schemes", "sme_unit", "softmax")
# The backends that may use each of Arm's optional instructions.
ARM_EXTENSIONS = {
    ("sdot", "udot"): ("neondot", "neoni8mm"),
    ("smmla", "ummla", "usmmla", "usdot", "sudot"): ("neoni8mm",),
    ("smstart", "smstop", "rdsvl"): ("sme",),
}

# Each pattern has x86-64's spelling, and then AArch64's.
BRANCH = re.compile(r"(?:j\w+ +|(?:b|b\.\w+|[ct]bn?z)\t(?:[^<]* )?)([0-9a-f]+) <")
NO_RETURN = re.compile(r"(jmp|ret|ud2|b|br)(\s|$)")
MULTIPLY = re.compile(r"(\{vex\} )?v(fmadd|pdp|dpbf16)|(fmla|mla|sdot|smmla|sadalp)\tv")
NOT_STREAMING = re.compile(r"(bl|blr|br|ret)(\s|$)|\w+\t.*\bv\d+\.")
# x86 can reload a mask or a scale as part of another instruction, so only stores count there.
SPILL = re.compile(r"vmov\w+ +%[yz]mm\d+,.*\(%r[sb]p\)|(ld|st)\w+\t(q|\{v).*\[(sp|x29)")


@dataclass
class Block:
    lines: list[str] = field(default_factory=list)
    successors: list[str] = field(default_factory=list)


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
    if isa.startswith("avx512"):
        return
    arm = tuple(name for names, isas in ARM_EXTENSIONS.items() if isa not in isas for name in names)
    for _, code, text in INSTRUCTION.findall(tools.disassemble(path)):
        is_avx, is_avx512 = code.startswith(("c4 ", "c5 ")), code.startswith("62 ")
        if is_avx512 or (is_avx and isa in BASELINE) or text.startswith(arm):
            yield f"has an instruction of another ISA: {text}"
            return


def is_scalable(code: str, text: str) -> bool:
    """Whether an AArch64 instruction is one of SVE or SME that needs streaming mode."""
    word = int(code, 16)
    is_sve, is_sme = word >> 25 & 0xF == 0b0010, word >> 25 & 0x4F == 0b1000000
    return (is_sve or is_sme) and not text.startswith(("rdsvl", "str\tza"))


def streaming_faults(listing: str) -> Iterator[str]:
    """Apple's cores have SVE only in streaming mode, and Advanced SIMD only outside it.

    qemu allows SVE in both. No branch may enter or leave a stretch from smstart to smstop.
    """
    for function in listing.split("\n\n"):
        code = INSTRUCTION.findall(function)
        is_streaming: dict[str, bool] = {}
        mode = False
        for address, _, text in code:
            is_streaming[address] = mode
            mode = text.startswith("smstart") or (mode and not text.startswith("smstop"))
        for address, word, text in code:
            mode, branch = is_streaming[address], BRANCH.match(text)
            if not mode and is_scalable(word, text):
                yield f"has an instruction of SVE or SME outside streaming mode: {text}"
            if mode and NOT_STREAMING.match(text):
                yield f"has a call, a return or Advanced SIMD in streaming mode: {text}"
            if branch and is_streaming.get(branch[1], False) != mode:
                yield f"branches into or out of streaming mode: {text}"


def basic_blocks(function: str) -> dict[str, Block]:
    """Return the blocks of one function by their addresses."""
    code = [(address, text) for address, _, text in INSTRUCTION.findall(function)]
    targets = {branch[1] for _, text in code if (branch := BRANCH.match(text))}
    blocks: dict[str, Block] = {}
    block, is_open, falls_through = Block(), False, False
    for address, text in code:
        if address in targets or not is_open:
            if falls_through:
                block.successors.append(address)
            block = blocks[address] = Block()
        block.lines.append(text)
        if branch := BRANCH.match(text):
            block.successors.append(branch[1])
        falls_through = not NO_RETURN.match(text)
        is_open = falls_through and not branch
    return blocks


def reach(edges: dict[str, list[str]], start: str) -> set[str]:
    """Return the blocks that one or more steps lead to."""
    found: set[str] = set()
    pending = [start]
    while pending:
        new = set(edges[pending.pop()]) - found
        found |= new
        pending += new
    return found


def inner_loops(edges: dict[str, list[str]]) -> Iterator[set[str]]:
    """Yield the blocks of each loop that holds no other, however the compiler laid them out."""
    sources: dict[str, list[str]] = {block: [] for block in edges}
    for block, successors in edges.items():
        for successor in successors:
            sources[successor].append(block)
    seen: set[str] = set()
    for block in edges:
        if block in seen or not (loop := reach(edges, block) & reach(sources, block)):
            continue
        seen |= loop
        # Without the branches back to its entry, the cycles that remain are the loops inside it.
        entry = next((at for at in edges if at in loop and set(sources[at]) - loop), block)
        inside = {
            at: [to for to in edges[at] if to in loop and to != entry] for at in edges if at in loop
        }
        yield from list(inner_loops(inside)) or [loop]


def multiplying_loops(function: str) -> Iterator[list[str]]:
    blocks = basic_blocks(function)
    edges = {at: [to for to in block.successors if to in blocks] for at, block in blocks.items()}
    # Padding is never run, but would look like a way into the loop that follows it.
    first = next(iter(edges))
    live = reach(edges, first) | {first}
    for loop in inner_loops({at: edges[at] for at in edges if at in live}):
        lines = [line for at, block in blocks.items() if at in loop for line in block.lines]
        if any(map(MULTIPLY.match, lines)):
            yield lines


def spills(tools: Binutils, path: Path) -> Iterator[str]:
    checked = 0
    for function in tools.disassemble(path).split("\n\n"):
        name = function.partition("\n")[0]
        if not KERNEL.search(name):
            continue
        for loop in multiplying_loops(function):
            checked += 1
            if any(map(SPILL.match, loop)):
                yield f"spills a vector in an inner loop of {name}"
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
        if "neon" in isas:
            found += streaming_faults(tools.disassemble(path))
        has_tiles = isa_of(path) not in (None, *BASELINE) and not path.name.startswith(
            WITHOUT_TILES
        )
        if has_tiles and not UNFUSED.search(path.as_posix()):
            found += spills(tools, path)
        faults += [f"{path} {fault}" for fault in found]
    print(*faults, f"{len(objects)} objects of {len(isas)} ISAs: {len(faults)} faults", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), Binutils("".join(sys.argv[2:]))))
