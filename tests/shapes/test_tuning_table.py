"""Tuning tables: the format, the loader, and what a table may and may not change."""

import dataclasses
import random
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from bench import lookup
from bench.__main__ import main as bench_main
from shapes_helpers import command, random_shapes, table_text, write_table

import gemmkit
from api.api_helpers import PRELUDE, normal, ones, python, refuses, run_script
from gemmkit import _native
from gemmkit._plan import forced_plan
from gemmkit._settings import untuned
from gemmkit._tuning.operands import Operands
from gemmkit._tuning.predict import rank
from gemmkit._tuning.tables.search import pinned
from gemmkit._tuning.tables.table import update_table
from gemmkit.shapes import Shape, TableEntry, load_table, merge_tables, read_table

FIXTURE = Path(__file__).parent / "fixtures" / "table-v1.table"
ENTRY = "m=20 n=30 k=100 threads=2 route=blocked form=chain kc=24"
A, B = normal(20, 100), normal(100, 30)


def is_tuned(**options):
    return gemmkit.plan(A, B, **{"threads": 2, **options}).kc == 24


def test_every_entry_follows_the_table(tmp_path):
    code = """
        import ctypes
        from gemmkit._plan import forced_plan
        a, b = np.random.default_rng(0).random((2, 40, 40), "f")
        tuned, usual = (forced_plan(a, b, kc=kc)(a, b).tobytes() for kc in (8, 40))
        c = np.empty_like(a)
        at, real = (lambda v: ctypes.c_void_p(v.ctypes.data)), ctypes.c_float
        ctypes.CDLL(gemmkit.get_library()).cblas_sgemm(
            101, 111, 111, 40, 40, 40, real(1), at(a), 40, at(b), 40, real(0), at(c), 40)
        gemmkit.install()
        results = [c, a @ b, gemmkit.gemm(a, b), gemmkit.plan(a, b)(a, b), gemmkit.dot(a, b),
                   *gemmkit.gemm_batched([a] * 50, [b] * 50), *gemmkit.gemm_batched([a], [b]),
                   *(gemmkit.matmul(a, b) for _ in range(3))]
        print(tuned != usual, {x.tobytes() for x in results} == {tuned})
    """
    table = write_table(tmp_path, "m=40 n=40 k=40 threads=2 kc=8")
    variables = {"GEMMKIT_TUNING_TABLE": f"~/{table.name}", "HOME": str(tmp_path)}
    assert run_script(code, **variables, GEMMKIT_NUM_THREADS="2") == "True True"


def test_loading_and_unloading_reach_the_cached_plans(tmp_path):
    gemmkit.set_num_threads(2)
    usual, tuned = (forced_plan(A, B, **x)(A, B).tobytes() for x in ({}, {"kc": 24}))
    table = write_table(tmp_path, ENTRY)
    for path, expected in ((None, usual), (table, tuned), (None, usual), (table, tuned)):
        load_table(path)
        assert gemmkit.info()["tuning_table"] == (path and str(path))
        assert {gemmkit.matmul(A, B).tobytes() for _ in range(3)} == {expected}
    with untuned():
        assert {gemmkit.matmul(A, B).tobytes() for _ in range(3)} == {usual}
    assert gemmkit.matmul(A, B).tobytes() == tuned != usual


def test_an_entry_serves_only_its_own_shape(tmp_path):
    load_table(write_table(tmp_path, ENTRY))
    assert is_tuned() and is_tuned(alpha=3)
    assert not is_tuned(c=ones(20, 30), beta=1) and not is_tuned(c=ones(30, 20).T)
    assert not is_tuned(activation="relu") and not is_tuned(strict=True)
    assert gemmkit.plan(A[:19], B, threads=2).kc != 24


def test_one_entry_serves_any_strides_that_its_shape_stands_for(tmp_path):
    load_table(write_table(tmp_path, "m=20 n=30 k=100 layout=stt form=chain kc=24"))
    parent = normal(200, 800)
    views = [parent[: 20 * rows : rows, : 100 * cols : cols] for rows in (1, 9) for cols in (2, 8)]
    for a in [*views, *(view[::-1] for view in views)] * 2:  # More than it keeps Plans for.
        expected = forced_plan(a, B, form="chain", kc=24)(a, B)
        assert gemmkit.plan(a, B)(a, B).tobytes() == expected.tobytes()


