"""The other libraries, each used as a careful user would. Only NumPy has to be installed."""

import ctypes
import ctypes.util
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bench.cases import Inputs, Product
from gemmkit._arrays import Array

Peer = Callable[[Inputs], Product | None]  # None: the library has no such product.


def _with_row_major_c(inputs: Inputs) -> tuple[Array, Array, Array]:
    """The operands, or those of the transposed product, for a call that writes C by rows."""
    if inputs.case.layout[2:] != "t":
        return inputs.a, inputs.b, inputs.c
    return inputs.b.swapaxes(-1, -2), inputs.a.swapaxes(-1, -2), inputs.c.swapaxes(-1, -2)


def _numpy(threads: int) -> Peer:
    def linear(inputs: Inputs) -> Array:
        from scipy.special import ndtr

        y: Array = np.matmul(inputs.a, inputs.b, inputs.c)
        y += inputs.bias
        y *= ndtr(y)
        return y

    def widened(inputs: Inputs, wide: type[np.floating[Any]]) -> Array:
        inputs.c[...] = inputs.a.astype(wide) @ inputs.b.astype(wide)
        return inputs.c

    def prepare(inputs: Inputs) -> Product:
        case = inputs.case
        if inputs.linear:
            return partial(linear, inputs)
        # NumPy's own loops for these are far slower than a round trip through a BLAS type.
        if case.dtype in ("f16", "bf16") or (case.dtype == "i8" and case.k <= 1024):
            return partial(widened, inputs, np.float32)
        if case.dtype == "i8":
            return partial(widened, inputs, np.float64)
        if case.batch == 1 and case.shape.flops < 100_000 and case.dtype[0] != "i":
            return partial(np.dot, *_with_row_major_c(inputs))  # Its call is the cheaper one.
        return partial(np.matmul, inputs.a, inputs.b, inputs.c)

    return prepare


def _cblas(name: str, threads: int) -> Peer:
    in_environment = sorted(Path(sys.prefix, "lib").glob(f"lib{name}.so*"))
    path = str(in_environment[0]) if in_environment else ctypes.util.find_library(name)
    if path is None:
        raise ImportError(f"no lib{name}")
    library = ctypes.CDLL(path)
    row_major, as_is, transposed = 101, 111, 112

    def operand(x: Array) -> tuple[int, ctypes.c_void_p, int] | None:
        address = ctypes.c_void_p(x.ctypes.data)
        for order, view in ((as_is, x), (transposed, x.T)):
            if view.strides[1] == x.itemsize and view.strides[0] >= view.shape[1] * x.itemsize:
                return order, address, view.strides[0] // x.itemsize
        return None

    def prepare(inputs: Inputs) -> Product | None:
        case, c = inputs.case, inputs.c
        letter = {"f32": "s", "f64": "d", "c64": "c", "c128": "z"}.get(case.dtype)
        if letter is None or inputs.linear or case.batch > 1:
            return None
        left, right, result = _with_row_major_c(inputs)
        a, b, (m, n) = operand(left), operand(right), result.shape
        if a is None or b is None:
            return None
        real = ctypes.c_float if letter in "sc" else ctypes.c_double
        alpha, beta = (real(x) if letter in "sd" else (real * 2)(x, 0) for x in (1, 0))
        gemm = getattr(library, f"cblas_{letter}gemm")
        arguments = (row_major, a[0], b[0], m, n, case.k, alpha, *a[1:], *b[1:], beta)
        call = partial(gemm, *arguments, ctypes.c_void_p(c.ctypes.data), n)

        def product() -> Array:
            call()
            return c

        return product

    return prepare


def _torch(threads: int) -> Peer:
    import torch

    torch.set_num_threads(threads)

    def tensor(x: Array) -> Any:
        if x.dtype.name == "bfloat16":
            return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(x)

    def prepare(inputs: Inputs) -> Product | None:
        if inputs.linear:
            a, b, c, bias = map(tensor, (inputs.a, inputs.b, inputs.c, inputs.bias))
            return lambda: torch.nn.functional.gelu(torch.addmm(bias, a, b, out=c))
        if inputs.case.dtype == "i8" and inputs.case.batch > 1:
            return None
        multiply = torch._int_mm if inputs.case.dtype == "i8" else torch.matmul
        a, b, c = map(tensor, _with_row_major_c(inputs))

        def product() -> Array:
            multiply(a, b, out=c)
            return inputs.c

        return product

    return prepare


