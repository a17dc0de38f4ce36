"""dot and tensordot against NumPy's."""

import itertools

import numpy as np
import pytest
from api_helpers import assert_same, ones, outcome, small_integers
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

import gemmkit as gk


def test_dot_on_every_combination_of_small_shapes():
    shapes = [(), (1,), (3,), (0,), (2, 3), (3, 3), (3, 0), (0, 3), (2, 3, 3), (4, 2, 3, 2)]
    for shape_a, shape_b in itertools.product(shapes, repeat=2):
        a, b = small_integers(*shape_a), np.asarray(small_integers(*shape_b, seed=1), order="F")
        assert_same(outcome(gk.dot, a, b), outcome(np.dot, a, b))


def test_dot_on_every_pair_of_types():
    a = abs(small_integers(3, 3))
    for first, second in itertools.product([*"?bBiQefdgFO", ">f4", bfloat16], repeat=2):
        operands = a.astype(first), a.astype(second)
        assert_same(outcome(gk.dot, *operands), outcome(np.dot, *operands))


def test_dot_wants_exactly_the_right_out():
    a, b = small_integers(2, 3), small_integers(4, 3, 2)
    out = ones(2, 4, 2)
    assert gk.dot(a, b, out) is out
    assert_array_equal(out, np.dot(a, b))
    for bad in (ones(2, 4, 2, dtype="d"), ones(2, 8), out.T, [[0]]):
        assert outcome(gk.dot, a, b, bad) is outcome(np.dot, a, b, bad)
    square = small_integers(3, 3)
    expected = np.dot(square, square)
    assert_array_equal(gk.dot(square, square, square), expected)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_dot_on_other_operands():
    class Taker:
        def __array_function__(self, function, types, arguments, keywords):
            return function

    a = small_integers(3, 3)
    for x, y in [([1, 2, 3], a), (2, a), (np.matrix(a), a), (a[0], np.matrix(a))]:
        assert_same(gk.dot(x, y), np.dot(x, y))
    assert_same(gk.dot(a, gk.pack_rhs(a)), np.dot(a, a))
    assert (gk.dot(a, Taker()), gk.tensordot(Taker(), a)) == (np.dot, np.tensordot)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_the_class_of_the_result_is_numpys(tmp_path):
    class Tagged(np.ndarray):
        def __array_finalize__(self, source):
            self.tag = getattr(source, "tag", None)

    class Senior(Tagged):
        __array_priority__ = 20

    class Wrapper:
        __array_priority__ = 1000

        def __array__(self, dtype=None, copy=None):
            return a

        def __array_wrap__(self, *arguments):
            return self

    a = small_integers(3, 3)
    np.save(tmp_path / "a.npy", a)
    tagged = [a.view(Tagged), a[0].view(Tagged), a[None].view(Tagged), a.view(Senior)]
    for tag, operand in enumerate(tagged):
        operand.tag = tag
    operands = [a, a[0], 2, np.matrix(a), np.load(tmp_path / "a.npy", "r"), Wrapper(), *tagged]
    for x, y in itertools.product(operands, repeat=2):
        for ours, numpys, *axes in ((gk.dot, np.dot), (gk.tensordot, np.tensordot, 0)):
            got, expected = outcome(ours, x, y, *axes), outcome(numpys, x, y, *axes)
            assert_same(got, expected)
            assert getattr(got, "tag", None) == getattr(expected, "tag", None)


@pytest.mark.parametrize(
    "axes",
    [0, 1, 2, (0, 2), (-1, 0), ([2, 0], [1, 2]), ([], []), ([0, 1, 2], [2, 0, 1]), ([0], [0, 1])],
)
def test_tensordot(axes):
    a, b = small_integers(2, 3, 3), small_integers(3, 3, 2, dtype="d")
    assert_same(outcome(gk.tensordot, a, b, axes), outcome(np.tensordot, a, b, axes))


def test_both_run_on_gemmkit():
    a, b = np.random.default_rng(0).standard_normal((2, 20, 900))
    with gk.strict():
        expected = gk.matmul(a, b.T)
        assert_array_equal(gk.dot(a, b.T), expected)
        assert_array_equal(gk.dot(a, b[:, :, None])[..., 0], expected)
        assert_array_equal(gk.tensordot(a, b, (1, 1)), expected)