def test_each_number_of_threads_gets_its_own_schedule(tmp_path):
    stem = "m=200 n=300 k=100 route=blocked"
    lines = [f"{stem} threads=1 transposed=1", f"{stem} threads=4 workers=3 pack_lhs=1"]
    load_table(write_table(tmp_path, *lines))
    a, b = ones(200, 100), ones(100, 300)
    one, two, four = (gemmkit.plan(a, b, threads=threads) for threads in (1, 2, 4))
    assert (one.transposed, four.workers, four.pack_lhs) == (True, 3, True)
    load_table(write_table(tmp_path, f"{stem} workers=3"))
    assert [gemmkit.plan(a, b, threads=threads).workers for threads in (1, 2, 4)] == [1, 2, 3]
    load_table(None)
    assert two == gemmkit.plan(a, b, threads=2)


@pytest.mark.parametrize("knobs", [{}, {"kc": 40, "direct_bytes": 0}])
def test_no_table_makes_the_bits_depend_on_the_threads(tmp_path, knobs):
    pick = random.Random(0).choice
    changed = 0
    for shape in random_shapes(120, seed=2, sizes=(1, 7, 40, 300)):
        operands = Operands(shape)
        candidates = rank(operands.shape)
        choices = pick([x for x in candidates if not x.same_bits] or candidates).choices
        planned = operands.plan(**choices)
        usual = operands.result_of(operands.call()).tobytes()
        entry = TableEntry(shape, pick([choices, pinned(operands, choices)]))
        (tmp_path / "t").unlink(missing_ok=True)
        load_table(update_table(tmp_path / "t", [entry]) and tmp_path / "t")
        assert operands.plan().as_dict() == planned.as_dict(), (shape, entry.choices)
        assert operands.is_right(operands.call())
        tuned = operands.result_of(operands.call()).tobytes()
        assert tuned == usual or not shape.strict
        changed += tuned != usual
        results = set()
        with gemmkit.tuning.override(**knobs):
            for threads in (1, 2, 3, 5):
                operands.options["threads"] = threads
                results.add(operands.result_of(operands.call()).tobytes())
        assert len(results) == 1, shape
        load_table(None)
    assert changed > 5


def test_the_bits_do_not_depend_on_whether_b_is_a_itself(tmp_path):
    usual = gemmkit.matmul(A, A.T).tobytes()
    load_table(write_table(tmp_path, "m=20 n=20 k=100 layout=tnt symmetric=1 form=chain kc=24"))
    assert gemmkit.matmul(A, A.T).tobytes() == gemmkit.matmul(A, A.copy().T).tobytes() != usual


def test_strict_bits_survive_an_entry_that_asks_for_others(tmp_path):
    expected = gemmkit.gemm(A, B, strict=True).tobytes()
    load_table(write_table(tmp_path, f"{ENTRY} strict=1 transposed=1"))
    assert gemmkit.plan(A, B, strict=True, threads=2).transposed
    assert gemmkit.gemm(A, B, strict=True, threads=2).tobytes() == expected


RECORD = "m=5 n=6 k=7 layout=ttt dtype_a=float32 dtype_b=float32 dtype_c=float32"
IMPOSSIBLE = {
    "m=5 n=6 k=7 tile_cols=4001": f"no plan for {RECORD} has tile_cols=4001",
    "m=5 n=6 k=7 route=scale": f"no plan for {RECORD} has route=scale",
    "m=5 n=6 k=7 threads=2 workers=3": f"no plan for {RECORD} threads=2 has workers=3",
    "m=5 n=6 k=7 strict=1 form=dot": f"no plan for {RECORD} strict=1 has form=dot",
    "m=5 n=6 k=7 dtype_c=int8": f"gemmkit has no kernel for {RECORD[:-7]}int8",
    "m=5 n=6 k=7 lda=6": "lda is less than 7",
    "m=5 n=6 k=7 bits=4": "no prepacked operand has this type, bits and group",
    "m=5 n=6 k=7 symmetric=1": "symmetric needs a B with the sizes, type and layout of A.T",
    "m=99999999 n=99999999 k=99999999": "batch_count * m * n * k is too large",
    "m=20 n=30 k=100 threads=1 kc=32": "this plan sums in another order than that of line 5, "
    "so the bits would depend on the threads or on an address",
    "m=5 n=6 k=7 ck=24": "'ck' is no field of an entry",
    "m=5 n=6 k=7 kc=-2": f"kc must be a plain integer from 0 to {'9' * 18}, not '-2'",
    "m=5 n=6 k=7 form=ch\1in": "form must be chain or dot, not 'ch?in'",
}


