"""The native fast path: it takes the usual calls, and nothing that the Python rules refuse."""

import mmap
import random
from collections import Counter

import numpy as np
import pytest
from api_helpers import ones, small_integers
from ml_dtypes import bfloat16
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.testing import assert_array_equal

import gemmkit as gk

A, B, C, BIAS = ones(4, 8), ones(8, 6), ones(4, 6), ones(6)
A8, B8 = ones(4, 8, dtype="B"), ones(8, 6, dtype="b")
PARENT = ones(12, 14)
LAYER = {"bias": BIAS, "activation": "gelu"}

USUAL_CALLS = {
    "matmul": (gk.matmul, (A, B), {}),
    "out": (gk.matmul, (A, B), {"out": C, "threads": 1, "strict": True}),
    "vectors": (gk.matmul, (A[0], A[1]), {}),
    "stacks": (gk.matmul, (ones(3, 1, 4, 8), ones(5, 8, 6)), {}),
    "mixed types": (gk.matmul, (A8, B.astype("d")), {}),
    "bfloat16": (gk.matmul, (A.astype(bfloat16), B.astype(bfloat16), C.astype(bfloat16)), {}),
    "bytes": (gk.matmul, (A, np.frombuffer(B.tobytes(), "f").reshape(8, 6)), {}),
    "mmap": (gk.matmul, (A, np.frombuffer(mmap.mmap(-1, 192), "f").reshape(8, 6)), {}),
    "windows": (gk.matmul, (sliding_window_view(ones(11), 8), B), {}),
    "gemm": (gk.gemm, (A, B, C), {"alpha": np.float32(2), "beta": 1, "workspace": gk.Workspace()}),
    "keywords": (gk.gemm, (), {"c": C, "b": B, "a": A}),
    "blocks": (gk.gemm, (PARENT[8:, :8], PARENT[:8, 8:], PARENT[8:, 8:]), {}),
    "layer": (gk.gemm_fused, (A, gk.pack_rhs(B), C), LAYER),
    "half weights": (gk.gemm_fused, (A[0], gk.pack_rhs(B.astype("e"))), LAYER),
    "quantised": (gk.gemm_fused, (ones(2, 4, 8), gk.quantize(B, bits=4)), {"residual": C}),
    "int8": (gk.gemm_i8, (A8, B8, ones(4, 6, dtype="i")), {}),
    "requant": (gk.gemm_i8_requant, (A8, B8), {"scale": BIAS, "dtype": np.uint8, "zero_point": 9}),
}


@pytest.mark.parametrize("name", USUAL_CALLS)
def test_usual_calls_stay_native(name):
    function, arguments, options = USUAL_CALLS[name]
    assert function._try_fast_path(*arguments, **options) is not NotImplemented


def test_arguments_that_do_not_bind_are_left_to_python():
    for call in (
        lambda: gk.gemm(A),
        lambda: gk.gemm(A, B, C, 2.0),
        lambda: gk.gemm(A, B, C, c=C),
        lambda: gk.gemm(A, B, None, c=C),
        lambda: gk.gemm(A, B, bias=BIAS),
        lambda: gk.gemm(A, B, out=C),
        lambda: gk.matmul(A, B, C, out=C),
        lambda: gk.matmul(A, B, c=C),
        lambda: gk.matmul(a=A, b=B),
        lambda: gk.gemm_i8_requant(A8, B8),
    ):
        with pytest.raises(TypeError, match="argument"):
            call()


