"""numpy.einsum. csrc/bindings/api/einsum.cpp reads a call, and csrc/composite/ computes it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gemmkit import _native
from gemmkit._arrays import unpacked
from gemmkit._memory import checked_array
from gemmkit._native import Workspace
from gemmkit._ufunc import takes_over
from gemmkit._values import check_call_options


def einsum(
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
    optimize: Any = False,
    threads: int | None = None,
    strict: bool | None = None,
    workspace: Workspace | None = None,
) -> Any:
    """Return the Einstein sum of the operands, as `numpy.einsum` defines it.

    Operands are multiplied two at a time, in the order of `optimize` if that is a path from
    `numpy.einsum_path`, and otherwise in one of gemmkit's choice. NumPy handles an expression with
    no contraction, such as a transpose or a trace. `threads`, `strict` and `workspace` are as in
    `gemm`.
    """
    result = _native.einsum(
        operands, out, dtype, order, casting, optimize, threads, strict, workspace
    )
    if result is not NotImplemented:
        return result
    options = check_call_options(threads, strict, workspace)
    arguments = list(map(unpacked, operands))
    keywords = {"out": out, "dtype": dtype, "order": order, "casting": casting}
    if not any(takes_over(x, "__array_function__") for x in (*arguments, out)):
        has_string = bool(operands) and isinstance(operands[0], str | bytes)
        places = range(1, len(operands)) if has_string else range(0, len(operands) - 1, 2)
        for number, place in enumerate(places):
            arguments[place] = checked_array(f"operand {number}", arguments[place])
        if not has_string:
            arguments = [tuple(x) if isinstance(x, Iterator) else x for x in arguments]
        written = checked_array("out", out) if isinstance(out, np.ndarray) else out
        path = _read_path(optimize, len(places))
        result = _native.einsum(
            tuple(arguments), written, dtype, order, casting, path, *options.values()
        )
        if result is not NotImplemented:
            return result if out is None else out
    return np.einsum(*arguments, **keywords, optimize=optimize)


def _read_path(optimize: Any, count: int) -> list[Any] | bool:
    """Return an explicit path in plain lists and integers, or else whether `optimize` is on."""
    if optimize is None or isinstance(optimize, bool):
        return optimize is not False
    if isinstance(optimize, str) or not (len(optimize) and optimize[0] == "einsum_path"):
        np.einsum_path("i,i,i", [0], [0], [0], optimize=optimize)  # Raises for an unknown kind.
        return True
    steps = []
    for step in optimize[1:]:
        places = sorted(map(int, step))
        if not places or places[0] < 0 or places[-1] >= count or len(set(places)) < len(places):
            raise ValueError(f"The path's step {step} does not fit {count} operands.")
        count -= len(places) - 1
        steps.append(places)
    if count != 1:
        raise ValueError(f"The path leaves {count} operands, and not one.")
    return ["einsum_path", *steps]