@pytest.mark.parametrize(("line", "cause"), IMPOSSIBLE.items())
def test_an_impossible_entry_falls_back_to_the_planner_with_a_warning(tmp_path, line, cause):
    table = write_table(tmp_path, line, ENTRY)
    usual = gemmkit.plan(ones(5, 7), ones(7, 6), threads=2)
    with pytest.warns(RuntimeWarning) as caught:
        load_table(table)
    warning = f"Ignoring {table}, line 4: {cause}. The planner chooses instead."
    assert [str(x.message) for x in caught] == [warning]
    assert is_tuned() and gemmkit.plan(ones(5, 7), ones(7, 6), threads=2) == usual
    with pytest.warns(RuntimeWarning, match="Leaving out .*, line 4: "):
        assert [entry.shape.m for entry in read_table(table)] == [20]


GOOD = table_text(ENTRY)
DAMAGED = [
    ("", 1, "this is not a tuning table, which begins with 'gemmkit-table 2'"),
    ("m,n,k\n1,2,3\n", 1, "this is not a tuning table, which begins with 'gemmkit-table 2'"),
    ("gemmkit-log 1\n", 1, "this is a log of shapes. gemmkit-shapes tune makes a table of it"),
    (GOOD.replace("table 2", "table 3"), 1, "this gemmkit reads tables of format 1 or 2, not '3'"),
    (GOOD[:-6], 4, "the table is cut short: its last line must be 'end'"),
    (GOOD + ENTRY, 6, f"expected nothing after 'end', not '{ENTRY}'"),
    (GOOD[:-4] + GOOD, 5, "the table before this one has no 'end'"),
    (GOOD.replace("isa ", "#"), 4, "a 'cpu' line and an 'isa' line must come before an entry"),
    (GOOD.replace("kc=24", "kc"), 4, "expected name=value, not 'kc'"),
    (GOOD.replace("kc=24", "kc=24 KC=8"), 4, "kc is given twice"),
    (GOOD.replace("k=100", "k=100 bits=5"), 4, "bits must be 0, 4 or 8, not '5'"),
    (GOOD.replace("chain", "ch\0in"), 4, "this is not UTF-8 text. Save the file as UTF-8"),
    (GOOD.replace("m=20 ", ""), 4, "an entry needs m, n and k"),
    (GOOD.replace("kc=24", "kernel=x"), 4, "library and kernel go together"),
]


@pytest.mark.parametrize(("text", "line", "cause"), DAMAGED, ids=[x[2][:40] for x in DAMAGED])
def test_a_damaged_table_is_refused_and_the_loaded_one_stays(tmp_path, text, line, cause):
    load_table(write_table(tmp_path, ENTRY))
    (tmp_path / "bad").write_text(text)
    for use in (load_table, read_table):
        with refuses(ValueError, f"{tmp_path / 'bad'}, line {line}: {cause}."):
            use(tmp_path / "bad")
    assert is_tuned()


def test_a_missing_or_huge_table_is_refused(tmp_path):
    with pytest.raises(FileNotFoundError):
        load_table(tmp_path / "t")
    with (tmp_path / "t").open("wb") as file:
        file.truncate((16 << 20) + 1)
    with refuses(ValueError, f"{tmp_path / 't'}: the file is larger than the limit of 16 MiB."):
        load_table(tmp_path / "t")


