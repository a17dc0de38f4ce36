"""Operands that are not ndarrays: buffers, mapped files and DLPack tensors."""

import array
import sys
import weakref

import numpy as np
import pytest
from api_helpers import ones, refuses, small_integers
from numpy.testing import assert_array_equal

import gemmkit as gk


class Tensor:
    """Shows an array through DLPack alone."""

    def __init__(self, values, device=1):
        self.__dlpack__ = values.__dlpack__
        self.__dlpack_device__ = lambda: (device, 0)


class OldTensor(Tensor):
    def __init__(self, values):
        super().__init__(values)
        self.__dlpack__ = lambda: values.__dlpack__()


class MutableTensor(OldTensor):
    def __init__(self, values):
        super().__init__(values)
        self.values = values

    def __getitem__(self, index):
        return self.values[index]

    def __setitem__(self, index, value):
        self.values[index] = value


class LikeJax(MutableTensor):
    def __setitem__(self, index, value):
        raise TypeError("JAX arrays are immutable.")


class LikeTensorFlow(OldTensor):
    def __getitem__(self, index):
        raise NotImplementedError


FLOATS, BYTES = ones(2, 2), ones(2, 2, dtype="b")

# Every way to write a 2 x 2 result of twos, and its type.
WRITERS = {
    "matmul": (lambda c: gk.matmul(FLOATS, FLOATS, c), "f"),
    "matmul with a cast": (lambda c: gk.matmul(FLOATS, FLOATS, out=(c,)), "d"),
    "gemm": (lambda c: gk.gemm(FLOATS, FLOATS, c), "f"),
    "gemm_fused": (lambda c: gk.gemm_fused(FLOATS, FLOATS, c, activation="relu"), "f"),
    "gemm_i8": (lambda c: gk.gemm_i8(BYTES, BYTES, c), "i"),
    "gemm_i8_requant": (lambda c: gk.gemm_i8_requant(BYTES, BYTES, c, scale=1.0), "b"),
    "gemm_batched": (lambda c: gk.gemm_batched([FLOATS] * 2, [FLOATS] * 2, [None, c]), "f"),
    "a plan": (lambda c: gk.plan(FLOATS, FLOATS, ones(2, 2))(FLOATS, FLOATS, c), "f"),
}


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is too large for the test extra")


@pytest.mark.parametrize("wrap", [memoryview, Tensor, OldTensor, MutableTensor])
@pytest.mark.parametrize("dtype", "?bHlefdFD")
def test_operands_and_results_in_place(wrap, dtype):
    a, b = small_integers(4, 10, dtype=dtype)[:, 1::2], small_integers(3, 5, dtype=dtype).T
    for function in (gk.matmul, gk.gemm) if dtype in "efdFD" else (gk.matmul,):
        c = ones(4, 3, dtype=dtype)
        out = wrap(c)
        assert function(wrap(a), wrap(b), out) is out
        assert_array_equal(c, a @ b)


def test_every_kind_of_argument_may_be_foreign():
    a, bias = small_integers(2, 3), array.array("f", [1, 2, 3])
    weights = gk.pack_rhs(Tensor(np.eye(3, dtype="f")))
    assert_array_equal(gk.gemm_fused(a, weights, bias=bias, residual=Tensor(a)), 2 * a + bias)
    assert gk.gemm_i8(b"\x01\xff", bytearray([2, 2])) == 512
    assert gk.matmul(b"\x01\x03", bytearray([2, 2])) == gk.dot(b"\x01\x03", b"\x02\x02") == 8
    assert gk.tensordot(b"\x01\x03", [2, 2], 1) == 8
    assert gk.matmul(Tensor(ones(0, 3)), Tensor(ones(3, 2))).shape == (0, 2)


def test_the_checks_see_through_a_tensor():
    a = ones(3, 3)
    with refuses(ValueError, "c shares memory with a."):
        gk.gemm(Tensor(a), ones(3, 3), memoryview(a))
    with refuses(TypeError, "b is on device type 2, but gemmkit reads only CPU memory."):
        gk.matmul(a, Tensor(a, device=2))
    with refuses(ValueError, "c is read-only."):
        gk.gemm(a, a, memoryview(ones(3, 3)).toreadonly())


@pytest.mark.skipif(np.__version__ < "2.1", reason="NumPy 2.0 exports no read-only tensors")
def test_a_read_only_tensor_is_an_input_only():
    frozen = Tensor(np.frombuffer(bytes(16), "f").reshape(2, 2))
    assert not gk.gemm(frozen, frozen).any()
    with refuses(ValueError, "c is read-only."):
        gk.gemm(ones(2, 2), ones(2, 2), frozen)


