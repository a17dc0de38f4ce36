"""Products of chunked Dask arrays, with bits that do not depend on the cluster."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

try:
    import dask.array as da
    from dask.base import tokenize
    from dask.highlevelgraph import HighLevelGraph
except ImportError as error:
    raise ImportError("gemmkit.dask needs Dask, which gemmkit's `dask` extra installs.") from error

import gemmkit
from gemmkit._arrays import Array
from gemmkit._broadcast import product_shape
from gemmkit._dtypes import FLOATS, INTEGERS, DType, check_dtype, promoted
from gemmkit._settings import KNOBS
from gemmkit._ufunc import takes_over
from gemmkit._values import check_call_options, type_name

__all__ = ["matmul"]

_STRICT_CHUNK = 256  # Part of strict mode's definition.

# A result of fewer blocks than this gets several sums side by side, to keep a cluster busy.
_MIN_PARALLEL_SUMS = 16


class _Recipe(NamedTuple):
    """The caller's settings, which a worker uses in place of its own."""

    sum_dtype: DType
    strict: bool
    threads: int
    knobs: tuple[tuple[str, int], ...]


def _check_dense(label: str, block: Any) -> Any:
    """Refuse a block that means more than its values: a mask, sparsity, units or a device."""
    if takes_over(block) or not hasattr(block, "__array__"):
        raise TypeError(
            f"{label} has chunks of type {type_name(block)}, but gemmkit.dask multiplies only "
            "plain dense arrays. Convert the chunks, or use dask.array.matmul."
        )
    return block


def _add_product(recipe: _Recipe, a: Array, b: Array, earlier: Array | None = None) -> Array:
    """Return `earlier + a @ b`. The arguments stay as they are, since a task may run again."""
    if not recipe.strict:
        # Layout can change the bits, and Dask changes it when it moves a block between workers.
        a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)
    options: dict[str, Any] = {"strict": recipe.strict, "threads": recipe.threads}
    total: Array
    with gemmkit.tuning.override(**dict(recipe.knobs)):
        if recipe.sum_dtype.kind in "fc":
            empty = np.empty((a.shape[0], b.shape[1]), recipe.sum_dtype)
            total = empty if earlier is None else earlier.copy()
            gemmkit.gemm(a, b, total, beta=int(earlier is not None), **options)
        else:
            total = gemmkit.matmul(a, b, **options)
            if earlier is not None:
                total += earlier
    return total


def _finish(dtype: DType, first: Array, *others: Array) -> Array:
    return sum(others, first).astype(dtype, copy=False)


def _depth_chunks(a: Any, b: Any, strict: bool) -> tuple[int, ...]:
    """Cut k wherever either operand is cut, rounded down in strict mode to its own chunks."""
    depth = a.shape[1]
    cuts = {int(cut) for chunks in (a.chunks[1], b.chunks[0]) for cut in np.cumsum(chunks)}
    if strict:
        cuts = {cut - cut % _STRICT_CHUNK for cut in cuts - {depth}}
    return tuple(end - start for start, end in pairwise(sorted({0, depth, *cuts})))


def _as_dask(label: str, value: Any) -> Any:
    operand = da.asarray(value)
    _check_dense(label, operand._meta)
    if operand.ndim not in (1, 2):
        raise ValueError(f"{label} must be a matrix or a vector, not of shape {operand.shape}.")
    if np.isnan(operand.shape).any():
        raise ValueError(f"{label} has unknown chunk sizes. Call its compute_chunk_sizes().")
    check_dtype(label, operand.dtype, FLOATS + INTEGERS)
    # `_meta` is only Dask's guess, so the blocks are checked too, before any are joined.
    return operand.map_blocks(partial(_check_dense, label), meta=operand._meta)


def _as_matrices(a: Any, b: Any, sum_dtype: DType, strict: bool) -> tuple[Any, Any]:
    a, b = (a[None, :] if a.ndim == 1 else a), (b[:, None] if b.ndim == 1 else b)
    if sum_dtype.kind in "fc":  # gemm takes no integers.
        a, b = (x if x.dtype.name in FLOATS else x.astype(sum_dtype) for x in (a, b))
    chunks = _depth_chunks(a, b, strict)
    return a.rechunk({1: chunks}), b.rechunk({0: chunks})


def _build_graph(name: str, a: Any, b: Any, dtype: DType, recipe: _Recipe) -> dict[Any, Any]:
    (rows, steps), columns = a.numblocks, b.numblocks[1]
    sums = 1 if recipe.strict else min(steps, -(-_MIN_PARALLEL_SUMS // (rows * columns)))
    bounds = [steps * part // sums for part in range(sums + 1)]
    add_product, finish = partial(_add_product, recipe), partial(_finish, dtype)
    graph: dict[Any, Any] = {}
    for i, j in np.ndindex(rows, columns):
        totals: list[Any] = []
        for start, stop in pairwise(bounds):
            earlier: list[Any] = []
            for step in range(start, stop):
                key = (f"sum-{name}", i, j, step)
                graph[key] = (add_product, (a.name, i, step), (b.name, step, j), *earlier)
                earlier = [key]
            totals += earlier
        graph[name, i, j] = (finish, *totals)
    return graph


def matmul(a: Any, b: Any, *, strict: bool | None = None, threads: int = 1) -> Any:
    """Return the lazy product of two Dask matrices or vectors, with gemmkit on every block.

    Blocks are added along k in an order that the chunks alone decide. In strict mode the result
    has the bits of `gemmkit.matmul`, whatever the chunks. `strict` defaults to the caller's
    setting. Each task uses `threads` threads: one, because Dask runs a task on every core.
    """
    a, b = _as_dask("a", a), _as_dask("b", b)
    product_shape(a.shape, b.shape)
    options = check_call_options(threads, strict)
    dtype = promoted(a.dtype, b.dtype)
    if 0 in a.shape + b.shape:  # Dask does not rechunk every empty array.
        return da.zeros(
            a.shape[:-1] + b.shape[1:], chunks=a.chunks[:-1] + b.chunks[1:], dtype=dtype
        )
    settings = gemmkit.info()
    recipe = _Recipe(
        sum_dtype=np.dtype(np.float32) if dtype == np.float16 else dtype,
        strict=settings["strict"] if strict is None else options["strict"],
        threads=options["threads"],
        knobs=tuple(item for item in settings["knobs"].items() if KNOBS[item[0]].changes_bits),
    )

    left, right = _as_matrices(a, b, recipe.sum_dtype, recipe.strict)
    name = f"gemmkit-matmul-{tokenize(left, right, dtype, *recipe)}"
    tasks = _build_graph(name, left, right, dtype, recipe)
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=[left, right])
    result = da.Array(graph, name, (left.chunks[0], right.chunks[1]), meta=np.empty((0, 0), dtype))
    return result[0 if a.ndim == 1 else slice(None), 0 if b.ndim == 1 else slice(None)]
