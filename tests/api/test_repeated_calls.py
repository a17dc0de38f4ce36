"""A matmul of plain matrices takes a shortcut and a cached Plan, which must both still check."""

import numpy as np
import pytest
from api_helpers import small_integers
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import gemmkit as gk


def square(start=0):
    return np.arange(start, start + 36, dtype=np.float32).reshape(6, 6).copy()


@pytest.fixture(autouse=True)
def a_recent_call():
    gk.matmul(square(), square(), square())


def test_other_values_and_a_new_result():
    a, b, out = square(1), square(2), square()
    assert gk.matmul(a, b, out) is out
    assert_array_equal(out, a @ b)
    assert_array_equal(gk.matmul(b, a), b @ a, strict=True)


@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize(
    "change",
    [np.transpose, np.flipud, lambda x: x.astype(">f4"), lambda x: x.astype("f8")],
    ids=["transposed", "reversed", "swapped", "wider"],
)
def test_another_layout_or_type(position, change):
    arrays = [square(1), square(2), square(3)]
    arrays[position] = change(arrays[position])
    a, b, out = arrays
    assert_array_equal(gk.matmul(a, b, out), a @ b)


def test_integers_of_the_same_size():
    a = small_integers(6, 6).astype(np.int32)
    assert_array_equal(gk.matmul(a, a.copy()), a @ a, strict=True)


@pytest.mark.parametrize("position", range(2))
def test_an_out_that_is_an_input(position):
    # Tall enough for several tiles, so that an early one would spoil a later one's input.
    arrays = [small_integers(20, 20).astype("f"), small_integers(20, 20).astype("f").T.copy()]
    expected = gk.matmul(*arrays, np.empty((20, 20), "f"))
    assert_array_equal(gk.matmul(*arrays, arrays[position]), expected)


def test_a_read_only_out():
    out = square()
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        gk.matmul(square(), square(), out)
    assert_array_equal(out, square())


@pytest.mark.parametrize("position", range(3))
def test_a_view_beyond_its_buffer(position):
    arrays = [square(), square(), square()]
    arrays[position] = as_strided(np.zeros(35, np.float32), (6, 6), (24, 4))
    with pytest.raises(ValueError, match="buffer"):
        gk.matmul(*arrays)


def test_overflow_is_reported():
    with np.errstate(over="raise"), pytest.raises(FloatingPointError, match="overflow"):
        gk.matmul(square() * 1e30, square() * 1e30, square())


def test_changed_knobs_are_obeyed():
    a, b = np.random.default_rng(0).standard_normal((2, 6, 6), np.float32)
    usual = gk.matmul(a, b)
    with gk.tuning.override(kc=1):
        assert_array_equal(gk.matmul(a, b), gk.gemm(a, b))
        assert not np.array_equal(gk.matmul(a, b), usual) or gk.info()["isa"] == "scalar"


def test_a_product_inside_a_buffer_lookup_does_not_derail_the_outer_one():
    class DummyArray:  # As in as_strided, whose `base` the bounds check asks for.
        def __init__(self, array):
            self.__array_interface__, self.array = array.__array_interface__, array

        @property
        def base(self):
            for dtype in evictors:  # The same sizes and strides take the same place in the cache.
                gk.matmul(np.ones((4, 4), dtype), np.ones((4, 4), dtype))
            return self.array

    plain = np.arange(16, dtype="f").reshape(4, 4).copy()
    a, evictors = np.asarray(DummyArray(plain)), []
    for out in (None, np.empty((4, 4), "f")):
        for inner in ("", "", "i", "i", ""):
            evictors[:] = inner
            result = gk.matmul(a, plain) if out is None else gk.matmul(a, plain, out)
            assert_array_equal(result, plain @ plain, strict=True)
