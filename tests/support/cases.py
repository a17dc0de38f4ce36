"""One product of any type, shape and layout, and what it must give."""

import functools
from contextlib import contextmanager
from typing import NamedTuple

import ml_dtypes
import numpy as np

import gemmkit
from gemmkit._plan import forcing
from support import definition
from support.compare import assert_same_bits
from support.layouts import Placed

bfloat16 = np.dtype(ml_dtypes.bfloat16)
ISA = gemmkit.info()["isa"]


class Kind(NamedTuple):
    """The types of A, B and C, the function that takes them, and the bits of a quantised B."""

    a: str
    b: str
    c: str
    function: str = "gemm"
    bits: int = 0

    @property
    def is_floating(self):
        return self.function == "gemm"

    @property
    def is_complex(self):
        return self.c.startswith("complex")

    @property
    def has_dot_form(self):
        return not (self.bits or self.a == "bool")


KINDS = {
    "f32": Kind("float32", "float32", "float32"),
    "f64": Kind("float64", "float64", "float64"),
    "f16": Kind("float16", "float16", "float16"),
    "bf16": Kind("bfloat16", "bfloat16", "bfloat16"),
    "f16_to_f32": Kind("float16", "float16", "float32"),
    "bf16_to_f32": Kind("bfloat16", "bfloat16", "float32"),
    "f32_f16": Kind("float32", "float16", "float32"),
    "f32_bf16": Kind("float32", "bfloat16", "float32"),
    "f16_f32": Kind("float16", "float32", "float32"),
    "f32_f64": Kind("float32", "float64", "float64"),
    "f64_bf16": Kind("float64", "bfloat16", "float64"),
    "c64": Kind("complex64", "complex64", "complex64"),
    "c128": Kind("complex128", "complex128", "complex128"),
    "c64_f32": Kind("complex64", "float32", "complex64"),
    "f64_c64": Kind("float64", "complex64", "complex128"),
    "q8": Kind("float32", "float32", "float32", bits=8),
    "q4": Kind("float32", "float32", "float32", bits=4),
    "f16_q4": Kind("float16", "float32", "float16", bits=4),
    "i8_i8": Kind("int8", "int8", "int32", "gemm_i8"),
    "u8_i8": Kind("uint8", "int8", "int32", "gemm_i8"),
    "i8_u8": Kind("int8", "uint8", "int32", "gemm_i8"),
    "u8_u8": Kind("uint8", "uint8", "int32", "gemm_i8"),
    "requant_i8": Kind("int8", "int8", "int8", "gemm_i8_requant"),
    "requant_u8": Kind("uint8", "int8", "uint8", "gemm_i8_requant"),
    "requant_f32": Kind("int8", "uint8", "float32", "gemm_i8_requant"),
    "bool": Kind("bool", "bool", "bool", "matmul"),
    "int8": Kind("int8", "int8", "int8", "matmul"),
    "int16": Kind("int16", "uint8", "int16", "matmul"),
    "int32": Kind("int32", "int32", "int32", "matmul"),
    "int64": Kind("int64", "int64", "int64", "matmul"),
}
FLOATING = tuple(name for name, kind in KINDS.items() if kind.is_floating)
# One kind for each set of kernels.
KERNEL_KINDS = (
    *("f32", "f64", "f16", "bf16", "c64", "c128", "q8", "q4"),
    *("u8_i8", "requant_i8", "int32", "int64"),
)
# Knobs with which the smallest product is shared out among all the threads.
EAGER = {"parallel_threshold": 0, "par_mnk_per_worker": 1, "shared_lhs_mnk": 0}
_FUSED_OPTIONS = {"bias", "bias_axis", "activation", "residual"}


