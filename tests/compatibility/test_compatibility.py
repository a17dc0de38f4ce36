"""No change to what is public goes unnoticed. See surface.py."""

import pytest

pytest.importorskip("dask", reason="gemmkit.dask is part of the surface")
pytest.importorskip("torch", reason="gemmkit.torch is part of the surface")

from surface import PINNED, surface


def missing_from(lines, others):
    return [line for line in others if line not in lines]


def test_nothing_public_is_lost_or_changed():
    assert missing_from(surface(), PINNED.read_text().splitlines()) == []


def test_what_is_new_is_pinned():
    new = missing_from(PINNED.read_text().splitlines(), surface())
    assert new == [], "If this is to be public for ever, run tests/compatibility/surface.py."