class RandomCall:
    """A call that is valid but for a few rare mutations, on operands in one small arena."""

    def __init__(self, seed, function):
        self.random = random.Random(seed)
        # Every byte is small, so that every value of every type is finite.
        self.arena = np.random.default_rng(seed).integers(0, 60, 1500, dtype=np.uint8)
        self.shapes = self.choose_shapes()
        self.arguments, self.options = getattr(self, function.__name__)()

    def pick(self, usual, *unusual):
        return self.random.choice(unusual if self.random.random() < 0.04 else usual)

    def choose_shapes(self):
        m, n, k, count = (self.pick([1, 2, 3], 0) for _ in range(4))
        a = self.random.choice([(m, k), (m, k), (k,), (count, m, k), (2, 1, m, k)])
        b = self.random.choice([(k, n), (k, n), (k,), (count, k, n)])
        return a, b, (np.empty(a, bool) @ np.empty(b, bool)).shape

    def array(self, shape, dtype):
        dtype = np.dtype(self.pick([dtype], "d", "e", "F", "i", "b", ">f4", bfloat16))
        shape = self.pick([shape], (*shape, 1), shape[1:], shape[::-1])
        strides = np.empty(shape, dtype, self.random.choice("CF")).strides
        if self.random.random() < 0.3:
            strides = [self.random.choice([0, 1, -1, 2, 3, 5, -7]) * dtype.itemsize for _ in shape]
            strides = [stride + self.pick([0], 1, -1) for stride in strides]
        start = self.random.randrange(len(self.arena) - 16)
        first = self.arena[start : start + dtype.itemsize].view(f"V{dtype.itemsize}")
        return as_strided(first, shape, strides, writeable=self.pick([True], False)).view(dtype)

    def operands(self, *dtypes):
        a, b, c = map(self.array, self.shapes, dtypes)
        return a, b, self.random.choice([c, c, None])

    def some(self, **choices):
        choices["threads"] = self.pick([None, 1, 3], 0, True, 1.0, np.int8(2))
        choices["strict"] = self.pick([None, True, False], 1, "yes")
        return {k: v for k, v in choices.items() if k == "scale" or self.random.random() < 0.5}

    def vector(self, dtype):
        axis = self.pick(["col", "row"], "column", None)
        length = self.shapes[0][-2:-1] if axis == "row" else self.shapes[1][1:][-1:]
        return self.array(length or (1,), dtype), axis

    def matmul(self):
        dtype = self.random.choice("fdFeblB?")
        return self.operands(dtype, self.pick([dtype], "f", "h"), dtype), self.some()

    def gemm(self):
        dtype = self.random.choice("fffdFe")
        return self.operands(dtype, dtype, dtype), self.some(
            alpha=self.pick([1, 0, -0.5], 1j, 2 + 0j, None, True, np.float16(2), 10**30),
            beta=self.pick([0, 0, 1], 2j, "1"),
            conj_a=self.pick([True, False], 1, None),
        )

    def gemm_fused(self):
        bias, axis = self.vector("f")
        activation = self.pick(
            [{"activation": "relu"}, {"activation": "clamp", "low": 0}, {"activation": None}],
            *({"activation": name} for name in ("none", "clamp", "leaky_relu", b"relu")),
            {"activation": "leaky_relu", "slope": np.nan},
            {"activation": "clamp", "low": 1, "high": 0},
            {"slope": 1},
        )
        options = self.some(bias=bias, residual=self.array(self.shapes[2], "f"))
        return self.operands("f", "f", "f"), {"bias_axis": axis, **activation, **options}

    def gemm_i8(self):
        alpha = self.pick([1, -3], 1.0, 2**31, True)
        return self.operands("b", "B", "i"), self.some(alpha=alpha, beta=self.pick([0], 1))

    def gemm_i8_requant(self):
        (scale, scale_axis), (bias, bias_axis) = self.vector("f"), self.vector("i")
        dtype = self.random.choice("bBf")
        options = self.some(
            scale=self.pick([scale, 0.5], np.inf, 1e300, None),
            bias=bias,
            dtype=self.pick([dtype], "i", "B", "nonsense", ">f4"),
            zero_point=self.pick([0, 3], -1, 200, 256),
            a_zero_point=self.pick([0, -128], 128, 0.0),
        )
        axes = {"scale_axis": scale_axis, "bias_axis": bias_axis}
        return self.operands("b", "B", dtype), axes | options

    def outcome(self, function):
        """Return what it gave or raised, and the arena afterwards; then undo its writes."""
        before = self.arena.copy()
        try:
            with np.errstate(all="ignore"):
                result = function(*self.arguments, **self.options)
            if result is not NotImplemented:
                result = (type(result), result.dtype, result.shape, result.tobytes())
        except (TypeError, ValueError) as error:
            result = error
        after, self.arena[:] = self.arena.tobytes(), before
        return result, after

    def memory_is_safe(self):
        """Decide by listing every byte, which shares nothing with either implementation."""
        a, b, c = self.arguments
        arrays = [x for x in (a, b, *self.options.values()) if isinstance(x, np.ndarray)]
        read = {address for array in arrays for address in self.bytes_of(array)}
        written = [] if c is None else self.bytes_of(c)
        return (
            all(0 <= address < len(self.arena) for address in (*read, *written))
            and len(set(written)) == len(written)
            and read.isdisjoint(written)
        )

    def bytes_of(self, array):
        offsets = np.arange(array.itemsize) + (array.ctypes.data - self.arena.ctypes.data)
        for size, stride in zip(array.shape, array.strides, strict=True):
            offsets = np.add.outer(offsets, np.arange(size) * stride)
        return offsets.ravel().tolist()


@pytest.mark.parametrize(
    "function", [gk.matmul, gk.gemm, gk.gemm_fused, gk.gemm_i8, gk.gemm_i8_requant]
)
def test_fast_path_and_python_rules_reach_the_same_verdict(function):
    verdicts = Counter()
    for seed in range(1200):
        call = RandomCall(seed, function)
        untouched = call.arena.tobytes()
        fast, slow = call.outcome(function._try_fast_path), call.outcome(function.__wrapped__)
        refused = isinstance(slow[0], Exception)
        verdicts["refused" if refused else "slow" if fast[0] is NotImplemented else "fast"] += 1

        assert fast == ((NotImplemented, untouched) if fast[0] is NotImplemented else slow), seed
        if refused:
            assert slow[1] == untouched, seed
            if "memory" in str(slow[0]) or "buffer" in str(slow[0]):
                assert not call.memory_is_safe(), seed
        elif function is not gk.matmul or fast[0] is not NotImplemented:
            assert call.memory_is_safe(), seed
    assert min(verdicts["fast"], verdicts["refused"]) > 150
    assert verdicts["slow"] > 5


def test_what_python_accepts_after_the_fast_path_declined_is_computed(tmp_path):
    class Tagged(np.ndarray):
        pass

    a, b = small_integers(3, 4), small_integers(4, 2)
    c = ones(3, 2).view(Tagged)
    assert gk.gemm(memoryview(a), b, c, alpha=np.int8(2), beta=True, threads=np.int64(2)) is c
    assert_array_equal(c, 2 * a @ b + 1)

    np.save(tmp_path / "b.npy", b)
    mapped = np.load(tmp_path / "b.npy", mmap_mode="r")
    result = gk.matmul._try_fast_path(a, mapped)
    assert type(result) is type(a @ mapped)
    assert_array_equal(result, a @ b)
