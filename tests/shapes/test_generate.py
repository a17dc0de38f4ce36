"""From shapes to a library that the engine loads. No verdict here depends on a real time."""

import os
import shlex
import shutil
import subprocess
import sys
import zlib
from dataclasses import replace

import numpy as np
import pytest
from generate_helpers import needs_compiler

import gemmkit
from gemmkit._tuning.commands.shapes import main
from gemmkit._tuning.contest import Duel
from gemmkit._tuning.kernels import compiler as _compiler
from gemmkit._tuning.kernels import generate as _generate
from gemmkit._tuning.kernels import search as _kernel_search
from gemmkit._tuning.kernels.compiler import Compiler, Kernel
from gemmkit._tuning.kernels.space import Section
from gemmkit._tuning.kernels.variant import TileSize
from gemmkit._tuning.operands import Operands
from gemmkit._tuning.tables.table import update_table
from gemmkit.shapes import (
    Shape,
    TableEntry,
    generate,
    load_table,
    merge_tables,
    read_table,
)

ISA = gemmkit.info()["isa"]
SMALL = Shape(5, 20, 9, threads=1)
DEEP = Shape(40, 70, 300, strict=ISA != "scalar", beta=True, threads=1)
TUNED = Shape(6, 16, 50, threads=1)
TUNED_CHOICES = {"form": "chain", "kc": 16, "transposed": 0}
ONE_KERNEL = "tile = 2x16\npack_a = 0\npack_b = 0\nblock = 1\nunroll = 2\nprefetch_a = 0\n"
ONE_KERNEL += "prefetch_b = 0\nprefetch_c = 0\n"


def write_space(table, *shapes):
    sections = (f"[{shape.record()}]\n{ONE_KERNEL}" for shape in shapes)
    table.with_name(f"{table.name}.space").write_text("gemmkit-space 1\n" + "".join(sections))


def decide(monkeypatch, is_won):
    monkeypatch.setattr(_generate, "duel", lambda *_: Duel(2e-6, 1e-6, is_won))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    table = tmp_path_factory.mktemp("made") / "t.table"
    update_table(table, [TableEntry(TUNED, TUNED_CHOICES, before=3e-6, after=2e-6, top=8)])
    write_space(table, SMALL, DEEP, TUNED)
    with pytest.MonkeyPatch.context() as patch:
        decide(patch, True)
        assert len(generate([SMALL, DEEP, TUNED], table)) == 3
    return table


@pytest.fixture
def table(made, tmp_path):
    """A copy in another folder."""
    return shutil.copytree(made.parent, tmp_path / "moved away") / made.name


def library_of(table):
    [library] = table.parent.glob("*.so")
    return library


