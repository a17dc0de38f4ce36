"""numpy.matmul's contract on gemmkit's kernels."""

from typing import Any

import numpy as np

from gemmkit import _native, _ufunc
from gemmkit._arrays import Array, Factor, Sizes, as_output, unpacked
from gemmkit._broadcast import broadcast, check_result_size, product_shape
from gemmkit._dlpack import announce_write
from gemmkit._dtypes import DType, Rules, is_native, name_of
from gemmkit._entry import fast_path
from gemmkit._memory import aliases_itself, check_in_bounds, checked_array, shares_memory
from gemmkit._native import Workspace
from gemmkit._validate import check_side
from gemmkit._values import check_call_options

_UFUNC_KEYWORDS = ("axes", "casting", "dtype", "order", "signature", "subok")


@fast_path(Rules.MATMUL)
def matmul(
    a: Any,
    b: Any,
    /,
    out: Any = None,
    *,
    threads: int | None = None,
    strict: bool | None = None,
    workspace: Workspace | None = None,
    **keywords: Any,
) -> Any:
    """Return the matrix product of `a` and `b`, as `numpy.matmul` defines it.

    Broadcasting, result types, `out`, subclasses, `np.errstate` and the keywords `axes`,
    `casting`, `dtype`, `order`, `signature` and `subok` are NumPy's. An operand may also be
    packed. `threads`, `strict` and `workspace` are as in `gemm`.
    """
    for name in keywords:
        if name not in _UFUNC_KEYWORDS:
            raise TypeError(f"matmul() got an unexpected keyword argument {name!r}")
    options = check_call_options(threads, strict, workspace)
    target = _ufunc.single_output(out)
    if any(map(_ufunc.takes_over, (a, b, target))):
        return _leave_to_numpy(a, b, out, keywords)
    keeps_array = out is ...
    if keeps_array:
        target = None

    left, right = _as_factor("a", a), _as_factor("b", b)
    written = None if target is None else _as_output(target)
    dtype = _resolve_dtype(left, right, written, keywords)
    if not is_native(dtype):
        return _leave_to_numpy(a, b, out, keywords)
    subok = keywords.get("subok", True)
    if not isinstance(subok, bool):
        raise TypeError("'subok' must be a boolean")

    result = _multiply(left, right, written, target, dtype, keywords, options)
    if target is not None:
        return target
    as_scalar = result.ndim == 0 and not keeps_array
    return _ufunc.wrap(result, (a, b) if subok else (left, right), as_scalar=as_scalar)


def _leave_to_numpy(a: Any, b: Any, out: Any, keywords: dict[str, Any]) -> Any:
    if out is not None:
        keywords = {**keywords, "out": out}
    return np.matmul(unpacked(a), unpacked(b), **keywords)


def _as_factor(name: str, value: Any) -> Factor:
    if isinstance(value, _native.PackedStorage):
        check_side(name, value)
        return value
    return checked_array(name, value)


def _as_output(out: object) -> Array:
    array = as_output("out", out)
    if not array.flags.writeable:
        raise ValueError("out is read-only.")
    check_in_bounds("out", array)
    return array


def _resolve_dtype(a: Factor, b: Factor, out: Array | None, keywords: dict[str, Any]) -> DType:
    """Return the type in which NumPy would compute, or raise its error."""
    choices = {name: keywords[name] for name in ("casting", "signature") if name in keywords}
    if "dtype" in keywords:
        if "signature" in keywords:
            raise TypeError("cannot specify both 'signature' and 'dtype'")
        if keywords["dtype"] is not None:
            choices["signature"] = (None, None, keywords["dtype"])
    given = (a.dtype, b.dtype, None if out is None else out.dtype)
    return np.matmul.resolve_dtypes(given, **choices)[2]


def _multiply(
    a: Factor,
    b: Factor,
    out: Array | None,
    given_out: object,
    dtype: DType,
    keywords: dict[str, Any],
    options: dict[str, Any],
) -> Array:
    operands = [x for x in (a, b, out) if isinstance(x, np.ndarray)]
    order = _ufunc.resolve_order(keywords.get("order"), operands)
    result_axes = None
    if "axes" in keywords and a.shape and b.shape:
        a_rank, b_rank = min(len(a.shape), 2), min(len(b.shape), 2)
        a_axes, b_axes, result_axes = _ufunc.core_axes(
            keywords["axes"], (a_rank, b_rank, a_rank + b_rank - 2)
        )
        a, b = _ufunc.move_to_end(unpacked(a), a_axes), _ufunc.move_to_end(unpacked(b), b_axes)
        out = None if out is None else _ufunc.move_to_end(out, result_axes)

    stack, core = product_shape(a.shape, b.shape, can_transpose_b=isinstance(b, np.ndarray))
    check_result_size(stack + core, dtype.itemsize)
    inputs = [x for x in (a, b) if isinstance(x, np.ndarray)]
    if out is None:
        result = _ufunc.allocate(stack, core, dtype, order, inputs)
    else:
        out = _align_output(out, stack, core, a.shape, b.shape)
        is_direct = out.shape == stack + core and _can_write_directly(out, dtype, inputs)
        result = out if is_direct else np.empty(stack + core, dtype)
        announce_write(given_out)

    _run(_converted(a, dtype), _converted(b, dtype), result, options)
    if out is not None and result is not out:
        np.copyto(out, result, casting="unsafe")
    if out is None and result_axes:
        return np.moveaxis(result, range(-len(core), 0), result_axes)
    return result


def _align_output(out: Array, stack: Sizes, core: Sizes, a: Sizes, b: Sizes) -> Array:
    """Check that the result broadcasts to `out`, and add any leading axes of size 1 it lacks."""
    shape = stack + core
    aligned = out[(np.newaxis,) * (len(shape) - out.ndim) + (...,)]
    out_stack = aligned.shape[: aligned.ndim - len(core)]
    if aligned.shape[len(out_stack) :] != core or broadcast(stack, out_stack) != out_stack:
        raise ValueError(
            f"out has the non-broadcastable shape {out.shape}: "
            f"the product of a {a} and b {b} has shape {shape}."
        )
    return aligned


def _can_write_directly(out: Array, dtype: DType, inputs: list[Array]) -> bool:
    rounds_once = dtype == np.float32 and name_of(out.dtype) in ("float16", "bfloat16")
    return (
        (out.dtype == dtype or (rounds_once and out.dtype.isnative))
        and aliases_itself(out) is False
        and all(shares_memory(out, x) is False for x in inputs)
    )


def _converted(factor: Factor, dtype: DType) -> Factor:
    """Cast an operand, unless the engine gets the same values by converting as it reads."""
    if is_native(factor.dtype) and np.can_cast(factor.dtype, dtype):
        return factor
    array: Array = unpacked(factor)
    # A broadcast axis is converted once, not once for each repeat.
    distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    return np.broadcast_to(distinct.astype(dtype), array.shape)


def _run(a: Factor, b: Factor, c: Array, options: dict[str, Any]) -> None:
    if _native.run(Rules.MATMUL, a, b, c, **options) is not NotImplemented:
        return
    # A packed operand has no kernel for this partner.
    if _native.run(Rules.MATMUL, unpacked(a), unpacked(b), c, **options) is NotImplemented:
        raise TypeError(f"No kernel multiplies {a.dtype} by {b.dtype} into {c.dtype}.")