@pytest.mark.parametrize(
    ("text", "warning", "kc"),
    [
        (None, "GEMMKIT_TUNING_TABLE: t: No such file or directory.", 100),
        (GOOD[:-4], "GEMMKIT_TUNING_TABLE: t, line 4: the table is cut short", 100),
        (table_text("m=5 n=6 k=7 route=scale", ENTRY), "t, line 4: no plan for m=5 n=6 k=7", 24),
        (FIXTURE.read_text(), "3 entries of t for another CPU: Example CPU family 1 model 2", 100),
        (FIXTURE.read_text() + GOOD, "3 entries of t for another CPU", 24),
        (GOOD.replace("isa ", "isa x"), "1 entry of t for another CPU", 100),
    ],
    ids=["missing", "damaged", "impossible", "other CPU", "both CPUs", "other ISA"],
)
def test_the_variable_warns_once_and_the_program_runs(tmp_path, text, warning, kc):
    if text:
        (tmp_path / "t").write_text(text)
    code = """
a, b = np.ones((20, 100), "f"), np.ones((100, 30), "f")
print(gemmkit.plan(a, b, threads=2).kc, *{gemmkit.matmul(a, b, threads=2).min() for _ in "123"})"""
    done = python("-c", PRELUDE + code, cwd=tmp_path, GEMMKIT_TUNING_TABLE="t")
    assert done.stdout == f"{kc} 100.0\n"
    assert done.stderr.startswith(f"gemmkit: Ignoring {warning}") and done.stderr.count("\n") == 1


def test_any_choices_are_refused_or_give_the_right_result(tmp_path):
    pick = random.Random(3).choice
    values = [0, 1, 1, 2, 3, 7, 8, 16, 32, 48, 64, 100, 1023, 65537, 2**31 - 1]
    loaded = 0
    for shape in random_shapes(500, seed=3):
        words = {name: pick(values) for name in _native.FORCED_FIELDS if pick(range(4)) == 0}
        for name, names in (("route", _native.ROUTES), ("form", _native.FORMS)):
            words |= {name: pick(names)} if name in words else {}
        line = " ".join([shape.record(), *(f"{name}={x}" for name, x in words.items())])
        try:
            load_table(write_table(tmp_path, line))
        except RuntimeWarning as error:
            assert ", line 4: no plan for " in str(error)
            continue
        loaded += 1
        operands = Operands(shape)
        assert operands.is_right(operands.call()), line
    assert 100 < loaded < 450


def test_no_mutation_of_a_table_crashes(tmp_path):
    rng = random.Random(4)
    lines = [f"{x.record()} mc=12 nc=64 depth_step=16" for x in random_shapes(3, seed=4)]
    good, outcomes = table_text(ENTRY, *lines).encode(), set()
    pieces = [b"9" * 7, b"9" * 13, b"9" * 30, b"0", b"\0", b"\xff\xfe", b"=", b"\n", b"%", b""]
    for _ in range(500):
        at = rng.randrange(len(good))
        piece = rng.choice([*pieces, rng.randbytes(1)])
        (tmp_path / "t").write_bytes(good[:at] + piece + good[at + rng.choice([0, 1, 9]) :])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            try:
                outcomes.add(load_table(tmp_path / "t"))
                read_table(tmp_path / "t")
            except ValueError as error:
                outcomes.add(str(error).startswith(f"{tmp_path / 't'}, line "))
        np.testing.assert_allclose(gemmkit.matmul(A, B, threads=2), A @ B, atol=1e-4)
    assert outcomes == {None, True}


SAVED = {
    "bom and crlf": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "upper case": lambda text: text.upper().encode(),
    "title and empty rows": lambda text: ("Pläne\n" + text.replace("\n", "\n;;\n")).encode(
        "cp1252"
    ),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "commas": lambda text: text.replace(" ", ", ").encode(),
    "spaces": lambda text: text.replace("=", "\u00a0= ").replace("\n", " # note\n ").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, save):
    (tmp_path / "t").write_bytes(save(GOOD))
    load_table(tmp_path / "t")
    assert gemmkit.plan(A, B, threads=2).route == "blocked" and is_tuned()


@pytest.mark.parametrize("encoding", ["ascii", "utf-16", "utf-16-le", "cp1252"])
def test_the_variable_reads_any_encoding_and_ascii_without_chardet(tmp_path, encoding):
    (tmp_path / "t").write_bytes(f"# Pläne\n{GOOD}".encode(encoding, "replace"))
    code = """
a, b = np.ones((20, 100), "f"), np.ones((100, 30), "f")
print(gemmkit.plan(a, b, threads=2).kc, "chardet" in sys.modules)"""
    done = python("-c", PRELUDE + code, cwd=tmp_path, GEMMKIT_TUNING_TABLE="t")
    assert (done.stdout, done.stderr) == (f"24 {encoding != 'ascii'}\n", "")


