"""Every refusal, word for word, with the output left as it was."""

import mmap

import numpy as np
import pytest
from api_helpers import ones, refuses, repeated, small_integers
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import gemmkit as gk

FLOATS = "float16, bfloat16, float32, float64, complex64 or complex128"
SINGLE = "float16, bfloat16 or float32"
ACTIVATIONS = "'relu', 'leaky_relu', 'clamp', 'gelu', 'gelu_tanh', 'silu', 'sigmoid' or 'tanh'"
INT32_RANGE = "between -2147483648 and 2147483647"
SWAPPED = np.dtype("f").newbyteorder()


def read_only(array):
    array.flags.writeable = False
    return array


def assert_refused(function, arguments, error_type, message):
    c = arguments["c"]
    memory = c.base.base if hasattr(getattr(c, "base", None), "__dict__") else c
    before = np.array(memory)
    with refuses(error_type, message):
        function(**arguments)
    assert_array_equal(np.array(memory), before)


# fmt: off
GEMM = [
    ({"b": ones(5, 3)}, ValueError,
     "Cannot multiply a (2, 3) by b (5, 3): a has 3 columns but b has 5 rows. Did you mean b.T?"),
    ({"b": ones(6, 5, 3)}, ValueError, "Cannot multiply a (2, 3) by b (6, 5, 3): "
     "a has 3 columns but b has 5 rows. Did you mean b.mT?"),
    ({"b": ones(1, 4)}, ValueError,
     "Cannot multiply a (2, 3) by b (1, 4): a has 3 columns but b has 1 row."),
    ({"b": gk.pack_rhs(ones(5, 3))}, ValueError,
     "Cannot multiply a (2, 3) by b (5, 3): a has 3 columns but b has 5 rows."),
    ({"a": ones()}, ValueError, "Cannot multiply a () by b (3, 4): a has no dimensions."),
    ({"a": ones(5, 2, 3), "b": ones(6, 3, 4)}, ValueError,
     "Cannot multiply a (5, 2, 3) by b (6, 3, 4): the stacks (5,) and (6,) do not broadcast."),
    ({"c": ones(4, 2)}, ValueError,
     "c has shape (4, 2), but the product of a (2, 3) and b (3, 4) has shape (2, 4)."),
    ({"c": ones(1, 2, 4)}, ValueError,
     "c has shape (1, 2, 4), but the product of a (2, 3) and b (3, 4) has shape (2, 4)."),
    ({"c": None, "beta": 1}, ValueError, "beta is not 0, so c must be given."),
    ({"a": as_strided(ones(5), (2, 3), (12, 4))}, ValueError,
     "a of shape (2, 3) and strides (12, 4) reaches 4 bytes past the end of its buffer."),
    ({"b": as_strided(ones(12), (3, 4), (-16, 4))}, ValueError,
     "b of shape (3, 4) and strides (-16, 4) reaches 32 bytes before the start of its buffer."),
    ({"c": as_strided(ones(7), (2, 4), (16, 4))}, ValueError,
     "c of shape (2, 4) and strides (16, 4) reaches 4 bytes past the end of its buffer."),
    ({"a": as_strided(np.frombuffer(bytes(20), "f"), (9, 3), (12, 4))[7:]}, ValueError,
     "a of shape (2, 3) and strides (12, 4) reaches 88 bytes past the end of its buffer."),
    ({"a": as_strided(np.frombuffer(mmap.mmap(-1, 20), "f"), (2, 3), (12, 4))}, ValueError,
     "a of shape (2, 3) and strides (12, 4) reaches 4 bytes past the end of its buffer."),
    ({"a": as_strided(ones(1), (2, 3), (0, 2**62))}, ValueError,
     f"a of shape (2, 3) and strides (0, {2**62}) reaches {2**63} bytes past the end of its "
     "buffer."),
    ({"c": as_strided(ones(8), (2, 4), (0, 4))}, ValueError,
     "c of shape (2, 4) and strides (0, 4) has elements that share memory with each other."),
    ({"c": as_strided(ones(8), (2, 4), (15, 4))}, ValueError,
     "c of shape (2, 4) and strides (15, 4) has elements that share memory with each other."),
    ({"a": ones(2, 2, 3), "c": as_strided(ones(16), (2, 2, 4), (16, 16, 4))}, ValueError,
     "c of shape (2, 2, 4) and strides (16, 16, 4) has elements that share memory with each "
     "other."),
    ({"c": read_only(ones(2, 4))}, ValueError, "c is read-only."),
    ({"a": repeated(2**20, 2**40), "b": repeated(2**40, 2**20), "c": None}, ValueError,
     f"Cannot multiply a {2**20, 2**40} by b {2**40, 2**20}: "
     "the number of multiplications overflows 64 bits."),
    ({"a": repeated(2**31, 1), "b": repeated(1, 2**31), "c": None}, ValueError,
     f"A result of shape {2**31, 2**31} is too large: its size in bytes overflows 64 bits."),
    ({"a": ones(2, 3, dtype="i")}, TypeError,
     f"a has dtype int32, but must be {FLOATS}. For integers, use gemm_i8 or matmul."),
    ({"c": ones(2, 4, dtype="i")}, TypeError, f"c has dtype int32, but must be {FLOATS}."),
    ({"b": ones(3, 4, dtype="d")}, TypeError,
     f"b has dtype float64, but for a float32 result it must be {SINGLE}."),
    ({"a": ones(2, 3, dtype="F")}, TypeError,
     f"a has dtype complex64, but for a float32 result it must be {SINGLE}."),
    ({"a": ones(2, 3, dtype=SWAPPED)}, TypeError,
     f"a has dtype {SWAPPED.str}, which is not in native byte order."),
    ({"b": gk.quantize(ones(3, 4)), "c": ones(2, 4, dtype="d")}, TypeError,
     "No kernel multiplies a (float32) by b (quantised) into float64. Quantised weights need a "
     "float32, float16 or bfloat16 result, and any other packed operand a partner of its own "
     "kind."),
    ({"a": [[1.0] * 3] * 2}, TypeError, "a must be an array, not list."),
    ({"b": np.ma.ones((3, 4), "f")}, TypeError,
     "b is a masked array, and its mask would be ignored."),
    ({"b": gk.pack_lhs(ones(3, 4))}, ValueError,
     "b was packed for the other side of a product. Use pack_rhs."),
    ({"alpha": 1j}, TypeError, "alpha must be real, not 1j."),
    ({"alpha": "2"}, TypeError, "alpha must be a number, not str."),
    ({"beta": None}, TypeError, "beta must be a number, not NoneType."),
    ({"alpha": 10**400}, ValueError, "alpha is too large for a floating-point number."),
    ({"conj_a": "no"}, TypeError, "conj_a must be True or False, not 'no'."),
    ({"threads": 0}, ValueError, "threads must be between 1 and 1024, not 0."),
    ({"threads": 2.0}, TypeError, "threads must be an integer, not float."),
    ({"strict": 2}, TypeError, "strict must be True or False, not 2."),
    ({"workspace": bytearray(9)}, TypeError,
     "workspace must be a gemmkit.Workspace, not bytearray."),
]