@pytest.mark.parametrize("wrap", [LikeJax, LikeTensorFlow])
@pytest.mark.parametrize(("write", "dtype"), WRITERS.values(), ids=WRITERS)
def test_an_immutable_tensor_is_never_written(wrap, write, dtype):
    values = np.zeros((2, 2), dtype)
    with pytest.raises(ValueError, match=r"(c|out) is read-only\.$"):
        write(wrap(values))
    assert not values.any()
    write(MutableTensor(values))
    assert (values == 2).all()


def test_an_immutable_tensor_as_an_input_a_view_and_a_scalar():
    assert_array_equal(gk.gemm(LikeJax(FLOATS), LikeTensorFlow(FLOATS)), 2 * FLOATS)
    assert not gk.view(LikeJax(ones(4)), (2, 2), (2, 1)).flags.writeable
    assert gk.view(MutableTensor(ones(4)), (2, 2), (2, 1)).flags.writeable
    total = ones()
    with refuses(ValueError, "c is read-only."):
        gk.gemm(ones(3), ones(3), LikeJax(total))
    gk.gemm(ones(3), ones(3), MutableTensor(total), beta=1)
    assert total == 4


def test_a_packed_operand_and_a_workspace_report_their_memory():
    weights, workspace = ones(256, 256), gk.Workspace()
    gk.gemm(weights, weights.copy().T, workspace=workspace)
    for holder in (gk.pack_lhs(weights), gk.pack_rhs(weights), gk.quantize(weights), workspace):
        assert 1000 < holder.nbytes < sys.getsizeof(holder) < holder.nbytes + 1000


def test_a_tensor_is_released_after_the_call():
    values = ones(2, 2)
    reference = weakref.ref(values)
    gk.matmul(Tensor(values), Tensor(values))
    del values
    assert reference() is None


def test_memory_mapped_files(tmp_path):
    a = small_integers(40, 30)
    np.save(tmp_path / "a.npy", a)
    source = np.load(tmp_path / "a.npy", mmap_mode="r")
    target = np.memmap(tmp_path / "c", "f", "w+", shape=(30, 30))
    assert gk.gemm(source.T, source, target) is target
    assert_array_equal(np.fromfile(tmp_path / "c", "f").reshape(30, 30), a.T @ a)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "complex128"])
def test_pytorch_tensors(torch, dtype):
    a, b = (torch.tensor(small_integers(5, 4, seed=s)).to(getattr(torch, dtype)) for s in (1, 2))
    for function in (gk.matmul, gk.gemm):
        c = torch.zeros(5, 5, dtype=a.dtype)
        assert function(a, b.T, c) is c
        assert torch.equal(c, a @ b.T)
    assert type(gk.matmul(a, b.T)) is torch.Tensor


@pytest.mark.parametrize(("write", "dtype"), WRITERS.values(), ids=WRITERS)
def test_backward_notices_a_write_to_a_saved_tensor(torch, write, dtype):
    weight, saved = torch.ones(2, 2, requires_grad=True), torch.tensor(ones(2, 2, dtype=dtype))
    loss = (weight * saved).sum()
    write(saved.detach()[:])
    assert (saved == 2).all()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_tensor_counts_as_written_only_if_it_may_have_been(torch):
    tensor = torch.ones(2, 2)
    gk.gemm(tensor, tensor), gk.plan(FLOATS, FLOATS, tensor)
    for function in (gk.gemm, gk.matmul):
        with pytest.raises(ValueError, match="shape"):
            function(ones(3, 2), FLOATS, tensor)
    assert tensor._version == 0
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        gk.matmul(FLOATS * 3e38, FLOATS, tensor)
    assert tensor._version == 1
    with torch.inference_mode():
        assert (gk.gemm(FLOATS, FLOATS, torch.ones(2, 2)) == 2).all()


def test_dot_gives_an_ndarray_for_pytorch_tensors(torch):
    tensor = torch.ones(2, 2)
    results = gk.dot(tensor, tensor), gk.dot(FLOATS, tensor), gk.dot(tensor, 2)
    for result in (*results, gk.tensordot(tensor, tensor, 1)):
        assert type(result) is np.ndarray
        assert (result == 2).all()


def test_pytorch_tensors_that_cannot_be_read(torch):
    a, z = torch.ones(2, 2), torch.ones(2, 2, dtype=torch.complex64)
    message = "b requires gradients, which gemmkit does not compute. Pass b.detach()."
    with refuses(TypeError, message):
        gk.matmul(a, torch.nn.Parameter(a))
    with refuses(TypeError, "a is a negated view. Pass a.resolve_neg()."):
        gk.gemm(z.conj().imag, a)
    for tensor in (z.conj(), a.to_sparse(), a.to("meta"), a.to(torch.float8_e5m2)):
        with pytest.raises(TypeError, match=r"^Cannot read a through DLPack: "):
            gk.gemm(tensor, a)
