"""Whatever its variant and its workers, a generated kernel has the bits of the built-in ones."""

import os
import subprocess
import sys

import numpy as np
import pytest
from generate_helpers import check_random_kernels, needs_compiler

import gemmkit
from gemmkit import _native
from gemmkit._plan import forced_plan
from gemmkit._tuning.kernels import search
from gemmkit._tuning.kernels.compiler import Compiler
from gemmkit._tuning.kernels.search import KernelSearch, Target
from gemmkit._tuning.kernels.variant import Template, TileSize, Variant, signature_of, vocabulary
from gemmkit.shapes import Candidate, Shape

INFO = gemmkit.info()


def run_on(isa, code):
    environment = {
        **os.environ,
        "GEMMKIT_REQUIRE_ISA": isa,
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@needs_compiler
def test_random_kernels(tmp_path):
    traits = check_random_kernels(tmp_path, seed=1, count=40)
    if INFO["isa"] != "scalar":
        assert min(traits.values()) > 0, traits


@needs_compiler
@pytest.mark.parametrize("isa", sorted({"scalar", "avx2"} & set(INFO["available_isas"])))
def test_random_kernels_on_a_lesser_isa(isa, tmp_path):
    code = "import generate_helpers as g, pathlib as p; print(g.check_random_kernels({}, 2, 8))"
    assert "several tasks" in run_on(isa, code.format(f"p.Path({str(tmp_path)!r})"))


def test_strict_mode_gets_no_kernel_where_fma_is_emulated():
    code = (
        "import gemmkit, numpy; a = numpy.ones((9, 9));"
        "print(gemmkit._native.kernel_signature(gemmkit.plan(a, a, strict=True)))"
    )
    assert "emulates" in run_on("scalar", code)


@needs_compiler
def test_a_kernel_fits_only_its_own_product_whatever_flags_cxx_has(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", os.environ.get("CXX", "c++") + " -Ofast -ffast-math")
    a, b = np.full((5, 9), 1e-20, np.float32), np.full((9, 16), 1e-20, np.float32)
    pins = {"form": "chain", "transposed": 0}
    plan = forced_plan(a, b, **pins)
    expected = plan(a, b)
    compiler, variant = Compiler(tmp_path), Variant(TileSize(2, 16), 0, 0, 1, 1, 0, 0, 0)
    [kernel] = compiler.compile([(Template(signature_of(plan), vocabulary()), variant)])
    names = os.fsencode(compiler.link([kernel])), kernel.name
    assert _native.adopt_kernel(plan, *names)
    # Loading a library that was linked for fast math would flush these to zero from now on.
    assert expected.view(np.int32).all() and plan(a, b).tobytes() == expected.tobytes()
    for other in (
        forced_plan(a[:4], b, **pins),
        forced_plan(a, np.ones((9, 17), np.float32)[:, :16], **pins),
        forced_plan(a.astype(np.float16), b, **pins),
        forced_plan(a, b, expected, beta=1, **pins),
        forced_plan(a, b, activation="relu", **pins),
        forced_plan(a, b, kc=4, **pins),
    ):
        assert not _native.adopt_kernel(other, *names) and not other.generated


def test_the_cost_model_orders_and_prunes_the_default_space(monkeypatch):
    def rank(shape, top, fixed):
        if fixed.get("tile_rows", 1) > 6:
            return []  # No built-in tile is as tall.
        seconds = 1 + fixed.get("pack_rhs", 0) - 0.05 * fixed.get("prefetch_c", 0)
        return [Candidate({}, {}, seconds + (fixed.get("tile_cols", narrow) != narrow), True)]

    target = Target(Shape(60, 200, 64), {"form": "chain", "transposed": 0})
    narrow = target.template(0).tiles()[0].cols
    monkeypatch.setattr(search, "rank", rank)
    monkeypatch.setattr(Template, "tiles", lambda _: [TileSize(*x) for x in tiles])
    tiles = [(4, 2 * narrow), (6, narrow), (12, narrow)]
    axes = target.default_axes(0)
    assert axes["tile"] == ((6, narrow), (12, narrow))
    assert (axes["pack_b"], axes["prefetch_c"], axes["prefetch_a"]) == ((0,), (1, 0), (0, 1))


@pytest.mark.parametrize("layout", ["ttt", "tnt", "ntt", "nnn", "tpt", "sst"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_default_spaces_are_possible_and_lean(layout, dtype):
    types = dict.fromkeys(("dtype_a", "dtype_b", "dtype_c"), dtype)
    for sizes in [(1, 1, 1), (3, 200, 64), (7, 5, 3), (2, 40, 700), (300, 400, 200)]:
        target = Target(Shape(*sizes, layout=layout, **types), {})
        try:
            sections = target.default_sections()
        except ValueError as error:
            assert "dot products of a packed copy" in str(error)
            continue
        for section in sections:
            KernelSearch(target, section)
            assert list(section.axes) == list(Variant._fields)
            assert all(1 <= len(values) <= 5 for values in section.axes.values())
