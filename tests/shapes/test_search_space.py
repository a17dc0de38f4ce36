"""The file that lists what `generate` tries."""

import re
from pathlib import Path

import pytest

from gemmkit._tuning.kernels.generate import Generation
from gemmkit._tuning.kernels.space import Section, extended, read_space
from gemmkit._tuning.kernels.variant import TileSize
from gemmkit._tuning.tables.table import update_table
from gemmkit.shapes import Shape, TableEntry, generate

FIXTURE = Path(__file__).with_name("fixtures") / "space-v1.space"
TEXT = FIXTURE.read_text()
HALF = dict.fromkeys(("dtype_a", "dtype_b", "dtype_c"), "float16")
SECTIONS = [
    Section(
        Shape(3, 200, 64, **HALF),
        0,
        {
            "tile": (TileSize(3, 112), TileSize(3, 64)),
            "pack_a": (1,),
            "pack_b": (0, 1),
            "block": (1, 4),
            "unroll": (4, 1, 8),
            "prefetch_a": (0, 1),
            "prefetch_b": (0, 256, 4096),
            "prefetch_c": (0, 1),
        },
    ),
    Section(Shape(12, 12, 12, batch_count=256, layout="tnt", lda=16), None, {"unroll": (12,)}),
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "s.space"


def test_the_first_format_is_read_and_written(path):
    assert read_space(FIXTURE) == SECTIONS
    path.write_text(extended(None, SECTIONS))
    assert read_space(path) == SECTIONS


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.upper().encode(),
        f"Kernels for the service [draft]\n\n{TEXT}".encode(),
        TEXT.replace(", ", ";").replace("\n", ";;\n\n").encode(),
        TEXT.replace(", ", "\t").replace(" = ", ": ").encode(),
        TEXT.replace("3x", "3 \u00d7 ").replace("pack_a = 1", "Pack A = yes  # Needed.").encode(),
        re.sub(r" = (.*)", r' = "[\1]"', TEXT).encode(),
    ],
)
def test_it_reads_the_same_as_people_save_it(path, data):
    path.write_bytes(data)
    assert read_space(path) == SECTIONS


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("space 1", "space 2", 1, "format 1, not '2'"),
        ("space 1", "table 1", 1, "a table, not a search space"),
        ("gemmkit-space 1", "", 4, "`gemmkit-space 1` must come before"),
        (TEXT, "m,n,k\n1,2,3\n", 1, "no search space"),
        ("\n\n[m=3", "\nunroll = 2\n[m=3", 3, "must come after the [shape]"),
        ("m=3 ", "", 4, "no value for m"),
        ("m=3 ", "m=3 lyout=ttt ", 4, "Did you mean layout?"),
        ("float16]", "float16", 4, "between [ and ]"),
        ("transposed = 0", "transposed = 0, 1", 5, "takes one value"),
        ("3x64", "3x", 6, "rows x columns"),
        ("3x64", "0x64", 6, "rows x columns"),
        ("pack_a = 1", "pack_a = 2", 7, "0 or 1, not '2'"),
        ("pack_a = 1", "pack_a =", 7, "has 0 values"),
        ("block = 1, 4", "blokc = 1", 9, "Did you mean block?"),
        ("block = 1, 4", "block", 9, "expected `name = values`"),
        ("block = 1, 4", "pack_b = 1", 9, "given twice"),
        ("4, 1, 8", "4, 1.5", 10, "from 1 to 32"),
        ("4, 1, 8", "33", 10, "from 1 to 32"),
        ("4096", "4,096", 12, "plain digits"),
        ("4096", "2,560", 12, "plain digits"),
    ],
)
def test_a_mistake_is_named_with_its_line(path, old, new, line, cause):
    path.write_text(TEXT.replace(old, new))
    with pytest.raises(ValueError, match=re.escape(f"{path}, line {line}: ")) as error:
        read_space(path)
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("fields", "setting", "cause"),
    [
        ({}, "tile = 2x16, 40x64", "ignoring tile = 40x64: its sums need"),
        ({}, "tile = 2x17", "its columns must be a multiple of"),
        ({"layout": "tpt"}, "tile = 1x48", "the prepacked panel's"),
        ({"layout": "tpt"}, "transposed = 1", "can have no kernel"),
        (HALF, "pack_a = 0", "only be read from a packed copy"),
    ],
)
def test_an_impossible_kernel_is_left_out_with_a_warning(path, fields, setting, cause):
    shape = Shape(40, 64, 20, threads=1, **fields)
    table = path.with_name("t.table")
    update_table(table, [TableEntry(shape, {"form": "chain", "transposed": 0})])
    text = f"gemmkit-space 1\n[{shape.record()}]\n{setting}\n"
    path.write_text(text)
    with pytest.warns(RuntimeWarning, match=re.escape(f"{path}, line 3: ")) as caught:
        generation = Generation([shape], table, path)
    assert cause in str(caught[0].message) and path.read_text() == text
    section, *_ = generation.usable[shape]
    name, value = setting.split()[0], setting.split()[-1]
    assert section.transposed == 0 and value not in map(str, section.axes.get(name, ()))


def test_new_shapes_are_added_and_edits_stay(tmp_path):
    table, space = tmp_path / "t.table", tmp_path / "t.table.space"
    first, second = Shape(5, 32, 9), Shape(7, 40, 3, threads=1)
    assert generate([first], table, space_only=True) == []
    edited = re.sub("unroll = .*", "unroll = 3  # Mine.", space.read_text())
    space.write_text(edited)
    generate([second, first], table, space_only=True)
    assert space.read_text().startswith(edited) and not table.exists()
    shapes = [section.shape for section in read_space(space)]
    assert list(dict.fromkeys(shapes)) == [first, Shape(7, 40, 3)]


def test_another_file_is_never_taken_for_the_space(tmp_path, path):
    path.write_text("notes")
    with pytest.raises(ValueError, match="no search space"):
        generate([Shape(4, 4, 4)], tmp_path / "t.table", space=path, space_only=True)
    with pytest.raises(ValueError, match="both the table and the search space"):
        generate([Shape(4, 4, 4)], tmp_path / "x", space=tmp_path / "x", space_only=True)
    assert path.read_text() == "notes"