def test_format_1_is_read_and_rewritten(tmp_path):
    tuned, default, generated = read_table(FIXTURE)
    choices = {"route": "blocked", "form": "chain", "kc": 64, "transposed": 1, "workers": 1}
    machine = {"cpu": "Example CPU family 1 model 2", "isa": "avx2"}
    times = {"before": 30268e-9, "after": 26839e-9}
    assert tuned == TableEntry(Shape(100, 200, 128, threads=2), choices, **times, top=8, **machine)
    assert (default.choices, default.top, default.shape.strict) == ({}, None, True)
    assert generated.library == FIXTURE.parent.resolve() / "my kernels" / "gen.0123abcd.so"
    assert (generated.kernel, generated.isa, generated.is_local) == ("K_1", "neondot", False)

    moved = dataclasses.replace(generated, library=tmp_path / "my kernels" / "gen.0123abcd.so")
    update_table(tmp_path / "t", [tuned, default, moved])
    assert (tmp_path / "t").read_text() == FIXTURE.read_text().replace("table 1", "table 2")


def test_format_2_is_read_and_written(tmp_path):
    stored = FIXTURE.with_name("table-v2.table")
    weights, mapped = entries = read_table(stored)
    assert (weights.shape.offsets, weights.shape.activations) == (True, "int8")
    assert (weights.choices, mapped.shape.mapped) == ({"workers": 1}, True)
    update_table(tmp_path / "t", entries)
    assert (tmp_path / "t").read_text() == stored.read_text()


def test_merging_keeps_every_cpu_and_the_later_entry(tmp_path, capsys):
    first = write_table(tmp_path, ENTRY, "m=1 n=2 k=3 route=direct", name="first")
    second = write_table(tmp_path, "m=1 n=2 k=3 route=gemv", name="second")
    out = write_table(tmp_path, "m=9 n=9 k=9", name="out")
    said = f"{out} has 6 shape(s), 3 of them for this CPU.\n"
    assert command(capsys, "merge", first, FIXTURE, second, "--out", out) == (0, said, "")
    merged = read_table(out)
    routes = {x.shape.m: x.choices.get("route") for x in merged if x.is_local}
    assert routes == {9: None, 20: "blocked", 1: "gemv"}
    assert [x for x in merged if not x.is_local] == read_table(FIXTURE)


def test_merges_into_one_table_at_once_lose_no_entry(tmp_path):
    parts = [write_table(tmp_path, f"m={m} n=2 k=3", name=str(m)) for m in range(1, 13)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda part: merge_tables(part, out=tmp_path / "out"), parts))
    assert sorted(entry.shape.m for entry in read_table(tmp_path / "out")) == list(range(1, 13))


@pytest.mark.parametrize("earlier", ["form=chain kc=32", "form=dot kc=24", "route=blocked"])
def test_merging_drops_an_entry_with_other_bits(tmp_path, earlier):
    same = "m=20 n=30 k=100 threads=3 form=chain kc=24"
    first = write_table(tmp_path, f"m=20 n=30 k=100 threads=1 {earlier}", name="first")
    tables = first, write_table(tmp_path, same, name="second"), write_table(tmp_path, ENTRY)
    with pytest.warns(
        RuntimeWarning, match="Leaving out 20x30x100 C/C/C float32 threads=1: it sums"
    ):
        entries = merge_tables(*tables, out=tmp_path / "out")
    assert [entry.shape.threads for entry in entries] == [3, 2]
    load_table(tmp_path / "out")
    assert is_tuned(threads=1)


@pytest.mark.skipif(sys.platform != "linux", reason="loads copies of a shared library")
def test_the_benchmark_of_a_lookup_runs(capsys, monkeypatch):
    monkeypatch.setattr(lookup, "TURNS_PER_ROUND", 1)
    monkeypatch.setattr(lookup, "OTHER_ENTRIES", 10)
    assert bench_main(["lookup", "--rounds", "1"]) == 0
    *rows, verdict = (line.split() for line in capsys.readouterr().out.splitlines()[-7:])
    assert [row[0] for row in rows] == ["Python", "C"] * 3
    assert float(verdict[-2]) == max(float(cell) for row in rows for cell in row[-3:-1])
