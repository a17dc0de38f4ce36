"""Lists of shapes as people save them: CSV, JSON and logs."""

import itertools
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from shapes_helpers import command

import gemmkit
from api.api_helpers import refuses
from gemmkit import shapes
from gemmkit._stored import dtype_named
from gemmkit._tuning.shape import DTYPES
from gemmkit.shapes import Shape, read_shapes

HALVES = dict.fromkeys(("dtype_a", "dtype_b", "dtype_c"), "float16")
EXPECTED = [Shape(1280, 32, 5120, layout="tnt"), Shape(3, 14400, 64, batch_count=2, **HALVES)]
CSV = "m,n,k,batch_count,layout,dtype\n1280,32,5120,1,tnt,float32\n3,14400,64,2,ttt,float16\n"
LOG = "gemmkit-log 1\n" + "".join(f"{x.record()} count=1 seconds=0.5\n" for x in EXPECTED)
JSON = json.dumps([x.fields() for x in EXPECTED], indent=2) + "\n"

ANY_FORMAT = {
    "clean": str.encode,
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "upper case": lambda text: text.upper().encode(),
    "title": lambda text: f"Größen m, n and k of May\n\n{text}".encode("cp1252"),
    "empty rows": lambda text: text.replace("\n", "\n\n \n").encode(),
    "fence": lambda text: f"```text\n{text}```\n".encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}
CSV_SPELLINGS = {
    **{f"separator {x!r}": CSV.replace(",", x) for x in (";", "\t", "|", " ", " , ", "   ")},
    "excel's hint": "sep=;\n" + CSV.replace(",", ";"),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CSV.splitlines()),
    "empty cells": "Shapes,,,,,\n" + CSV.replace("\n", ",,\n,,,,,,,\n"),
    "index column": ",m,n,k,Batch Count,layout,dtype\n0,1280,32,5120,,tnt,\n1,3,14400,64,2,,half\n",
    "numbers": CSV.replace("14400", '"14,400"')
    .replace("5120", "5120.0")
    .replace("1280", "1.28E+3"),
    "short types": CSV.replace("float32", "fp32").replace("float16", "F16"),
    "markdown": "|m|n|k|batch|layout|dtype|\n|-|-|-|-|-|-|\n"
    "|1280|32|5120|1|tnt|f32|\n|3|14400|64|2|ttt|f16|\n",
    "two files joined": CSV + CSV,
    "json lines": "".join(json.dumps(x.fields()) + "\n" for x in EXPECTED),
    "json for a gpu": '[{"m": 1280, "n": 32, "k": 5120, "layout": "TNT", "dtype_acc": "f32"},\n'
    '{"m": 3, "n": 14400, "k": 64, "batch_count": 2, "dtype_a": "f16", "dtype_b": "f16",\n'
    '"dtype_c": "f16", "dtype_acc": "f32", "dtype_d": "f16", "alpha": 1.0, "beta": 0.0},]',
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "shapes"


@pytest.mark.parametrize("text", [CSV, LOG, JSON], ids=["csv", "log", "json"])
@pytest.mark.parametrize("save", ANY_FORMAT.values(), ids=ANY_FORMAT)
def test_every_format_reads_the_same_however_it_was_saved(file, text, save):
    file.write_bytes(save(text))
    assert read_shapes(file) == EXPECTED


@pytest.mark.parametrize("text", CSV_SPELLINGS.values(), ids=CSV_SPELLINGS)
def test_other_spellings_read_the_same(file, text):
    file.write_text(text)
    assert read_shapes(file) == EXPECTED