FUSED = [
    ({"bias": ones(2)}, ValueError,
     "bias has shape (2,), but must have shape (4,): one value for each column of the result."),
    ({"bias": ones(4), "bias_axis": "row"}, ValueError,
     "bias has shape (4,), but must have shape (2,): one value for each row of the result."),
    ({"bias_axis": 1}, ValueError, "bias_axis must be 'col' or 'row', not 1."),
    ({"bias": ones(4, dtype="d")}, TypeError,
     f"bias has dtype float64, but for a float32 result it must be {SINGLE}."),
    ({"bias": as_strided(ones(3), (4,), (4,))}, ValueError,
     "bias of shape (4,) and strides (4,) reaches 4 bytes past the end of its buffer."),
    ({"residual": ones(2, 3)}, ValueError,
     "residual has shape (2, 3), which does not broadcast to the result's (2, 4)."),
    ({"residual": ones(2, 4, dtype="i")}, TypeError,
     f"residual has dtype int32, but for a float32 result it must be {SINGLE}."),
    ({"activation": "swish"}, ValueError, f"activation must be {ACTIVATIONS}, not 'swish'."),
    ({"activation": "relu", "c": ones(2, 4, dtype="F")}, TypeError,
     "activation 'relu' needs a real result, not complex64."),
    ({"activation": "relu", "slope": 0.1}, ValueError,
     "slope belongs to activation 'leaky_relu', not 'relu'."),
    ({"activation": "leaky_relu", "slope": np.inf}, ValueError, "slope must be finite, not inf."),
    ({"high": 6}, ValueError, "low and high belong to activation 'clamp', not None."),
    ({"activation": "clamp"}, ValueError, "activation 'clamp' needs low, high or both."),
    ({"activation": "clamp", "low": 2, "high": 1}, ValueError,
     "low (2.0) must be at most high (1.0)."),
    ({"activation": "clamp", "low": np.nan}, ValueError, "low (nan) must be at most high (inf)."),
]