def run_small(table, **variables):
    """Whether a new process has a generated kernel for SMALL, and what it warns of."""
    code = (
        "import numpy as np, gemmkit; a, b = np.ones((5, 9), 'f'), np.ones((9, 20), 'f')\n"
        "assert all((gemmkit.matmul(a, b) == 9).all() for _ in range(3))\n"
        "print(gemmkit.plan(a, b).generated)"
    )
    variables |= {"GEMMKIT_TUNING_TABLE": str(table), "GEMMKIT_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout == "True\n", done.stderr


@needs_compiler
def test_the_table_names_one_library_with_all_winners(table):
    entries = {entry.shape: entry for entry in read_table(table)}
    assert {entry.library for entry in entries.values()} == {library_of(table)}
    assert len(list(table.parent.iterdir())) == 3
    tuned = entries[TUNED]
    assert (tuned.before, tuned.after, tuned.top) == (3e-6, 1e-6, 8)
    assert run_small(table) == (True, "")


@needs_compiler
@pytest.mark.parametrize("shape", [SMALL, DEEP, TUNED])
def test_the_bits_are_those_from_before_at_any_threads(table, shape):
    operands = Operands(shape)
    before = operands.plan(**(TUNED_CHOICES if shape == TUNED else {}))
    expected = operands.result_of(operands.bind(before)).tobytes()
    load_table(table)
    for threads in (1, 2, 7):
        operands.options["threads"] = threads
        assert operands.plan().generated == (threads == 1)
        assert operands.result_of(operands.call()).tobytes() == expected


@needs_compiler
def test_alpha_may_be_anything(table, capfd):
    load_table(table)
    a, b = np.ones((5, 9), np.float32), np.ones((9, 20), np.float32)
    for alpha in (2, 0, -1):
        assert (gemmkit.gemm(a, b, alpha=alpha, threads=1) == 9 * alpha).all()
    assert capfd.readouterr().err == ""


@needs_compiler
def test_a_merged_table_finds_the_library(table, tmp_path):
    merge_tables(table, out=tmp_path / "all.table")
    assert run_small(tmp_path / "all.table") == (True, "")


def replace_library(table, data):
    old = library_of(table)
    new = old.with_name(f"t.{zlib.crc32(data):08x}.so")
    old.unlink()
    new.write_bytes(data)
    table.write_text(table.read_text().replace(old.name, new.name))


def spoil(table, how):
    data = library_of(table).read_bytes()
    build = (_compiler._templates() / "build_id.h").read_text().split('"')[1]
    if how == "missing":
        library_of(table).unlink()
    elif how == "cut short":
        library_of(table).write_bytes(data[: len(data) // 2])
    elif how == "no library":
        replace_library(table, b"text" * 100)
    elif how == "other build":
        replace_library(table, data.replace(build.encode(), b"0" * len(build)))
    elif how == "other isa":
        replace_library(table, data.replace(f"{ISA}\0".encode(), b"z" * len(ISA) + b"\0"))
    elif how == "no such kernel":
        table.write_text(table.read_text().replace("kernel=", "kernel=x"))
    else:
        kernels = {entry.shape: entry.kernel for entry in read_table(table)}
        table.write_text(table.read_text().replace(f"={kernels[SMALL]} ", f"={kernels[DEEP]} "))


@needs_compiler
@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("missing", "there is no such file"),
        ("cut short", "do not match the checksum"),
        ("no library", "it cannot be loaded"),
        ("other build", "another build of gemmkit"),
        ("other isa", f"this process uses {ISA}"),
        ("no such kernel", "it has no kernel named x"),
        ("other kernel", "is for other sizes"),
    ],
)
def test_without_its_library_the_engine_warns_once_and_goes_on(table, how, cause):
    spoil(table, how)
    is_generated, warnings = run_small(table)
    assert not is_generated and cause in warnings
    assert warnings.count("\n") == 1 and "Using the built-in kernels" in warnings


@needs_compiler
def test_a_table_of_another_build_is_rebuilt_as_its_warning_says(table, monkeypatch, capsys):
    others = [
        TableEntry(Shape(9, 9, 9, threads=1), {"kc": 4}),
        replace(read_table(table)[0], cpu="X"),
    ]
    update_table(table, others)
    spoil(table, "other build")
    before = read_table(table)
    decide(monkeypatch, True)
    [advice] = [line for line in run_small(table)[1].splitlines() if "another build" in line]
    program, *arguments = shlex.split(advice.partition("run: ")[2])
    with gemmkit.strict():  # The entries keep their own mode.
        assert (program, main(arguments)) == ("gemmkit-shapes", 0)
    assert "3 of 3 shape(s) got faster" in capsys.readouterr().out
    after = read_table(table)
    assert len(after) == 5 and [x for x in after if x in before] == [
        x for x in before if not (x.kernel and x.is_local)
    ]
    assert {x.shape: x.choices for x in after}[TUNED] == {x.shape: x.choices for x in before}[TUNED]
    is_generated, warnings = run_small(table)
    assert is_generated and "built-in kernels" not in warnings

    text = table.read_text()
    assert main(arguments) == 0
    assert "no kernel to rebuild" in capsys.readouterr().out and table.read_text() == text


@needs_compiler
def test_a_loser_leaves_a_kernel_that_works_and_clears_one_that_does_not(table, monkeypatch):
    decide(monkeypatch, False)
    before = table.read_text()
    assert len(generate([SMALL], table)) == 1 and table.read_text() == before
    library_of(table).unlink()
    assert generate([SMALL], table) == []
    assert {entry.shape for entry in read_table(table) if not entry.kernel} == {SMALL}


@needs_compiler
def test_ctrl_c_keeps_what_has_won_and_spares_an_earlier_library(table, monkeypatch):
    def interrupt(done, total, entry):
        assert (done, total, entry.shape) == (1, 2, new)
        raise KeyboardInterrupt

    decide(monkeypatch, True)
    earlier, new = library_of(table), Shape(2, 3, 4, threads=1)
    write_space(table, SMALL, new)
    with pytest.raises(KeyboardInterrupt):
        generate([SMALL, new], table, progress=interrupt)
    libraries = {entry.shape: entry.library for entry in read_table(table)}
    assert libraries[SMALL] == earlier != libraries[new]
    assert set(table.parent.glob("*.so")) == {earlier, libraries[new]}


@needs_compiler
def test_a_kernel_with_a_wrong_result_is_left_out(tmp_path, monkeypatch):
    broken = shutil.copytree(_compiler._templates(), tmp_path / "templates")
    update = broken / "kernel" / "update.h"
    update.write_text(update.read_text().replace("output.alpha.real", "output.alpha.real * 1.001"))
    monkeypatch.setattr(_compiler, "_templates", lambda: broken)
    decide(monkeypatch, True)
    write_space(tmp_path / "t.table", SMALL)
    with pytest.warns(RuntimeWarning, match="gives a wrong result"):
        assert generate([SMALL], tmp_path / "t.table") == []
    assert not list(tmp_path.glob("*.so"))


@pytest.mark.parametrize(("exhaustive", "tried"), [(False, 2 + 3 + 1), (True, 2 * 3 * 2)])
def test_the_search_combines_the_gains_of_its_axes(exhaustive, tried, monkeypatch):
    class Pretender:
        def compile(self, orders):
            return [Kernel(variant, "", None) for _, variant in orders]

        def link(self, kernels):
            return None

    def seconds(variant):
        return (
            {2: 9, 3: 8}[variant.tile.rows]
            + {1: 3, 2: 1, 4: 2}[variant.unroll]
            - variant.prefetch_c
        )

    target = _kernel_search.Target(SMALL, {"form": "chain", "transposed": 0})
    axes = {
        "tile": (TileSize(2, 8), TileSize(3, 8)),
        "unroll": (1, 2, 4),
        "prefetch_c": (0, 1),
        "block": (1,),
        **dict.fromkeys(("pack_a", "pack_b", "prefetch_a", "prefetch_b"), (0,)),
    }
    search = _kernel_search.KernelSearch(target, Section(SMALL, 0, axes))
    search._enter = lambda kernel, choices: _kernel_search.Contender(
        kernel, choices, kernel.variant
    )
    search._other_schedules = lambda best: ()
    monkeypatch.setattr(
        _kernel_search.Variant, "workers", 1, raising=False
    )  # It stands for a Plan.
    target.is_right, target.operands.bind = bool, seconds
    monkeypatch.setattr(_kernel_search, "race", lambda times, *_: [[x] * 3 for x in times])
    best = search.run(Pretender(), exhaustive, float("inf")).kernel.variant
    assert (best.tile.rows, best.unroll, best.prefetch_c, search.tried) == (3, 2, 1, tried)


@pytest.fixture
def command(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.csv").write_text("m,n,k,dtype,threads\n5,20,9,f32,1\n8,8,8,int8,1\n")

    def run(*flags):
        status = main(["generate", "s.csv", "--out", "t.table", *flags])
        return status, *capsys.readouterr()

    return run


@needs_compiler
def test_the_command_prints_before_and_after_and_names_what_it_skips(
    command, monkeypatch, tmp_path
):
    decide(monkeypatch, True)
    write_space(tmp_path / "t.table", SMALL, TUNED)
    status, out, err = command()
    assert status == 0
    assert "2 us 1 us 2.00x 5x20x9" in " ".join(out.split()) and "tile=2x16" in out
    assert "1 of 2 shape(s) got faster" in out and "1 shape(s) that are not in the given" in out
    assert "Skipping 8x8x8" in err and "not a real floating-point product" in err


@needs_compiler
def test_a_spent_budget_compiles_nothing(command, monkeypatch):
    monkeypatch.delattr(Compiler, "compile")
    status, out, _ = command("--budget", "0.000001")
    assert status == 0 and "did not reach 1 shape(s)" in out and read_table("t.table") == []


@pytest.mark.parametrize(
    ("compiler", "message"),
    [("", "needs a C++20 compiler"), ("no-such-c++ -O1", "'no-such-c++', which was not found")],
)
def test_without_a_compiler_it_says_so(command, monkeypatch, tmp_path, compiler, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CXX", compiler)
    status, out, err = command()
    assert status == 1 and message in err and not out and os.listdir() == ["s.csv"]
    assert command("--space-only")[0] == 0 and os.path.exists("t.table.space")


def test_a_compiler_that_fails_is_quoted(command, monkeypatch):
    monkeypatch.setenv("CXX", f"{sys.executable} -c 'exit(\"error: no -std=c++20\")'")
    status, _, err = command()
    assert status == 1 and "could not compile" in err and "\n  error: no -std=c++20" in err


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"shapes": "s.csv"}, TypeError),
        ({"budget": 0}, ValueError),
        ({"exhaustive": "yes"}, TypeError),
        ({"out": "no/such/t.table"}, OSError),
    ],
)
def test_bad_arguments_write_nothing(arguments, error, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error):
        generate(**{"shapes": [SMALL], "out": "t.table", "space_only": True} | arguments)
    assert os.listdir() == []
