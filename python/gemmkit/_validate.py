"""The checks of the gemm functions, and their wording.

The native fast path (csrc/bindings/product.cpp) accepts only calls that these rules accept.
"""

import math
from typing import Any

import numpy as np

from gemmkit import _native
from gemmkit._arrays import Array, Factor, as_array, as_output
from gemmkit._broadcast import broadcast, check_result_size, product_shape
from gemmkit._dlpack import announce_write
from gemmkit._dtypes import FLOATS, DType, Rules, check_dtype, check_widens, promoted, type_rule
from gemmkit._memory import check_disjoint, check_in_bounds, check_writable
from gemmkit._values import (
    check_call_options,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_real,
)

_AXES = ("col", "row")


def check_side(name: str, packed: _native.PackedStorage) -> None:
    if (packed.side == "lhs") != (name == "a"):
        packer = "pack_lhs" if name == "a" else "pack_rhs"
        raise ValueError(f"{name} was packed for the other side of a product. Use {packer}.")


def as_factor(name: str, value: object) -> Factor:
    if isinstance(value, _native.PackedStorage):
        check_side(name, value)
        return value
    return as_array(name, value)


class Request:
    """One product. Once a subclass has built it, native code may run it without a check."""

    rules: Rules
    dtype: DType  # Of the result.

    def __init__(self, a: object, b: object, c: object, call_options: dict[str, Any]) -> None:
        self.options = check_call_options(**call_options)
        self.a, self.b = as_factor("a", a), as_factor("b", b)
        self.c = None if c is None else as_output("c", c)
        self._given_c = c
        stack, core = product_shape(
            self.a.shape, self.b.shape, can_transpose_b=isinstance(self.b, np.ndarray)
        )
        self.shape = stack + core
        if self.c is not None and self.c.shape != self.shape:
            raise ValueError(
                f"c has shape {self.c.shape}, but the product of a {self.a.shape} "
                f"and b {self.b.shape} has shape {self.shape}."
            )

    def run(self) -> Any:
        announce_write(self._given_c)
        return self.finish(_native.run(self.rules, self.a, self.b, self.c, **self.options))

    def finish(self, result: Any) -> Any:
        """Turn what native code returned into what the caller gets."""
        if result is NotImplemented:
            raise self.lack_of_kernel()
        return result if self._given_c is None else self._given_c

    def lack_of_kernel(self) -> TypeError:
        return TypeError(
            f"No kernel multiplies a ({_describe(self.a)}) by b ({_describe(self.b)}) "
            f"into {self.dtype.name}. Quantised weights need a float32, float16 or bfloat16 "
            "result, and any other packed operand a partner of its own kind."
        )

    def _check_factors(self, hint: str = "") -> None:
        supported = type_rule(self.rules).factors
        check_dtype("a", self.a.dtype, supported, hint)
        check_dtype("b", self.b.dtype, supported, hint)

    def _choose_dtype(self, default: DType, supported: tuple[str, ...] = ()) -> None:
        self.dtype = default if self.c is None else self.c.dtype
        check_dtype("c", self.dtype, supported or type_rule(self.rules).results)
        check_result_size(self.shape, self.dtype.itemsize)

    def _add_scalars(self, alpha: complex, beta: complex) -> None:
        if self.c is None and beta != 0:
            raise ValueError("beta is not 0, so c must be given.")
        self.options.update(alpha=alpha, beta=beta)

    def _add_vector(self, name: str, vector: Array, axis: str) -> None:
        """Add an option that has one value for each row or column."""
        factor, position, noun = (self.a, -2, "row") if axis == "row" else (self.b, -1, "column")
        length = factor.shape[position] if len(factor.shape) > 1 else 1
        if vector.shape != (length,):
            raise ValueError(
                f"{name} has shape {vector.shape}, but must have shape ({length},): "
                f"one value for each {noun} of the result."
            )
        self.options.update({name: vector, f"{name}_axis": axis})

    def _add_bias(self, bias: object, axis: object) -> Array | None:
        checked_axis = check_choice("bias_axis", axis, _AXES)
        if bias is None:
            return None
        vector = as_array("bias", bias)
        self._add_vector("bias", vector, checked_axis)
        return vector

    def _check_memory(self) -> None:
        named = {"a": self.a, "b": self.b, **self.options}
        inputs = {name: value for name, value in named.items() if isinstance(value, np.ndarray)}
        for name, array in inputs.items():
            check_in_bounds(name, array)
        if self.c is not None:
            check_in_bounds("c", self.c)
            check_writable("c", self.c)
            for name, array in inputs.items():
                check_disjoint("c", self.c, name, array)


def _describe(factor: Factor) -> str:
    if isinstance(factor, np.ndarray):
        return factor.dtype.name
    return "quantised" if factor._bits else f"packed {factor.dtype.name}"


