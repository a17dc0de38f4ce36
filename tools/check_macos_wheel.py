"""Check a macOS wheel's tag and binaries for what would stop them from loading on a Mac.

Usage: check_macos_wheel.py WHEEL LIBPYTHON, with LLVM's tools on the PATH.
"""

import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

TAG = re.compile(r"cp(?P<python>\d+)-cp(?P=python)-macosx_(?P<os>\d+_\d+)_(?P<cpu>arm64|x86_64)")
SYSTEM_LIBRARIES = {"/usr/lib/libSystem.B.dylib", "/usr/lib/libc++.1.dylib"}
EXTENSION_EXPORTS = {"_PyInit__native", "_gemmkit_python_extension"}
# On Intel, libc++ compares types by address, so pybind11 needs its exceptions' to be exported.
TYPE_INFORMATION = ("__ZTI", "__ZTS")
LIBRARY_EXPORT = re.compile(r"_(gemmkit_\w+|cblas_\w+|[sdcz]\w+_)")
SOME_BLAS_EXPORTS = {"_cblas_sgemm", "_cblas_ztrsm", "_dgemm_", "_cherk_"}


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def exports_of(binary: Path) -> set[str]:
    listing = run("llvm-objdump", "--macho", "--exports-trie", binary)
    return set(re.findall(r"^0x\w+ +(\S+)", listing, re.MULTILINE))


def load_faults(binary: Path, tag: re.Match[str], provided: set[str]) -> Iterator[str]:
    """`provided` has the symbols that the binary may expect of the process that loads it."""
    commands = run("llvm-objdump", "--macho", "--private-headers", binary)
    if (cpus := run("llvm-lipo", "-archs", binary).split()) != [tag["cpu"]]:
        yield f"is for {cpus}"
    if (oldest := re.findall(r"minos (\S+)", commands)) != [tag["os"].replace("_", ".")]:
        yield f"needs macOS {oldest}"
    if tag["cpu"] == "arm64" and "LC_CODE_SIGNATURE" not in commands:
        yield "has no signature, which macOS requires on Arm"
    if "LC_RPATH" in commands:
        yield "searches a folder of the build machine"
    for library in re.findall(r"cmd LC_LOAD_\w*DYLIB\n.*\n +name (\S+)", commands):
        if library not in SYSTEM_LIBRARIES:
            yield f"loads {library}"
    # An extension is linked with -undefined dynamic_lookup, so the linker reports none of these.
    undefined = run("llvm-nm", "-m", "--undefined-only", binary)
    for symbol in re.findall(r"(\S+) \(dynamically looked up\)", undefined):
        if symbol not in provided:
            yield f"needs {symbol}, which nothing provides"


def extension_faults(extension: Path, tag: re.Match[str], libpython: Path) -> Iterator[str]:
    yield from load_faults(extension, tag, exports_of(libpython))
    exports = {name for name in exports_of(extension) if not name.startswith(TYPE_INFORMATION)}
    yield from (f"exports {symbol}" for symbol in sorted(exports - EXTENSION_EXPORTS))
    yield from (f"lacks {symbol}" for symbol in sorted(EXTENSION_EXPORTS - exports))


def library_faults(library: Path, tag: re.Match[str], header: Path) -> Iterator[str]:
    yield from load_faults(library, tag, set())
    if (name := run("llvm-otool", "-D", library).split()[-1]) != f"@rpath/{library.name}":
        yield f"calls itself {name}"
    declared = set(re.findall(r"GEMMKIT_API[^;(#]*\b(gemmkit_\w+)\(", header.read_text("utf-8")))
    if not declared:
        yield f"cannot be checked: {header.name} declares no function"
    exports = exports_of(library)
    needed = {f"_{name}" for name in declared} | SOME_BLAS_EXPORTS
    yield from (f"exports {name}" for name in sorted(exports) if not LIBRARY_EXPORT.fullmatch(name))
    yield from (f"lacks {name}" for name in sorted(needed - exports))


def wheel_faults(wheel: Path, libpython: Path, folder: Path) -> Iterator[str]:
    tag = TAG.fullmatch(wheel.stem.split("-", 2)[2])
    if not tag:
        yield f"{wheel.name} has no tag for one kind of Mac"
        return
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    metadata = next(folder.glob("*.dist-info/WHEEL")).read_text("utf-8")
    if (tags := re.findall(r"^Tag: (\S+)", metadata, re.MULTILINE)) != [tag[0]]:
        yield f"WHEEL has the tags {tags}"
    package = folder / "gemmkit"
    extension = package / f"_native.cpython-{tag['python']}-darwin.so"
    library = package / "lib/libgemmkit.dylib"
    for fault in extension_faults(extension, tag, libpython):
        yield f"{extension.name} {fault}"
    for fault in library_faults(library, tag, package / "include/gemmkit/gemmkit.h"):
        yield f"{library.name} {fault}"


def main() -> int:
    wheel, libpython = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        faults = list(wheel_faults(wheel, libpython, Path(folder)))
    print(*faults, f"{wheel.name}: {len(faults)} faults", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
