"""Every file that users edit becomes text through `read_text`, however they saved it."""

import pytest

from gemmkit._text import read_text

# Short texts with one odd character are the ones that a detector gets wrong.
TEXTS = [
    ("m,n,k\n1,2,3\n", "m,n,k\n1,2,3\n"),
    ("# café\n1,2,3\n", "# café\n1,2,3\n"),
    ("1,2,3 # é", "1,2,3 # é"),
    ("1,\u00a02,3\n", "1, 2,3\n"),
    ("64\u00d764\u00d764\n", "64\u00d764\u00d764\n"),
    ("GEMMKIT_KC=\u201c320\u201d\n", "GEMMKIT_KC=\u201c320\u201d\n"),
    ("# coding: latin-1, Größe\n1,2,3\n", "# coding: latin-1, Größe\n1,2,3\n"),
]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def read(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    return read_text(tmp_path / "file", max_bytes=1 << 24)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_short_text_is_the_same_in_every_encoding(tmp_path, encoding, newline):
    for saved, expected in TEXTS:
        assert read(tmp_path, saved.replace("\n", newline).encode(encoding)) == expected


@pytest.mark.parametrize(
    ("title", "encoding"),
    [("Łódź, ťuk", "cp1250"), ("Размеры", "cp1251"), ("行列、形", "cp932"), ("矩阵", "gbk")],
)
def test_a_title_in_another_code_page_leaves_the_other_lines_alone(tmp_path, title, encoding):
    lines = read(tmp_path, f"{title}\r\nm,n,k\r\n1,2,3".encode(encoding)).split("\n")
    assert lines[1:] == ["m,n,k", "1,2,3"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_odd_character_may_end_a_long_file(tmp_path, encoding):
    rows = "64,64,64\n" * 100_000
    assert read(tmp_path, f"{rows}1,\u00a02,3".encode(encoding)) == f"{rows}1, 2,3"
