"""gemmkit.matmul against numpy.matmul, on values for which both are exact."""

import itertools
import random
import warnings
from fractions import Fraction

import numpy as np
import pytest
from api_helpers import assert_same, ones, outcome, refuses, repeated, small_integers
from ml_dtypes import bfloat16, float8_e4m3fn
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import gemmkit as gk

TYPES = [*"?bhilqBHILQefdgFDGO", bfloat16, float8_e4m3fn, ">f8", ">i2"]


def assert_like_numpy(a, b, out=None, **keywords):
    outs = [(), ()] if out is None else [(out.copy(order="K"),), (out.copy(order="K"),)]
    got = outcome(gk.matmul, a, b, *outs[0], **keywords)
    assert_same(got, outcome(np.matmul, a, b, *outs[1], **keywords))
    if out is not None:
        assert_array_equal(outs[0][0], outs[1][0])
        assert isinstance(got, type) or got is outs[0][0]


@pytest.mark.parametrize("first", TYPES)
def test_every_pair_of_types(first):
    for second in TYPES:
        a, b = (abs(small_integers(*shape, dtype="b")) for shape in ((3, 5), (5, 2)))
        assert_like_numpy(a.astype(first), b.astype(second))


@pytest.mark.parametrize("dtype", "bhilBHIL")
def test_integers_wrap_in_the_promoted_type(dtype):
    limits = np.iinfo(dtype)
    a, b = np.random.default_rng(0).integers(limits.min, limits.max, (2, 9, 9), dtype=dtype)
    assert_like_numpy(a, b)
    assert_like_numpy(a, b, ones(9, 9, dtype="d"))
    assert_like_numpy(a, b, dtype="q", casting="unsafe")


def test_bool_is_an_or_of_ands():
    assert gk.matmul(ones(256, dtype="?"), ones(256, dtype="?")) is np.True_


def test_float16_is_rounded_before_any_cast_to_out():
    assert gk.matmul(ones(2049, dtype="e"), ones(2049, dtype="e"), ones()) == 2048


def test_every_combination_of_small_shapes():
    shapes = [(), (1,), (2,), (0,), (1, 2), (2, 1), (2, 2), (2, 0), (0, 2), (1, 2, 2), (3, 2, 2)]
    shapes += [(0, 2, 2), (3, 1, 1, 2)]
    for a, b in itertools.product(shapes, repeat=2):
        assert_like_numpy(small_integers(*a), small_integers(*b, seed=1))


@pytest.mark.parametrize(
    ("a", "b"),
    [((2, 3), (3, 2)), ((1, 2, 3), (3, 2)), ((1, 3), (3, 2)), ((3,), (3,)), ((2, 2, 3), (3,))],
)
def test_shapes_of_out(a, b):
    for out in [(), (1,), (2,), (1, 2), (2, 2), (1, 2, 2), (4, 2, 2), (3, 1, 2), (0, 2, 2)]:
        assert_like_numpy(small_integers(*a), small_integers(*b), ones(*out))


def test_layout_of_a_new_result():
    rng = random.Random(0)

    def shuffled(*core):
        shape = [rng.choice([size, size, 1]) for size in (2, 3, 4)][rng.randrange(2) :]
        shape += core
        axes = rng.sample(range(len(shape)), len(shape))
        return small_integers(*np.take(shape, axes)).transpose(np.argsort(axes))

    for _ in range(200):
        a, b = shuffled(2, 5), shuffled(5, 3)
        assert_like_numpy(a, b)
        assert_like_numpy(a, b, order=rng.choice("CFAK"))
        assert gk.matmul(a, b).flags.owndata
    for order, shape in itertools.product("CFAK", [(3, 3), (2, 3, 3)]):
        a = np.asfortranarray(small_integers(*shape))
        assert_like_numpy(a, a, order=order)


def test_the_most_dimensions():
    a = small_integers(2, 3, 3)[(slice(None),) + (None,) * 61]
    expected = a.reshape(2, 3, 3) @ ones(3, 3)
    for keywords in ({}, {"order": "K"}):
        assert_array_equal(gk.matmul(a, ones(3, 3), **keywords).reshape(2, 3, 3), expected)


@pytest.mark.parametrize(
    "keywords",
    [
        {"dtype": "d"},
        {"dtype": None},
        {"dtype": "e"},
        {"dtype": "i"},
        {"dtype": "i", "casting": "unsafe"},
        {"dtype": "d", "casting": "no"},
        {"dtype": object},
        {"signature": "dd->d"},
        {"signature": (None, None, "F")},
        {"signature": "dd->d", "dtype": "d"},
        {"casting": "nonsense"},
        {"order": "Z"},
        {"subok": 1},
        {"axes": [(0, 1), (2, 0), (0, 2)]},
        {"axes": [(-1, -2), (1, 2), (2, 1)]},
        {"axes": [(0, 0), (1, 2), (1, 2)]},
        {"axes": [(0, 3), (1, 2), (1, 2)]},
        {"axes": [0, (1, 2), (1, 2)]},
        {"axes": [(1, 2), (1, 2)]},
        {"axes": ((1, 2), (1, 2), (1, 2))},
        {"axes": None},
        {"axis": 0},
        {"keepdims": True},
        {"where": True},
    ],
    ids=str,
)
def test_keywords(keywords):
    a, b = small_integers(3, 3, 3) / 2, small_integers(3, 3, 3, seed=1)
    assert_like_numpy(a, b, **keywords)
    assert_like_numpy(a, b, ones(3, 3, 3, dtype="d"), **keywords)


