"""Plans: how a product is computed, to read or to keep."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, NoReturn

import numpy as np

from gemmkit import _native
from gemmkit._arrays import as_array
from gemmkit._dlpack import announce_write
from gemmkit._dtypes import BYTES, FLOATS
from gemmkit._settings import exchanged
from gemmkit._validate import (
    CALL_OPTIONS,
    FloatRequest,
    Int8Request,
    IntegerRequest,
    RequantRequest,
    Request,
    as_factor,
)
from gemmkit._values import check_choice, check_integer, listed

# The options that may change from one call of a Plan to the next.
_REPLACEABLE = ("alpha", "beta", "bias", "residual", "scale", "workspace")
_NAMED_VALUES = {"route": _native.ROUTES, "form": _native.FORMS}


class Plan(_native.KeptPlan):
    """How one product is computed. Its attributes are the decisions; `as_dict()` has them all.

    Calling it as `p(a, b, c=None)` runs the product without planning again, with the options and
    settings that it was made with. The operands must have the same shapes, strides and types.
    Keywords may give new values of `alpha`, `beta`, `bias`, `residual`, `scale` and `workspace`.
    """

    __slots__ = ("_layouts", "_options", "_request_type")
    _layouts: dict[str, str]
    _options: dict[str, Any]
    _request_type: type[Request]

    def as_dict(self) -> dict[str, Any]:
        """Return every field by name."""
        return _native.describe_plan(self)

    @property
    def seconds(self) -> float:
        """The cost model's estimate of one call, in a loop that repeats it."""
        return _native.plan_seconds(self)

    def __getattr__(self, name: str) -> Any:
        try:
            return self.as_dict()[name]
        except KeyError:
            raise AttributeError(f"A Plan has no field {name!r}.") from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.as_dict()]

    def __eq__(self, other: object) -> bool:
        return self.as_dict() == other.as_dict() if isinstance(other, Plan) else NotImplemented

    def __hash__(self) -> int:
        return hash(tuple(self.as_dict().values()))

    def __repr__(self) -> str:
        return f"Plan({', '.join(f'{name}={value!r}' for name, value in self.as_dict().items())})"

    def __reduce__(self) -> NoReturn:
        raise TypeError("A Plan belongs to one process. Store its as_dict(), or plan again.")

    def _validate_and_run(self, a: object, b: object, /, c: object = None, **changes: Any) -> Any:
        """Take a call that the native fast path declined."""
        known = _native.OPTIONS[self._request_type.rules]
        replaceable = [name for name in _REPLACEABLE if name in known]
        for name in changes:
            if name not in replaceable:
                raise TypeError(f"A call of this plan can set {listed(replaceable)}, not {name}.")
        request = self._request_type(a, b, c, **{**self._options, **changes})
        announce_write(c)
        result = self._run(request.a, request.b, request.c, **request.options)
        if result is not NotImplemented:
            return request.finish(result)
        layouts = _layouts_of(request)
        for name, planned in self._layouts.items():
            if layouts[name] != planned:
                raise ValueError(
                    f"This plan was made for {name} {planned}, not {name} {layouts[name]}."
                )
        raise ValueError("This plan was made for a b that is the transpose of a itself.")


def _layout(operand: Any) -> str:
    if isinstance(operand, np.ndarray):
        # The stride of an axis with one element means nothing.
        strides = tuple(s * (n != 1) for n, s in zip(operand.shape, operand.strides, strict=True))
        return f"of {operand.dtype.name}, shape {operand.shape} and strides {strides}"
    if isinstance(operand, tuple):
        return " and ".join(map(_layout, operand))
    if isinstance(operand, float):
        return "as one number"
    return "omitted" if operand is None else f"as {operand!r}"


def _layouts_of(request: Request) -> dict[str, str]:
    """Put into words all that a plan depends on."""
    options = request.options
    operands = {"a": request.a, "b": request.b}
    operands |= {name: options[name] for name in ("bias", "residual", "scale") if name in options}
    layouts = dict.fromkeys(("bias", "residual", "scale"), _layout(None))
    layouts |= {name: _layout(operand) for name, operand in operands.items()}
    for name in ("alpha", "beta"):
        layouts[name] = "equal to 0" if options.get(name) == 0 else "other than 0"
    return {**layouts, "c": _layout(request.c)}


def _choose_request_type(a: object, b: object, c: object, options: dict[str, Any]) -> type[Request]:
    """Tell from its arguments which function a product belongs to."""
    if "scale" in options:
        return RequantRequest
    dtypes = {as_factor("a", a).dtype.name, as_factor("b", b).dtype.name}
    if dtypes <= set(BYTES) and (c is None or as_array("c", c).dtype == np.int32):
        return Int8Request
    needs_gemm = dtypes <= set(FLOATS) or not set(options) <= set(CALL_OPTIONS)
    return FloatRequest if needs_gemm else IntegerRequest


def plan(a: Any, b: Any, c: Any = None, **options: Any) -> Plan:
    """Return the Plan that a product would use now, without computing or allocating it.

    The arguments are those of `gemm` or `gemm_fused` for floating-point operands, of `gemm_i8`
    for 8-bit ones, or of `gemm_i8_requant` if `scale` is given. Other integers, and 8-bit ones
    with an 8-bit or 16-bit `c`, get the plan of `matmul`.
    """
    return make_plan(a, b, c, options)


def make_plan(a: Any, b: Any, c: Any, options: dict[str, Any], is_mapped: bool = False) -> Plan:
    """With `is_mapped` it is the Plan of `gemm_map`, and runs with a map that does nothing."""
    request_type = _choose_request_type(a, b, c, options)
    if unknown := [name for name in options if name not in _native.OPTIONS[request_type.rules]]:
        raise TypeError(f"plan() got an unexpected keyword argument {unknown[0]!r}")
    request = request_type(a, b, c, **options)
    made = Plan(request.rules, request.a, request.b, request.c, request.options, is_mapped)
    if made is NotImplemented:
        raise request.lack_of_kernel()
    made._request_type = request_type
    made._options = request.options
    made._layouts = _layouts_of(request)
    return made


def check_choices(choices: Mapping[str, str | int]) -> dict[str, str | int]:
    """Check the fields and the values that are to override the planner's."""
    return {
        check_choice("A forced field", field, _native.FORCED_FIELDS): (
            check_choice(field, value, _NAMED_VALUES[field])
            if field in _NAMED_VALUES
            else check_integer(field, int(value), 0)
        )
        for field, value in choices.items()
    }


def forcing(**choices: str | int) -> AbstractContextManager[None]:
    """Take decisions out of the planner's hands on this thread. For tuners and tests.

    The keywords are `_native.FORCED_FIELDS`. They bind `plan` and every product, which then raise
    ValueError if no plan has those choices.
    """
    return exchanged(_native.exchange_forced, check_choices(choices))


def forced_plan(a: Any, b: Any, c: Any = None, **options: Any) -> Plan:
    """Call `plan` while `forcing` the fields among the options."""
    with forcing(**{name: options.pop(name) for name in _native.FORCED_FIELDS if name in options}):
        return plan(a, b, c, **options)