FAULTS = [
    ("m,n\n1,2\n", 1, "found no column named k. Expected a log, a JSON list, or a CSV with a"),
    ("m,n,k\n\n1,2\n", 3, "this row has 2 cell(s), but the header has 3."),
    ("m,n,k\n1,2,4,096\n", 2, "this row has 4 cell(s), but the header has 3."),
    ("m,n,k\n1,2,\n", 2, "there is no value for k."),
    ("m,n,k\n1,2,0\n", 2, "k must be between 1 and"),
    ("m,n,k\n1,2,3.5\n", 2, "k must be a whole number in plain digits, not '3.5'."),
    ("m;n;k\n1;2;4.000\n", 2, "k is '4.000', which may mean 4 or 4000. Write plain digits."),
    ("m,n,k,M\n1,2,3,4\n", 2, "m is given twice, as '1' and '4'."),
    ("m,n,k,layout\n1,2,3,nt\n", 2, "layout must give the orders of A, B and C"),
    ("m,n,k,dtype\n1,2,3,fp8\n", 2, "dtype is 'fp8', but must be float16, bfloat16"),
    ("m,n,k,dtype_a,dtype_c\n1,2,3,f64,f32\n", 2, "gemmkit does not multiply float64 by float64"),
    ("m,n,k,dtype_acc\n1,2,3,f64\n", 2, "dtype_acc is float64, but gemmkit sums a float32 result"),
    ("m,n,k,lda\n2,2,3,2\n", 2, "lda is 2, but a row of A has 3 elements."),
    ('[{"m": 1, "n": 2, "k": 3},\n{"m": 1, "n": 2}]', 2, "there is no value for k."),
    ('[{"m": 1,\n"n" 2}]', 2, "this is not valid JSON: Expecting ':' delimiter."),
    ('[{"m": 1, "n": 2, "k": 3}', 1, "the file ends before the list does."),
    ('[{"m": [1], "n": 2, "k": 3}]', 1, "m must be a single value."),
    ('[{"x": ' + "[" * 100_000, 1, "this is not valid JSON: it is nested too deeply."),
    ("gemmkit-log 3\n", 1, "this gemmkit reads logs of format 2, not '3'."),
    ("gemmkit-table 1\n", 1, "this is a tuning table, not a list of shapes."),
    (LOG.replace("layout", "layuot"), 2, "'layuot' is no field of a shape. Did you mean layout?"),
    (LOG.replace(" seconds=0.5", "", 1), 2, "expected a shape with its count and seconds"),
    ("PK\x03\x04\0\0", 1, "this is not text."),
]


@pytest.mark.parametrize(("text", "line", "cause"), FAULTS, ids=[x[2][:40] for x in FAULTS])
def test_a_fault_is_named_with_its_file_and_line(file, capsys, text, line, cause):
    file.write_text(text)
    status, out, err = command(capsys, "summary", file)
    assert (status, out) == (1, "")
    assert err.startswith(f"gemmkit-shapes: {file}, line {line}: {cause}")


@pytest.mark.parametrize("text", ["", "m,n,k\n", "[]", "gemmkit-log 1\n"])
def test_a_file_without_shapes_says_so(file, text):
    file.write_text(text)
    with pytest.raises(ValueError, match="shapes lists no shapes") as caught:
        read_shapes(file)
    assert ("python -m gemmkit run" in str(caught.value)) == ("log" in text)


def test_an_unknown_column_and_a_cut_line_only_warn(file):
    file.write_text("m,n,k,layuot,who\n1,2,3,nnn,me\n")
    with pytest.warns(RuntimeWarning) as caught:
        assert read_shapes(file) == [Shape(1, 2, 3)]
    assert [str(warning.message) for warning in caught] == [
        f"{file}, line 2: ignoring some values: 'layuot', 'who' are no fields of a shape. "
        "Did you mean layout?"
    ]
    file.write_text(LOG + "m=7 n=7 k=7 layo")
    with pytest.warns(RuntimeWarning, match="line 4: ignoring the last line, which is cut short"):
        assert read_shapes(file) == EXPECTED


LAYERS = "layer,m,n,k\nquery,10,6,20\nmlp,30,15,8\n"


@pytest.mark.filterwarnings("ignore:.*ignoring some values")
@pytest.mark.parametrize(
    "rows",
    [
        "Total,40,21,28",
        "TOTAL:,41,1,1",
        "Grand total,,,",
        "Encoder Total,5",
        ",Subtotal,21,28",
        ",40,21,28",
        "Gesamt,40.0,21,28",
        "Sum,40,21,28\nMean,20,10.5,14\nmean,20,11,14\nMin,10,6,8\nMaximum,30,15,20\nAverage,1,1,1",
    ],
)
def test_a_row_that_sums_up_others_is_no_product(file, rows):
    file.write_text(f"{LAYERS}{rows}\nhead,1,2,3\ntail,4,4,4\nZwischensumme,5,6,7\n")
    with pytest.warns(RuntimeWarning, match="line 4: skipping .* it sums up other rows"):
        assert [shape.m for shape in read_shapes(file)] == [10, 30, 1, 4]