@pytest.mark.parametrize("dtype", ["e", "f", "D", "i", "O", ">f8", bfloat16])
def test_casting_to_out(dtype):
    for source in "fd":
        a = small_integers(3, 3, dtype=source)
        assert_like_numpy(a, a, ones(3, 3, dtype=dtype))


def test_forms_of_out():
    a, out = small_integers(3, 3), ones(3, 3)
    assert gk.matmul(a, a, out=(out,)) is out
    assert_same(gk.matmul(a, a, out=(None,)), a @ a)
    assert_same(gk.matmul(a[0], a[0], out=...), np.asarray(a[0] @ a[0]))
    with refuses(TypeError, "out must be an array, not list."):
        gk.matmul(a, a, [])
    with refuses(ValueError, "out must have exactly one entry if it is a tuple, not 2."):
        gk.matmul(a, a, out=(out, out))
    with refuses(ValueError, "out is read-only."):
        gk.matmul(a, a, repeated(3, 3))
    with refuses(
        ValueError,
        "out has the non-broadcastable shape (2, 3): "
        "the product of a (3, 3) and b (3, 3) has shape (3, 3).",
    ):
        gk.matmul(a, a, ones(2, 3))


def test_out_may_overlap_the_inputs_or_itself():
    a = small_integers(70, 70)
    expected = a @ a
    assert_array_equal(gk.matmul(a, a, a), expected)
    row = ones(70)
    gk.matmul(repeated(70, 70), a, as_strided(row, (70, 70), (0, 4)))
    assert_array_equal(row, expected.sum(axis=0))


def test_unaligned_operands():
    a, out = (np.frombuffer(bytearray(201), "d", offset=1).reshape(5, 5) for _ in range(2))
    a[:] = small_integers(5, 5)
    assert_array_equal(gk.matmul(a, a, out), a @ a)


def test_operands_that_are_not_arrays():
    assert_like_numpy(ones(2, 2), [[1.0, 2.0], [3.0, 4.0]])
    assert_like_numpy((1, 2), range(2))
    assert_like_numpy(ones(2), 3.0)
    assert_like_numpy([Fraction(1, 3)], [Fraction(3, 5)])
    assert_like_numpy(["a"], ["b"])
    assert_like_numpy(ones(2, dtype="m8[s]"), ones(2, dtype="i"))


class Plain(np.ndarray):
    pass


class Urgent(np.ndarray):
    __array_priority__ = 5.0


class Modest(np.ndarray):
    __array_priority__ = -5.0


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_subclasses():
    classes = [np.ndarray, Plain, Urgent, Modest, np.matrix]
    for first, second in itertools.product(classes, repeat=2):
        for a, b in itertools.product([small_integers(2), small_integers(2, 2)], repeat=2):
            assert_like_numpy(a.view(first), b.view(second))
            assert_like_numpy(a.view(first), b.view(second), subok=False)
            assert_like_numpy(a.tolist(), b.view(second))
    masked = np.ma.array(ones(2, 2), mask=[[0, 1], [0, 0]])
    assert gk.matmul(masked, masked).tolist() == np.matmul(masked, masked).tolist()


def test_array_ufunc_overrides():
    class Taker:
        def __array_ufunc__(self, *arguments, **keywords):
            return arguments, keywords

    class Refuser:
        __array_ufunc__ = None

    taker = Taker()
    assert gk.matmul(1, taker, dtype="f") == ((np.matmul, "__call__", 1, taker), {"dtype": "f"})
    assert gk.matmul(1, 2, taker) == ((np.matmul, "__call__", 1, 2), {"out": (taker,)})
    with pytest.raises(TypeError, match="does not support ufuncs"):
        gk.matmul(ones(2), Refuser())


@pytest.mark.parametrize("dtype", "fdFe")
@pytest.mark.parametrize("size", [1, 5, 200])
def test_errstate(dtype, size):
    def last_element(x, y):
        a, b = ones(size, size, dtype=dtype), ones(size, size, dtype=dtype)
        a[-1, 0], b[0, -1] = x, y
        return gk.matmul(a, b, threads=3)[-1, -1]

    huge = np.finfo(dtype).max
    with np.errstate(all="ignore", over="raise"), pytest.raises(FloatingPointError, match="over"):
        last_element(huge, huge)
    with pytest.warns(RuntimeWarning, match="invalid value encountered in matmul"):
        last_element(np.inf, 0)
    with np.errstate(all="raise"):
        assert np.isnan(last_element(np.nan, 1))
        if dtype != "F":
            assert last_element(np.inf, 1) == np.inf


def test_underflow_is_reported_only_on_request():
    tiny = np.full((3, 3), 1e-30, "f")
    gk.matmul(tiny, tiny)
    with np.errstate(under="raise"), pytest.raises(FloatingPointError, match="underflow"):
        gk.matmul(tiny, tiny)


def test_flags_from_before_the_call_are_not_reported_and_gemm_reports_none():
    huge = np.full((3, 3), 1e30, "f")
    a = ones(3, 3)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert np.isinf(gk.gemm(huge, huge)).all()
        assert gk.matmul(a, a)[0, 0] == 3


def test_a_view_outside_its_buffer_is_refused():
    message = "a of shape (3,) and strides (4,) reaches 4 bytes past the end of its buffer."
    with refuses(ValueError, message):
        gk.matmul(as_strided(ones(2), (3,), (4,)), ones(3))