def random_values(rng, shape, dtype):
    """Normal floats, or integers from the whole range."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    if dtype.kind == "c":
        return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)).astype(dtype)
    return rng.standard_normal(shape).astype(dtype)


class Case:
    """Random operands of shape m x k x n. Change `a`, `b`, `old_c` or `options` before using it.

    Every operand ends (or starts) at a protected page, and `run` fails if a byte near C changes.
    `packed` names the operands to prepack, and `forced` holds fields of the plan.
    """

    def __init__(
        self,
        kind,
        shape,
        layouts=("rows", "rows", "rows"),
        *,
        stacks=((), ()),
        packed="",
        forced=None,
        knobs=None,
        edge="end",
        group=24,
        seed=0,
        **options,
    ):
        self.description = f"{kind} {shape} {layouts} {stacks} {packed=} {forced=} {knobs=} {seed=}"
        self.kind, self.packed, self.group = KINDS[kind], packed, group
        self.forced, self.options, self.edge = dict(forced or {}), options, edge
        self.knobs = dict(knobs or {})
        self.rng = np.random.default_rng(seed)
        m, k, n = shape
        self.a = self._factor((*stacks[0], m, k), self.kind.a, layouts[0], k)
        self.b = self._factor((*stacks[1], k, n), self.kind.b, layouts[1], k)
        self.old_c = random_values(self.rng, (*np.broadcast_shapes(*stacks), m, n), self.kind.c)
        self._c = Placed(self.old_c, layouts[2], edge)
        if self.kind.function == "gemm_i8_requant":
            # Most results land inside the 8-bit range, and some outside it.
            options.setdefault("scale", 0.01 / max(k, 1) ** 0.5)

    def _factor(self, shape, dtype, layout, depth):
        if dtype == "bool":  # So sparse that about half of the results are false.
            return Placed(self.rng.random(shape) ** 2 * depth < 0.7, layout, self.edge).array
        return self.random(shape, dtype, layout)

    def random(self, shape, dtype, layout="rows"):
        return Placed(random_values(self.rng, shape, dtype), layout, self.edge).array

    def use_every_option(self, axis="col", activation="gelu", layout="rows"):
        """Add all the scalars, zero points and epilogue steps that this kind takes."""
        kind, shape = self.kind, self.old_c.shape
        line = (shape[-2 if axis == "row" else -1],)
        if kind.function == "gemm_i8":
            self.options.update(alpha=-77, beta=12345)
        elif kind.function == "gemm_i8_requant":
            scales = (self.rng.uniform(0.3, 1, line) * self.options["scale"]).astype(np.float32)
            self.options.update(
                scale=Placed(scales, layout, self.edge).array,
                bias=Placed(
                    self.rng.integers(-9999, 9999, line, np.int32), layout, self.edge
                ).array,
                scale_axis=axis,
                bias_axis=axis,
                zero_point=0 if kind.c == "float32" else 37,
                a_zero_point=101,
                b_zero_point=19,
            )
        elif kind.is_floating:
            self.options.update(
                bias=self.random(line, kind.a, layout),
                bias_axis=axis,
                residual=self.random(shape, kind.c, layout),
            )
            if kind.is_complex:
                self.options.update(alpha=0.3 - 0.7j, beta=-1.1 + 0.2j, conj_a=True)
            else:
                self.options.update(alpha=0.3, beta=-1.1, activation=activation)
        return self

    @functools.cached_property
    def operands(self):
        a = gemmkit.pack_lhs(self.a) if "a" in self.packed else self.a
        if self.kind.bits:
            return a, gemmkit.quantize(self.b, bits=self.kind.bits, group=self.group)
        return a, gemmkit.pack_rhs(self.b) if "b" in self.packed else self.b

    @property
    def weights(self):
        """The B that the product uses."""
        return self.operands[1].dequantize() if self.kind.bits else self.b

    @contextmanager
    def steered(self):
        with forcing(**self.forced), gemmkit.tuning.override(**self.knobs):
            yield

    def plan(self, **settings):
        with self.steered():
            return gemmkit.plan(*self.operands, self._c.array, **self.options, **settings)

    def run(self, **settings):
        """Return the result. C starts as `old_c` if beta asks for it, and else full of NaN."""
        fused = self.kind.is_floating and _FUSED_OPTIONS & set(self.options)
        function = gemmkit.gemm_fused if fused else getattr(gemmkit, self.kind.function)
        self._c.take()
        if self.options.get("beta"):
            self._c.array[...] = self.old_c
        with self.steered():
            function(*self.operands, self._c.array, **self.options, **settings)
        return self._c.take()

    def defined(self, kc=definition.STRICT_KC, fused=True):
        """The result by definition: that of strict mode, unless told otherwise."""
        arrays = (self.a, self.weights, self.old_c)
        if self.kind.is_floating:
            return definition.floating(*arrays, kc=kc, fused=fused, **self.options)
        if self.kind.function == "gemm_i8_requant":
            return definition.requantized(*arrays, **self.options)
        return definition.integer(*arrays, **self.options)

    def check(self, **settings):
        """Hold the result to the definition, bit for bit, and return the plan."""
        plan = self.plan(**settings)
        if plan.strict:
            expected = self.defined()
        else:
            if self.kind.is_floating and (plan.form == "dot" or plan.family == "bf16_dot"):
                self.make_sums_exact()
            expected = self.defined(plan.kc, fused=ISA != "scalar")
        assert_same_bits(self.run(**settings), expected, f"{self.description} {settings} {plan}")
        return plan

    def make_sums_exact(self):
        """Round the factors to quarters, so that the order within a chunk does not matter."""
        for factor in (self.a, self.b):
            for part in (factor.real, factor.imag) if factor.dtype.kind == "c" else (factor,):
                part[...] = np.round(part.astype(np.result_type(part, np.float32)) * 4) / 4
        self.repack()

    def repack(self):
        """Call this after changing `a` or `b`."""
        vars(self).pop("operands", None)