INT8 = [
    ({"a": ones(2, 3)}, TypeError, "a has dtype float32, but must be int8 or uint8."),
    ({"c": ones(2, 4, dtype="q")}, TypeError, "c has dtype int64, but must be int32."),
    ({"alpha": 0.5}, TypeError, "alpha (int32) must be an integer, not float."),
    ({"beta": 2**31}, ValueError, f"beta (int32) must be {INT32_RANGE}, not {2**31}."),
]

REQUANT = [
    ({"c": ones(2, 4, dtype="i")}, TypeError,
     "c has dtype int32, but must be int8, uint8 or float32."),
    ({"dtype": np.uint8}, TypeError, "dtype is uint8, but c has dtype int8."),
    ({"scale": np.nan}, ValueError, "scale must be finite in float32."),
    ({"scale": 1e39}, ValueError, "scale must be finite in float32."),
    ({"scale": np.float32([1, 1, np.inf, 1])}, ValueError, "scale must be finite in float32."),
    ({"scale": None}, TypeError, "scale must be a number, not NoneType."),
    ({"scale": ones(2)}, ValueError,
     "scale has shape (2,), but must have shape (4,): one value for each column of the result."),
    ({"scale_axis": "x"}, ValueError, "scale_axis must be 'col' or 'row', not 'x'."),
    ({"zero_point": 128}, ValueError, "zero_point (int8) must be between -128 and 127, not 128."),
    ({"zero_point": 1, "c": ones(2, 4)}, ValueError,
     "zero_point must be 0 for a float32 result, not 1."),
    ({"a_zero_point": -1}, ValueError, "a_zero_point (uint8) must be between 0 and 255, not -1."),
    ({"bias": ones(4)}, TypeError, "bias has dtype float32, but must be int32."),
]

VIEW = [
    ((ones(11), (3, 4), (4, 1)), 0, "A view of shape (3, 4) and strides (4, 1) at offset 0 "
     "reaches 1 element past the end of its buffer."),
    ((ones(12), (3, 4), (-4, 1)), 5, "A view of shape (3, 4) and strides (-4, 1) at offset 5 "
     "reaches 3 elements before the start of its buffer."),
    ((ones(1), (2**31, 2**31), (0, 0)), 0, f"A view of shape {2**31, 2**31} and strides (0, 0) "
     "at offset 0 is too large: its size in bytes overflows 64 bits."),
    ((ones(9), (3, 3), (3,)), 0, "shape (3, 3) and strides (3,) must have the same length."),
    ((ones(9), (-1, 3), (3, 1)), 0, f"Each size must be between 0 and {2**63 - 1}, not -1."),
    ((ones(3, 3), (3, 3), (3, 1)), 0, "buffer must be one-dimensional and contiguous, "
     "but it has shape (3, 3) and strides (12, 4)."),
]
# fmt: on


def cases(function, table, a="f", b="f", c="f", **options):
    valid = {"a": ones(2, 3, dtype=a), "b": ones(3, 4, dtype=b), "c": ones(2, 4, dtype=c)}
    return [
        pytest.param(function, valid | options | change, error, message, id=message[:48])
        for change, error, message in table
    ]


@pytest.mark.parametrize(
    ("function", "arguments", "error_type", "message"),
    cases(gk.gemm, GEMM)
    + cases(gk.gemm_fused, GEMM + FUSED)
    + cases(gk.gemm_i8, INT8, "B", "b", "i")
    + cases(gk.gemm_i8_requant, REQUANT, "B", "b", "b", scale=1.0),
)
def test_refusal(function, arguments, error_type, message):
    assert_refused(function, arguments, error_type, message)


@pytest.mark.parametrize("name", ["a", "b", "bias", "residual"])
def test_c_may_not_share_even_one_element_with_an_input(name):
    memory = ones(31)
    shared = memory[15:19] if name == "bias" else memory[15:].reshape(4, 4)
    arguments = {"a": ones(4, 4), "b": ones(4, 4), "c": memory[:16].reshape(4, 4), name: shared}
    assert_refused(gk.gemm_fused, arguments, ValueError, f"c shares memory with {name}.")


def test_disjoint_blocks_of_one_parent_are_fine():
    parent = small_integers(8, 8)
    expected = parent.copy()
    expected[4:, 4:] -= parent[4:, :4] @ parent[:4, 4:]
    gk.gemm(parent[4:, :4], parent[:4, 4:], parent[4:, 4:], alpha=-1, beta=1)
    assert_array_equal(parent, expected)