def _onnxruntime(threads: int) -> Peer:
    import onnxruntime
    from onnx import helper, numpy_helper

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3

    def declare(name: str, x: Array) -> Any:
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
        )

    def prepare(inputs: Inputs) -> Product | None:
        if inputs.case.dtype not in ("f32", "f64") or inputs.case.layout not in ("nn", "nw"):
            return None
        fed, constant = {"a": inputs.a, "b": inputs.b}, {}
        nodes = [helper.make_node("MatMul", ["a", "b"], ["c"])]
        if inputs.linear:
            constant = {"b": fed.pop("b"), "bias": inputs.bias}
            nodes = [
                helper.make_node("Gemm", ["a", "b", "bias"], ["sum"]),
                helper.make_node("Gelu", ["sum"], ["c"]),
            ]
        graph = helper.make_graph(
            nodes,
            "case",
            [declare(name, x) for name, x in fed.items()],
            [declare("c", inputs.c)],
            [numpy_helper.from_array(x, name) for name, x in constant.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        binding = session.io_binding()
        for name, x in fed.items():
            binding.bind_cpu_input(name, x)
        binding.bind_ortvalue_output("c", onnxruntime.OrtValue.ortvalue_from_numpy(inputs.c))

        def product() -> Array:
            session.run_with_iobinding(binding)
            return inputs.c

        return product

    return prepare


def _libxsmm(threads: int) -> Peer:
    with tempfile.TemporaryDirectory() as folder:
        source, path = Path(__file__).with_name("libxsmm.c"), f"{folder}/peer.so"
        flags = ["-O2", "-fopenmp", "-shared", "-fPIC", "-lxsmm", "-lxsmmnoblas", "-lm"]
        if subprocess.run(["cc", source, *flags, "-o", path], capture_output=True).returncode:
            raise ImportError(f"cc cannot build {source.name}, which needs libxsmm-dev")
        library = ctypes.CDLL(path)
    library.generate.restype = ctypes.c_void_p

    def prepare(inputs: Inputs) -> Product | None:
        case, (a, b, c) = inputs.case, _with_row_major_c(inputs)
        # It does no blocking, so it is meant for small products.
        is_meant = case.dtype in ("f32", "f64") and case.m * case.n * case.k <= 256**3
        if not is_meant or inputs.linear or any(x.strides[-1] != x.itemsize for x in (a, b, c)):
            return None
        leading = (max(x.strides[-2] // x.itemsize, x.shape[-1]) for x in (a, b))
        kernel = library.generate(case.dtype == "f64", *c.shape[-2:], case.k, *leading)
        if not kernel:
            return None
        arguments: list[object] = [ctypes.c_void_p(kernel), threads, ctypes.c_long(case.batch)]
        for x in (a, b, c):
            arguments += ctypes.c_void_p(x.ctypes.data), ctypes.c_long(x.strides[0] * (x.ndim > 2))
        call = partial(library.run, *arguments)

        def product() -> Array:
            call()
            return inputs.c

        return product

    return prepare


LOADERS: dict[str, Callable[[int], Peer]] = {
    "numpy": _numpy,
    "mkl": partial(_cblas, "mkl_rt"),
    "blis": partial(_cblas, "blis"),
    "torch": _torch,
    "onnxruntime": _onnxruntime,
    "libxsmm": _libxsmm,
}


def load_peers(names: Iterable[str], threads: int) -> dict[str, Peer]:
    """Those of the named peers that are installed, all set to this many threads."""
    peers = {}
    for name in names:
        try:
            peers[name] = LOADERS[name](threads)
        except (ImportError, OSError) as error:
            print(f"{name} is left out: {error}")
    threadpool_limits(threads)
    return peers
