"""Compare the inner loops of neoni8mm with neondot's, by llvm-mca's models of Neoverse cores.

Usage: model_arm_loops.py BUILD_FOLDER, for an AArch64 build, with llvm-mca on the PATH.
It fails unless the main tiles gain a factor of 1.7, or if the model slows a thinner one.
"""

import re
import subprocess
import sys
from pathlib import Path

from check_objects import BRANCH, Binutils, multiplying_loops

CORES = ("neoverse-v1", "neoverse-v2", "neoverse-n2")
MULTIPLY_ADDS = {"sdot": 16, "smmla": 32}
MAIN_ROWS, MAIN_GAIN = 6, 1.7
DOT_ROWS = {"int8": 6, "codes": 5}  # Of neondot's main tiles.
THIN_GAIN = 0.97  # The model's cycles vary this much with the order of the same instructions.
ITERATIONS = 100

# For each kind of kernel: its family, and the name of its function in either backend.
KERNELS = {
    "int8": ("int8", r"TileLoop<.*, {rows}, 4, false>::run"),
    "int8, side by side": ("int8", r"multiply_side_by_side<.*, {rows}, 2>"),
    "8-bit weights": ("codes", r"Isa, 8>::(multiply|Strip)<{rows}>"),
    "4-bit weights": ("codes", r"Isa, 4>::(multiply|Strip)<{rows}>"),
}


def multiply_adds(loop: list[str]) -> int:
    return sum(MULTIPLY_ADDS.get(line.split()[0], 0) for line in loop)


def longest_loop(functions: list[str], name: str) -> list[str] | None:
    named = [text for text in functions if re.search(name, text.partition("\n")[0])]
    loops = [loop for text in named for loop in multiplying_loops(text)]
    return max(loops, key=multiply_adds, default=None)


def rate(loop: list[str], core: str) -> float:
    """Return the multiply-adds in a cycle."""
    lines = [re.sub(r"[0-9a-f]+ <.*", "top", line) if BRANCH.match(line) else line for line in loop]
    report = subprocess.check_output(
        ["llvm-mca", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"],
        input="\n".join(["top:", *lines]),
        text=True,
    )
    (cycles,) = re.findall(r"Total Cycles: +(\d+)", report)
    return multiply_adds(loop) * ITERATIONS / int(cycles)


def functions_of(build: Path, isa: str, family: str) -> list[str]:
    (path,) = build.glob(f"CMakeFiles/gemmkit_engine.dir/isa/{isa}/*{family}.cpp.o")
    return Binutils("aarch64-linux-gnu-").disassemble(path).split("\n\n")


def main(build: Path) -> int:
    print(f"{'Multiply-adds a cycle':28}", *(f"{core:>22}" for core in CORES))
    misses = 0
    for kind, (family, name) in KERNELS.items():
        dot, i8mm = (functions_of(build, isa, family) for isa in ("neondot", "neoni8mm"))
        for rows in range(1, 2 if "side" in kind else MAIN_ROWS + 1):
            old = longest_loop(dot, name.format(rows=min(rows, DOT_ROWS[family])))
            new = longest_loop(i8mm, name.format(rows=rows))
            if not old or not new:
                sys.exit(f"There is no loop for {rows} rows of {kind}.")
            rates = [(rate(old, core), rate(new, core)) for core in CORES]
            needed = MAIN_GAIN if rows == MAIN_ROWS else THIN_GAIN
            is_miss = any(after < needed * before for before, after in rates)
            misses += is_miss
            cells = (f"{a:5.1f} to {b:5.1f}, {b / a:.2f}".rjust(22) for a, b in rates)
            print(f"{f'{kind}, {rows} x 16':28}", *cells, "too slow" * is_miss)
    return 1 if misses else 0


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1])))
