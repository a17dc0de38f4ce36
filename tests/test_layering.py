"""Dependencies point one way, as docs/architecture.md draws them."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
CSRC, PYTHON = ROOT / "csrc", ROOT / "python"

# What each folder of csrc/ builds on. It may include these, and whatever they may include.
NATIVE_LAYERS = {
    "include": [],
    "core": [],
    "simd": ["core"],
    "kernel": ["simd"],
    "isa": ["kernel"],
    "problem": ["core"],  # From here up, kernels are reached only through the kernel table.
    "plan": ["problem"],
    "route": ["plan"],
    "predict": ["plan"],
    "engine": ["route"],
    "composite": ["engine"],
    "linalg": ["composite"],
    "runtime": ["engine", "predict"],
    "tuning": ["runtime"],
    "call": ["tuning", "linalg"],
    "bindings/common": ["call"],
    "bindings/api": ["bindings/common"],
    "bindings/hooks": ["bindings/api"],
    "bindings/torch": ["bindings/common"],
    "bindings/tuning": ["bindings/common"],
    "bindings": ["bindings/hooks", "bindings/torch", "bindings/tuning"],  # module.cpp
    "capi": ["call", "include"],
}
# generated/ gathers one feature, whose files lie at several heights.
GENERATED_LAYERS = {
    "abi": "core",
    "half_avx512": "simd",
    "loops": "kernel",
    "run": "route",
    "adopt": "engine",
    "loader": "runtime",
}
HOSTED = {"runtime", "tuning", "call", "bindings", "capi"}
FREESTANDING_HEADERS = {"float.h", "limits.h", "stddef.h", "stdint.h"}
INTRINSIC_HEADERS = {"arm_neon.h", "immintrin.h", "wasm_simd128.h"}

# The same for the Python package. "library" is every module that no other row names.
PYTHON_LAYERS = {
    "library": [],
    "gemmkit": ["library"],
    "gemmkit.dask": ["gemmkit"],
    "gemmkit.torch": ["gemmkit"],
    "gemmkit._tuning": ["gemmkit"],
    "gemmkit.__main__": ["gemmkit._tuning"],
    "gemmkit.shapes": ["gemmkit._tuning"],
}

NATIVE_TYPE = r"^ *(?:struct|class|enum class|enum) ([A-Z]\w*)(?: final)? [:{]"
PYTHON_TYPE = r"^(?:class _?|(?=\w+(?:: TypeAlias)? = ))([A-Z][a-z]\w*)"


def within_reach(layers, name):
    return {name}.union(*(within_reach(layers, below) for below in layers[name]))


def upward_edges(graph, layers, layer_of):
    return [
        f"{user} -> {used}"
        for user in graph
        for used in graph[user]
        if layer_of(used) not in within_reach(layers, layer_of(user))
    ]


def includes(pattern):
    sources = (path for path in CSRC.rglob("*") if path.suffix in (".h", ".cpp"))
    return {
        path.relative_to(CSRC).as_posix(): re.findall(
            f"#include {pattern}", path.read_text("utf-8")
        )
        for path in sources
    }


def folder_of(header):
    folder = header.split("/")[0]
    if folder == "generated":
        return GENERATED_LAYERS[Path(header).stem]
    return "include" if folder == "gemmkit" else folder


def native_layer_of(header):
    if folder_of(header) == "bindings":
        return Path(header).parent.as_posix()
    return folder_of(header)


def imports():
    """The package's modules that each of them imports, inside functions too."""
    files = {
        ".".join(path.relative_to(PYTHON).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PYTHON.rglob("*.py*")
        if path.suffix in (".py", ".pyi")
    }

    def imported_by(node):
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            return [member if member in files else node.module for member in members]
        return []

    trees = {name: ast.parse(path.read_text("utf-8")) for name, path in files.items()}
    return {
        name: {used for node in ast.walk(tree) for used in imported_by(node) if used in files}
        for name, tree in trees.items()
    }


def python_layer_of(module):
    top = ".".join(module.split(".")[:2])
    return top if top in PYTHON_LAYERS else "library"


def test_native_folders_include_only_what_lies_below_them():
    graph = includes('"(.+/.+)"')  # A header without a folder is made by the build.
    assert "core/types.h" in graph["core/epilogue.h"]
    assert upward_edges(graph, NATIVE_LAYERS, native_layer_of) == []
    TopologicalSorter(graph).prepare()  # Raises if headers include each other.


def test_the_bindings_reach_the_engine_only_through_a_call():
    graph = includes('"(.+/.+)"')
    runners = {user for user in graph if {"engine/engine.h", "route/routes.h"} & set(graph[user])}
    assert "call/call.h" in runners
    assert {user for user in runners if folder_of(user) == "bindings"} == set()


def test_freestanding_folders_use_no_library_and_only_simd_has_intrinsics():
    strays = [
        f"{source} -> {header}"
        for source, headers in includes("<(.+)>").items()
        for header in set(headers) - FREESTANDING_HEADERS
        if folder_of(source) not in ({"simd"} if header in INTRINSIC_HEADERS else HOSTED)
    ]
    assert strays == []


def test_python_modules_import_only_what_lies_below_them():
    graph = imports()
    assert {"gemmkit._native", "gemmkit._profile"} <= graph["gemmkit.tuning"]
    assert upward_edges(graph, PYTHON_LAYERS, python_layer_of) == []
    TopologicalSorter(graph).prepare()  # Raises if modules import each other.


# Each of these is one idea, with a type on either side of the binding.
MIRRORED = {"Candidate", "Knob", "Knobs", "Packed", "Plan", "Rules", "Shape"}
MIRRORED |= {"TypeRule", "Variant", "Verdict"}


def test_no_two_types_share_a_name():
    native = [
        name
        for path in CSRC.rglob("*")
        if path.suffix in (".h", ".cpp")
        for name in re.findall(NATIVE_TYPE, path.read_text("utf-8"), re.M)
        if not name.endswith("Isa")  # Every vocabulary has that name in its own namespace.
    ]
    python = [
        name
        for path in PYTHON.rglob("*.py")
        for name in re.findall(PYTHON_TYPE, path.read_text("utf-8"), re.M)
        if (path.name, name) != ("_linears.py", "PackedWeight")  # Stored pickles name it.
    ]
    assert {"Problem", "Route", "Job"} <= set(native) and {"Plan", "Array"} <= set(python)
    for names in (native, python):
        assert {name for name in names if names.count(name) > 1} == set()
    assert set(native) & set(python) == MIRRORED


def test_the_architecture_page_names_every_layer():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    folders = {path.name for path in CSRC.iterdir() if path.is_dir()}
    assert {folder for folder in folders if f"`{folder}/`" not in page} == set()