class FloatRequest(Request):
    """A call of gemm or gemm_fused."""

    rules = Rules.FLOATING

    def __init__(
        self,
        a: object,
        b: object,
        c: object,
        *,
        alpha: object = 1,
        beta: object = 0,
        conj_a: object = False,
        conj_b: object = False,
        bias: object = None,
        bias_axis: object = "col",
        activation: object = None,
        slope: object = None,
        low: object = None,
        high: object = None,
        residual: object = None,
        **call_options: Any,
    ) -> None:
        super().__init__(a, b, c, call_options)
        self._check_factors(" For integers, use gemm_i8 or matmul.")
        first, second = self.a.dtype, self.b.dtype
        self._choose_dtype(first if first == second else promoted(first, second))
        check_widens("a", first, self.dtype)
        check_widens("b", second, self.dtype)

        check_scalar = check_number if self.dtype.kind == "c" else check_real
        self._add_scalars(check_scalar("alpha", alpha), check_scalar("beta", beta))
        self.options["conj_a"] = check_flag("conj_a", conj_a)
        self.options["conj_b"] = check_flag("conj_b", conj_b)
        if (vector := self._add_bias(bias, bias_axis)) is not None:
            check_widens("bias", vector.dtype, self.dtype)
        self._add_activation(activation, slope, low, high)
        if residual is not None:
            self._add_residual(as_array("residual", residual))
        self._check_memory()

    def _add_activation(self, name: object, slope: object, low: object, high: object) -> None:
        if name is not None:
            name = check_choice("activation", name, _native.ACTIVATIONS)
            if self.dtype.kind == "c":
                raise TypeError(f"activation {name!r} needs a real result, not {self.dtype.name}.")
            self.options["activation"] = name
        if slope is not None:
            if name != "leaky_relu":
                raise ValueError(f"slope belongs to activation 'leaky_relu', not {name!r}.")
            self.options["slope"] = check_real("slope", slope)
            if not math.isfinite(self.options["slope"]):
                raise ValueError(f"slope must be finite, not {slope}.")
        if low is None and high is None:
            if name == "clamp":
                raise ValueError("activation 'clamp' needs low, high or both.")
            return
        if name != "clamp":
            raise ValueError(f"low and high belong to activation 'clamp', not {name!r}.")
        lowest = -math.inf if low is None else check_real("low", low)
        highest = math.inf if high is None else check_real("high", high)
        if not lowest <= highest:
            raise ValueError(f"low ({lowest}) must be at most high ({highest}).")
        self.options.update(low=lowest, high=highest)

    def _add_residual(self, residual: Array) -> None:
        if broadcast(residual.shape, self.shape) != self.shape:
            raise ValueError(
                f"residual has shape {residual.shape}, "
                f"which does not broadcast to the result's {self.shape}."
            )
        check_widens("residual", residual.dtype, self.dtype)
        self.options["residual"] = residual


class Int8Request(Request):
    """A call of gemm_i8."""

    rules = Rules.INT8

    def __init__(
        self,
        a: object,
        b: object,
        c: object,
        *,
        alpha: object = 1,
        beta: object = 0,
        **call_options: Any,
    ) -> None:
        super().__init__(a, b, c, call_options)
        self._check_factors()
        self._choose_dtype(np.dtype(np.int32))
        self._add_scalars(
            _check_fits("alpha", alpha, self.dtype), _check_fits("beta", beta, self.dtype)
        )
        self._check_memory()


def _check_fits(name: str, value: object, dtype: DType) -> int:
    limits = np.iinfo(dtype)
    return check_integer(f"{name} ({dtype.name})", value, limits.min, limits.max)


class RequantRequest(Request):
    """A call of gemm_i8_requant."""

    rules = Rules.REQUANT

    def __init__(
        self,
        a: object,
        b: object,
        c: object,
        *,
        scale: object,
        scale_axis: object = "col",
        zero_point: object = 0,
        a_zero_point: object = 0,
        b_zero_point: object = 0,
        bias: object = None,
        bias_axis: object = "col",
        dtype: Any = None,
        **call_options: Any,
    ) -> None:
        super().__init__(a, b, c, call_options)
        self._check_factors()
        requested = np.dtype(np.int8 if dtype is None else dtype)
        self._choose_dtype(requested)
        if dtype is not None and requested != self.dtype:
            raise TypeError(f"dtype is {requested}, but c has dtype {self.dtype}.")
        if self.dtype.kind != "f":
            self.options["zero_point"] = _check_fits("zero_point", zero_point, self.dtype)
        elif check_integer("zero_point", zero_point) != 0:
            raise ValueError(f"zero_point must be 0 for a float32 result, not {zero_point}.")
        self.options.update(
            dtype=self.dtype,
            a_zero_point=_check_fits("a_zero_point", a_zero_point, self.a.dtype),
            b_zero_point=_check_fits("b_zero_point", b_zero_point, self.b.dtype),
        )
        if (vector := self._add_bias(bias, bias_axis)) is not None:
            check_dtype("bias", vector.dtype, type_rule(self.rules).addends)
        self._add_scale(scale, check_choice("scale_axis", scale_axis, _AXES))
        self._check_memory()

    def _add_scale(self, scale: object, axis: str) -> None:
        with np.errstate(all="ignore"):
            if np.ndim(scale) == 0:  # type: ignore[arg-type]
                rounded = np.array(check_real("scale", scale), np.float32)
                self.options.update(scale=float(rounded), scale_axis=axis)
            else:
                vector = as_array("scale", scale)
                check_dtype("scale", vector.dtype, FLOATS[:4])
                check_in_bounds("scale", vector)
                rounded = vector.astype(np.float32, copy=False)
                self._add_vector("scale", rounded, axis)
        if not np.isfinite(rounded).all():
            raise ValueError("scale must be finite in float32.")


class IntegerRequest(Request):
    """A call of matmul on integers or bool that needs no conversion. Only `plan` makes these."""

    rules = Rules.MATMUL

    def __init__(self, a: object, b: object, c: object, **call_options: Any) -> None:
        super().__init__(a, b, c, call_options)
        self._check_factors()
        result = promoted(self.a.dtype, self.b.dtype)
        self._choose_dtype(result, (result.name,))
        self._check_memory()