@pytest.mark.filterwarnings("ignore:.*ignoring some values")
def test_a_product_that_only_resembles_a_total_is_kept(file):
    file.write_text(f"{LAYERS}mean,7,7,7\nsum,8,8,8\ntotal_proj,9,9,9\ntotal.0,3,3,3\n")
    assert len(read_shapes(file)) == 6
    file.write_text("m,n,k\n64,64,64\n128,128,128\n192,192,192\n384,384,384\n")
    assert len(read_shapes(file)) == 4


@pytest.mark.parametrize(
    ("start", "piece"),
    [("", "make_tuple("), ("", "rocblas-bench -"), ("", "- {a:"), ("m,n,k,dtype\n1,2,3,", "e1m1")],
)
def test_a_very_long_line_is_refused_like_a_short_one(file, start, piece):
    file.write_text(start + piece * 30_000 + "!")
    with pytest.raises(ValueError, match=r"line [12]: (found no column|dtype is)"):
        read_shapes(file)


def test_the_size_is_limited(file):
    file.touch()
    os.truncate(file, (32 << 20) + 1)
    with refuses(ValueError, f"{file}: the file is larger than the limit of 33,554,432 bytes."):
        read_shapes(file)


def test_counts_and_times_add_up_over_files(file, tmp_path):
    file.write_text(LOG)
    (tmp_path / "other").write_text("m;n;k;layout;calls;seconds\n1280;32;5120;tnt;4;0,25\n")
    first, second = read_shapes(file, tmp_path / "other")
    assert (first.count, first.seconds, second.count, second.seconds) == (5, 0.75, 1, 0.5)


def test_types_that_are_left_out_follow_from_the_others(file):
    assert Shape(1, 2, 3, dtype_a="float16") == Shape(1, 2, 3, **HALVES)
    assert Shape(1, 2, 3, dtype_b="int8").dtype_c == "int32"
    file.write_text("m,n,k,dtype,dtype_a,scale\n1,2,3,int8,,\n1,2,3,int8,,one\n1,2,3,f32,f16,\n")
    assert [str(shape) for shape in read_shapes(file)] == [
        "1x2x3 C/C/C int8/int8/int32",
        "1x2x3 C/C/C int8 scale=one",
        "1x2x3 C/C/C float16/float32/float32",
    ]


@pytest.mark.parametrize("wrong", ["shapes.log", Path("shapes.log"), Shape(1, 2, 3)])
def test_functions_ask_for_a_list_of_shapes(wrong):
    with pytest.raises(TypeError, match="shapes must be a list of Shape, such as read_shapes"):
        shapes.summary(wrong)


def test_the_public_names():
    assert " ".join(shapes.__all__) == (
        "Candidate Hardware Shape TableEntry capture find_hardware generate load_table "
        "merge_tables predict read_shapes read_table set_online_tuning summary tune"
    )


def test_one_arrangement_of_memory_is_one_shape():
    assert Shape(1, 5, 7, layout="ntn", ldb=5) == Shape(1, 5, 7)
    assert Shape(1, 5, 7, batch_count=9, broadcast="b") == Shape(9, 5, 7)
    assert Shape(2, 5, 7, layout="ntt") != Shape(2, 5, 7)
    assert b"gemmkit.shapes\x94" in pickle.dumps(Shape(1, 2, 3), protocol=4)


def test_a_shape_has_the_types_that_a_call_may_have():
    def accepts(function, *arguments, **options):
        try:
            function(*arguments, **options)
        except (TypeError, ValueError):
            return False
        return True

    ones = {name: np.ones((2, 2), dtype_named(name)) for name in DTYPES}
    for a, b, c in itertools.product(DTYPES[:8], repeat=3):
        types, operands = (
            {"dtype_a": a, "dtype_b": b, "dtype_c": c},
            (ones[a], ones[b], ones[c].copy()),
        )
        functions = gemmkit.gemm, gemmkit.gemm_i8
        can_add = any(accepts(function, *operands, beta=1) for function in functions)
        assert accepts(Shape, 2, 2, 2, beta=True, **types) == can_add, types
        can_scale = accepts(gemmkit.gemm_i8_requant, *operands, scale=1)
        assert accepts(Shape, 2, 2, 2, scale="one", **types) == can_scale, types


def test_a_layout_is_read_as_it_is_printed_or_in_letters(tmp_path):
    (tmp_path / "list.csv").write_text("m,n,k,layout\n5,6,7,F/packed/C\n5,6,7,npt\n5,6,7,FpC\n")
    [shape] = read_shapes(tmp_path / "list.csv")
    assert (shape.layout, shape.count, str(shape)) == ("npt", 3, "5x6x7 F/packed/C float32")
