"""The checks of the gemm functions, and their wording.

The native fast path (csrc/bindings/common/product.cpp) accepts only calls that these rules accept.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gemmkit import _native
from gemmkit._arrays import Array, Factor, as_array, as_output
from gemmkit._broadcast import broadcast, check_result_size, product_shape
from gemmkit._dlpack import announce_write
from gemmkit._dtypes import (
    FLOATS,
    INTEGERS,
    DType,
    Rules,
    check_dtype,
    check_widens,
    promoted,
    type_rule,
)
from gemmkit._memory import check_disjoint, check_in_bounds, check_writable
from gemmkit._values import (
    check_call_options,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_real,
)

CALL_OPTIONS = ("threads", "strict", "workspace")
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
    """One product. Once it is made, native code may run it without a check."""

    rules: Rules
    dtype: DType  # Of the result.

    def __init__(self, a: object, b: object, c: object, **given: Any) -> None:
        self.options = check_call_options(*map(given.get, CALL_OPTIONS))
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
        self._add_options(given)
        self._check_memory()

    def _add_options(self, given: dict[str, Any]) -> None:
        """Check the types and the options, and choose `dtype`."""
        raise NotImplementedError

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

    def _add_scalars(self, given: dict[str, Any], check: Callable[[str, object], complex]) -> None:
        alpha, beta = check("alpha", given.get("alpha", 1)), check("beta", given.get("beta", 0))
        if self.c is None and beta != 0:
            raise ValueError("beta is not 0, so c must be given.")
        self.options.update(alpha=alpha, beta=beta)

    def _check_length(self, name: str, vector: Array, axis: str) -> None:
        """Check an option that has one value for each row or column."""
        factor, position, noun = (self.a, -2, "row") if axis == "row" else (self.b, -1, "column")
        length = factor.shape[position] if len(factor.shape) > 1 else 1
        if vector.shape != (length,):
            raise ValueError(
                f"{name} has shape {vector.shape}, but must have shape ({length},): "
                f"one value for each {noun} of the result."
            )

    def _add_bias(self, given: dict[str, Any]) -> Array | None:
        axis = check_choice("bias_axis", given.get("bias_axis", "col"), _AXES)
        if given.get("bias") is None:
            return None
        vector = as_array("bias", given["bias"])
        self._check_length("bias", vector, axis)
        self.options.update(bias=vector, bias_axis=axis)
        return vector

    def _check_memory(self) -> None:
        named = {"a": self.a, "b": self.b, **self.options}
        if isinstance(pair := named.get("scale"), tuple):
            named |= {"scale[0]": pair[0], "scale[1]": pair[1]}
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

    def _add_options(self, given: dict[str, Any]) -> None:
        self._check_factors(" For integers, use gemm_i8 or matmul.")
        first, second = self.a.dtype, self.b.dtype
        self._choose_dtype(first if first == second else promoted(first, second))
        check_widens("a", first, self.dtype)
        check_widens("b", second, self.dtype)

        self._add_scalars(given, check_number if self.dtype.kind == "c" else check_real)
        for name in ("conj_a", "conj_b"):
            self.options[name] = check_flag(name, given.get(name, False))
        if (vector := self._add_bias(given)) is not None:
            check_widens("bias", vector.dtype, self.dtype)
        self._add_activation(*map(given.get, ("activation", "slope", "low", "high")))
        if (residual := given.get("residual")) is not None:
            self._add_residual(as_array("residual", residual))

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

    def _add_options(self, given: dict[str, Any]) -> None:
        self._check_factors()
        self._choose_dtype(np.dtype(np.int32))
        self._add_scalars(given, lambda name, value: _check_fits(name, value, self.dtype))


def _check_fits(name: str, value: object, dtype: DType) -> int:
    limits = np.iinfo(dtype)
    return check_integer(f"{name} ({dtype.name})", value, limits.min, limits.max)


class RequantRequest(Request):
    """A call of gemm_i8_requant."""

    rules = Rules.REQUANT

    def _add_options(self, given: dict[str, Any]) -> None:
        self._check_factors()
        dtype, zero_point = given.get("dtype"), given.get("zero_point", 0)
        requested = np.dtype(np.int8 if dtype is None else dtype)
        self._choose_dtype(requested)
        if dtype is not None and requested != self.dtype:
            raise TypeError(f"dtype is {requested}, but c has dtype {self.dtype}.")
        if self.dtype.kind != "f":
            self.options["zero_point"] = _check_fits("zero_point", zero_point, self.dtype)
        elif check_integer("zero_point", zero_point) != 0:
            raise ValueError(f"zero_point must be 0 for a float32 result, not {zero_point}.")
        self.options["dtype"] = self.dtype
        for name, factor in (("a_zero_point", self.a), ("b_zero_point", self.b)):
            self._add_zero_points(name, given.get(name, 0), factor.dtype)
        if (vector := self._add_bias(given)) is not None:
            check_dtype("bias", vector.dtype, type_rule(self.rules).addends)
        axis = check_choice("scale_axis", given.get("scale_axis", "col"), _AXES)
        self._add_scale(given["scale"], axis)

    def _add_zero_points(self, name: str, value: Any, dtype: DType) -> None:
        if np.ndim(value) == 0:
            self.options[name] = _check_fits(name, value, dtype)
            return
        vector = as_array(name, value)
        check_dtype(name, vector.dtype, INTEGERS[1:])
        check_in_bounds(name, vector)
        self._check_length(name, vector, "row" if name == "a_zero_point" else "col")
        for extreme in (vector.min(), vector.max()) if vector.size else ():
            _check_fits(name, extreme, dtype)
        self.options[name] = vector.astype(np.int32, copy=False)

    def _add_scale(self, scale: Any, axis: str) -> None:
        if isinstance(scale, tuple) and len(scale) == 2 and all(map(np.ndim, scale)):
            names = ("scale[0]", "scale[1]")
            scale = tuple(map(self._as_scales, names, scale, ("row", "col")))
        elif np.ndim(scale) == 0:
            scale = float(_finite_float32("scale", np.array(check_real("scale", scale))))
        else:
            scale = self._as_scales("scale", scale, axis)
        self.options.update(scale=scale, scale_axis=axis)

    def _as_scales(self, name: str, value: object, axis: str) -> Array:
        vector = as_array(name, value)
        check_dtype(name, vector.dtype, FLOATS[:4])
        check_in_bounds(name, vector)
        self._check_length(name, vector, axis)
        return _finite_float32(name, vector)


def _finite_float32(name: str, values: Array) -> Array:
    with np.errstate(all="ignore"):
        rounded = values.astype(np.float32, copy=False)
    if not np.isfinite(rounded).all():
        raise ValueError(f"{name} must be finite in float32.")
    return rounded


class IntegerRequest(Request):
    """A call of matmul on integers or bool that needs no conversion. Only `plan` makes these."""

    rules = Rules.MATMUL

    def _add_options(self, given: dict[str, Any]) -> None:
        self._check_factors()
        result = promoted(self.a.dtype, self.b.dtype)
        self._choose_dtype(result, (result.name,))
