"""Seeded operands for a Shape, calls on them, and a check of what a call computes."""

import ctypes
import importlib.util
import os
import sys
from collections.abc import Callable, Hashable
from functools import cached_property, partial
from typing import Any

import numpy as np

import gemmkit
from gemmkit import _native
from gemmkit._arrays import Array
from gemmkit._dtypes import BYTES, FLOATS
from gemmkit._plan import Plan, forcing, make_plan
from gemmkit._settings import untuned
from gemmkit._stored import dtype_named
from gemmkit._tuning.arguments import call_options, noise, packed, quantized
from gemmkit._tuning.shape import Shape, sides, strides
from gemmkit._tuning.timing import Thunk

_CACHE_LINE = 64
_LAST_PLACE = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 2**-23, "complex64": 2**-23}


def span_bytes(shape: Shape, name: str) -> int:
    """The memory of "a", "b" or "c", with the gaps in it, in whole cache lines."""
    (rows, cols) = sides(shape, name)
    (step, down, along) = strides(shape, name)
    elements = step * shape.batch_count or max(rows * abs(down), cols * abs(along))
    size = elements * dtype_named(getattr(shape, f"dtype_{name}")).itemsize
    return -(-size // _CACHE_LINE) * _CACHE_LINE


def view(shape: Shape, name: str, memory: Array) -> Array:
    """The operand "a", "b" or "c", laid over these bytes."""
    dtype = dtype_named(getattr(shape, f"dtype_{name}"))
    steps = [x * dtype.itemsize for x in strides(shape, name)]
    count = shape.batch_count if steps[0] else 1
    stack: Array = np.ndarray((count, *sides(shape, name)), dtype, memory, 0, [*map(abs, steps)])
    stack = stack[:, ::-1, ::-1] if steps[1] < 0 else stack
    return stack if count > 1 else stack[0]


def new_operand(shape: Shape, name: str) -> Array:
    memory = np.zeros(span_bytes(shape, name) + _CACHE_LINE, np.uint8)
    # 16 bytes past a cache line, where NumPy's large arrays begin.
    operand = view(shape, name, memory[(16 - memory.ctypes.data) % _CACHE_LINE :])
    operand[...] = noise(operand.shape, operand.dtype.name, seed="abc".index(name))
    return operand


def input_bytes(shape: Shape) -> int:
    return span_bytes(shape, "a") + span_bytes(shape, "b")


def _memory_needed(shape: Shape) -> int:
    """About what two `Operands` take, with the check of a result."""
    widening = max(1, 4 // dtype_named(shape.dtype_c).itemsize)
    return 2 * input_bytes(shape) + 8 * widening * span_bytes(shape, "c")


def can_be_planned(shape: Shape) -> bool:
    """`gemmkit.plan` takes an integer with a floating-point operand only for matmul's result."""
    types = {shape.dtype_a, shape.dtype_b}
    if shape.dtype_c not in FLOATS[:2] or types <= set(FLOATS):
        return True
    return shape.dtype_c == "float16" and types - {"bool", *BYTES} == {"float16"}


def _memory_bytes() -> int:
    if sys.platform == "win32":
        kibibytes = ctypes.c_uint64()
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kibibytes))
        return kibibytes.value << 10 or 1 << 40  # The firmware of a virtual machine may not tell.
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def obstacle(shape: Shape) -> str | None:
    """Why this machine cannot time the shape, if so."""
    if shape.threads > (cpus := _native.usable_cpus()):
        return f"it is for more threads than this machine's {cpus} CPU(s)"
    types = (shape.dtype_a, shape.dtype_b, shape.dtype_c)
    if "bfloat16" in types and not importlib.util.find_spec("ml_dtypes"):
        return "bfloat16 needs the package ml_dtypes"
    if not can_be_planned(shape):
        return "an integer operand with this result has no kept plan to time"
    if _memory_needed(shape) > _memory_bytes() / 2:
        return "its operands would take more than half of the memory"
    return None


def what_runs(plan: Plan) -> Hashable:
    """Equal for two plans of one shape that run the same loops: racing them would time noise."""
    fields = plan.as_dict()
    fields.pop("seconds", None)
    if fields["route"] not in ("direct", "deep_k"):
        fields["route"] = "blocked"
    for depth in ("kc", "depth_step"):  # All depths from k up are the same.
        fields[depth] = min(fields[depth], fields["k"])
    return tuple(fields.values())


def are_close(shape: Shape, result: Array, expected: Array) -> bool:
    """Whether two results of this shape agree: exactly if they must, or else to rounding."""
    if shape.strict or shape.scale or shape.dtype_c not in FLOATS:
        return result.tobytes() == expected.tobytes()
    wide = np.result_type(np.float32, "f" if result.itemsize == 2 else result.dtype)
    stored = _LAST_PLACE.get(shape.dtype_c, 2**-52)
    # Terms are below 1 and of either sign: each of k roundings is of a sum near sqrt(k).
    summing = 8 * float(np.finfo(wide).eps) * (shape.k + 8)
    summing *= 256 ** sum(x not in FLOATS for x in (shape.dtype_a, shape.dtype_b))
    return np.allclose(result.astype(wide), expected.astype(wide), 2 * stored, summing)


class Operands:
    """`a`, `b`, `c` and `options` are the arguments of a product of this shape."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        a = new_operand(shape, "a")
        b: Any
        if shape.bits:
            b = quantized(
                shape.k, shape.n, shape.bits, shape.group, shape.offsets, shape.activations
            )
        else:
            b = a.swapaxes(-1, -2) if shape.symmetric else new_operand(shape, "b")
        self.a, self.b = packed(a, b, shape.layout)
        self.c = new_operand(shape, "c")
        self.options = call_options(self.c, shape.k, vars(shape))
        self.options |= {"strict": shape.strict, "threads": shape.threads or None}

    def call(self) -> Thunk:
        """The product as a program would call it, under whatever table is loaded."""
        if self.shape.mapped:  # Only a Plan has a map that costs nothing.
            return lambda: self.plan()(self.a, self.b, self.c)
        return partial(self._function(), self.a, self.b, self.c, **self.options)

    def plan(self, **choices: str | int) -> Plan:
        """Raise ValueError if no plan has these choices."""
        with forcing(**choices):
            return make_plan(self.a, self.b, self.c, self.options, self.shape.mapped)

    def bind(self, plan: Plan) -> Thunk:
        return partial(plan, self.a, self.b, self.c)

    def result_of(self, call: Thunk) -> Array:
        """What `call` makes of the first contents of C."""
        self.c[...] = noise(self.c.shape, self.shape.dtype_c, seed=2)
        call()
        return self.c.copy()

    def is_right(self, call: Thunk) -> bool:
        """Whether every element agrees with that of strict mode."""
        return are_close(self.shape, self.result_of(call), self._expected)

    @cached_property
    def _expected(self) -> Array:
        options = self.options | {"strict": True}
        with untuned():
            return self.result_of(partial(self._function(), self.a, self.b, self.c, **options))

    def _function(self) -> Callable[..., Any]:
        shape = self.shape
        if shape.scale:
            return gemmkit.gemm_i8_requant
        if shape.dtype_a in FLOATS and shape.dtype_b in FLOATS:
            return gemmkit.gemm_fused
        is_int8 = shape.dtype_a in BYTES and shape.dtype_b in BYTES and shape.dtype_c == "int32"
        return gemmkit.gemm_i8 if is_int8 else gemmkit.matmul
