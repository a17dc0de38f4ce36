"""Many products of different shapes in one call."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gemmkit import _native
from gemmkit._dlpack import announce_write
from gemmkit._memory import check_disjoint
from gemmkit._native import Workspace
from gemmkit._validate import FloatRequest
from gemmkit._values import check_call_options, check_flag, type_name

_LIST_NAMES = ("a_list", "b_list", "c_list")


def _as_tuple(name: str, items: Any, count: int | None = None) -> tuple[Any, ...]:
    try:
        iterator = iter(items)
    except TypeError:
        raise TypeError(f"{name} must be a sequence, not {type_name(items)}.") from None
    values = tuple(iterator)
    if count is not None and len(values) != count:
        raise ValueError(f"a_list has length {count} but {name} has length {len(values)}.")
    return values


def _one_each(name: str, value: Any, count: int) -> tuple[Any, ...]:
    is_sequence = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
    return _as_tuple(name, value, count) if is_sequence else (value,) * count


def gemm_batched(
    a_list: Iterable[Any],
    b_list: Iterable[Any],
    c_list: Iterable[Any] | None = None,
    *,
    alpha: complex | Sequence[complex] | np.ndarray[Any, Any] = 1,
    beta: complex | Sequence[complex] | np.ndarray[Any, Any] = 0,
    conj_a: bool = False,
    conj_b: bool = False,
    threads: int | None = None,
    strict: bool | None = None,
    workspace: Workspace | None = None,
) -> list[Any]:
    """Run `gemm` on each triple, sharing the products among the threads; return the list of c's.

    Shapes and types may differ from one product to the next. `alpha` and `beta` are numbers, or
    have one for each product. No c may share memory with any other operand of the batch.
    """
    a_items = _as_tuple("a_list", a_list)
    count = len(a_items)
    columns = (
        a_items,
        _as_tuple("b_list", b_list, count),
        (None,) * count if c_list is None else _as_tuple("c_list", c_list, count),
        _one_each("alpha", alpha, count),
        _one_each("beta", beta, count),
    )
    options = check_call_options(threads, strict, workspace)
    options.update(conj_a=check_flag("conj_a", conj_a), conj_b=check_flag("conj_b", conj_b))
    results = _native.run_batched(*columns, options, False)
    return _validate_and_run(columns, options) if results is NotImplemented else results


def _validate_and_run(columns: Sequence[tuple[Any, ...]], options: dict[str, Any]) -> list[Any]:
    requests = []
    for index, (a, b, c, alpha, beta) in enumerate(zip(*columns, strict=True)):
        try:
            requests.append(FloatRequest(a, b, c, alpha=alpha, beta=beta, **options))
        except (TypeError, ValueError) as error:
            raise type(error)(f"Product {index}: {error}") from None
    a, b, c, alpha, beta = zip(
        *((r.a, r.b, r.c, r.options["alpha"], r.options["beta"]) for r in requests), strict=True
    )

    def named(position: int) -> tuple[str, Any]:
        column, index = divmod(position, len(requests))
        return f"{_LIST_NAMES[column]}[{index}]", (a, b, c)[column][index]

    _native.visit_doubtful_pairs(a, b, c, lambda i, j: check_disjoint(*named(i), *named(j)))
    for output in columns[2]:
        announce_write(output)
    results = _native.run_batched(a, b, c, alpha, beta, options, True)
    if results is NotImplemented:
        index, request = next(
            (index, r)
            for index, r in enumerate(requests)
            if _native.KeptPlan(r.rules, r.a, r.b, r.c, r.options, False) is NotImplemented
        )
        raise TypeError(f"Product {index}: {request.lack_of_kernel()}")
    return [request.finish(result) for request, result in zip(requests, results, strict=True)]