def test_a_c_whose_axes_interleave_without_touching_is_fine():
    a, b = small_integers(3, 5), small_integers(5, 2)
    assert_array_equal(gk.gemm(a, b, gk.view(ones(8), (3, 2), (2, 3))), a @ b)


def test_a_strided_view_may_use_all_of_its_parent():
    parent = small_integers(12)
    a = as_strided(parent[:2], (3, 4), (16, 4))
    assert_array_equal(gk.gemm(a, ones(4)), parent.reshape(3, 4).sum(axis=1))


@pytest.mark.parametrize("function", [gk.gemm, gk.matmul])
def test_a_result_that_no_memory_holds_is_a_memory_error(function):
    with pytest.raises(MemoryError):
        function(repeated(2**29, 1), repeated(1, 2**29))


def test_packing_what_no_memory_holds_is_a_memory_error():
    with pytest.raises(MemoryError, match=r"^Cannot allocate \d+ bytes for a packed operand\.$"):
        gk.pack_rhs(repeated(2**29, 2**29))


@pytest.mark.parametrize(("arguments", "offset", "message"), VIEW)
def test_view_refusal(arguments, offset, message):
    with refuses(ValueError, message):
        gk.view(*arguments, offset=offset)


def test_view_addresses_elements_of_the_buffer_itself():
    flat = np.arange(12.0)
    matrix = gk.view(flat, (2, 3), (-6, 2), offset=7)
    assert matrix.tolist() == [[7, 9, 11], [1, 3, 5]]
    matrix[1, 0] = -1
    assert flat[1] == -1
    assert gk.view(flat, (0, 3), (99, 99), offset=99).shape == (0, 3)
    assert not gk.view(read_only(flat), (1, 1), (1, 1)).flags.writeable


def test_unchecked_gemm_takes_addresses_and_element_strides():
    a, b, c = (
        small_integers(3, 5, dtype="d"),
        small_integers(4, 5, dtype="d"),
        ones(3, 4, dtype="d"),
    )
    arguments = (3, 4, 5, 2.0, a.ctypes.data, 5, 1, b.ctypes.data, 1, 5, -1.0, c.ctypes.data, 4, 1)
    gk.unchecked.gemm(*arguments, dtype=np.float64)
    assert_array_equal(c, 2 * a @ b.T - 1)
    with refuses(TypeError, f"Each matrix has dtype int64, but must be {FLOATS}."):
        gk.unchecked.gemm(*arguments, dtype=np.int64)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"q": ones(4)}, ValueError, "q needs at least two dimensions"),
        ({"q": ones(4, 2, 3, dtype="d")}, TypeError, "q has dtype float64, but must be float16"),
        ({"k": ones(2, 5, 4)}, ValueError, "must have the same last dimension"),
        ({"v": ones(2, 6, 7)}, ValueError, "must have the same number of keys"),
        ({"q": ones(3, 2, 3)}, ValueError, "The leading dimensions of q"),
        ({"mask": ones(3, 5)}, ValueError, r"mask has shape \(3, 5\), which does not broadcast"),
        ({"mask": ones(5, dtype="q")}, TypeError, "mask has dtype int64"),
        ({"scale": np.inf}, ValueError, "scale must be finite"),
        ({"out": ones(4, 2, 3)}, ValueError, "out has shape"),
        ({"out": repeated(4, 2, 7)}, ValueError, "elements that share memory"),
    ],
)
def test_attention_names_what_is_wrong(change, error, message):
    valid = {"q": ones(4, 2, 3), "k": ones(2, 5, 3), "v": ones(2, 5, 7), "out": ones(4, 2, 7) * 9}
    with pytest.raises(error, match=message):
        gk.attention(**valid | change)
    assert (valid["out"] == 9).all()


def test_attention_does_not_write_over_its_inputs():
    x = ones(3, 3)
    with refuses(ValueError, "out shares memory with v."):
        gk.attention(ones(3, 3), ones(3, 3), x, x)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"a_zero_point": np.zeros(3, "B")},
            r"a_zero_point has shape \(3,\), but must have shape \(2,\)",
        ),
        (
            {"b_zero_point": np.array([0, 1, 128])},
            r"b_zero_point \(int8\) must be between -128 and 127",
        ),
        ({"scale": (ones(3), ones(2))}, r"scale\[0\] has shape \(3,\)"),
        ({"scale": (ones(2), ones(3) * np.nan)}, r"scale\[1\] must be finite"),
    ],
)
def test_zero_points_and_scales_for_each_line_are_checked(options, message):
    with pytest.raises(ValueError, match=message):
        gk.gemm_i8_requant(ones(2, 4, dtype="B"), ones(4, 3, dtype="b"), **{"scale": 1} | options)
