"""The gemm functions. They never convert or copy an operand, and refuse what would need it.

Each body passes `locals()`, which at that point are exactly the arguments.
"""

from typing import Any, Literal, TypeAlias

from numpy.typing import DTypeLike

from gemmkit._dtypes import Rules
from gemmkit._entry import fast_path
from gemmkit._native import Workspace
from gemmkit._validate import FloatRequest, Int8Request, RequantRequest

VectorAxis: TypeAlias = Literal["col", "row"]


@fast_path(Rules.FLOATING)
def gemm(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    conj_a: bool = False,
    conj_b: bool = False,
    threads: int | None = None,
    strict: bool | None = None,
    workspace: Workspace | None = None,
) -> Any:
    """Compute `c = alpha * a @ b + beta * c` and return `c`, which is allocated if omitted.

    `a` and `b` are vectors, matrices, stacks that broadcast, or packed operands, of any strides
    and floating-point types. With `beta=0` the old `c` is never read; with `alpha=0` neither
    `a` nor `b` is. `conj_a` and `conj_b` conjugate an operand as it is read.

    `threads` and `strict` replace the current settings for this call, and `workspace` provides
    its scratch memory. Bad input raises ValueError or TypeError before anything is written.
    """
    return FloatRequest(**locals()).run()


@fast_path(Rules.FLOATING)
def gemm_fused(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    bias: Any = None,
    bias_axis: VectorAxis = "col",
    activation: str | None = None,
    slope: float | None = None,
    low: float | None = None,
    high: float | None = None,
    residual: Any = None,
    alpha: complex = 1,
    beta: complex = 0,
    conj_a: bool = False,
    conj_b: bool = False,
    threads: int | None = None,
    strict: bool | None = None,
    workspace: Workspace | None = None,
) -> Any:
    """Compute `c = activation(alpha * a @ b + beta * c + bias) + residual` in one pass.

    `bias` has one value for each column, or for each row with `bias_axis="row"`. `residual`
    broadcasts to the result. `activation` is "relu", "leaky_relu" (with `slope`, 0.01 if
    omitted), "clamp" (with `low`, `high` or both), "gelu", "gelu_tanh", "silu", "sigmoid" or
    "tanh". All else is as in `gemm`.
    """
    return FloatRequest(**locals()).run()


@fast_path(Rules.INT8)
def gemm_i8(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    alpha: int = 1,
    beta: int = 0,
    threads: int | None = None,
    strict: bool | None = None,
    workspace: Workspace | None = None,
) -> Any:
    """Compute `c = alpha * a @ b + beta * c` for int8 or uint8 operands and an int32 `c`.

    The result is exact, and wraps on overflow. All else is as in `gemm`.
    """
    return Int8Request(**locals()).run()


@fast_path(Rules.REQUANT)
def gemm_i8_requant(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    scale: Any,
    scale_axis: VectorAxis = "col",
    zero_point: int = 0,
    a_zero_point: Any = 0,
    b_zero_point: Any = 0,
    bias: Any = None,
    bias_axis: VectorAxis = "col",
    dtype: DTypeLike | None = None,
    threads: int | None = None,
    strict: bool | None = None,
    workspace: Workspace | None = None,
) -> Any:
    """Compute `c = scale * ((a - a_zero_point) @ (b - b_zero_point) + bias) + zero_point`.

    `a` and `b` are int8 or uint8, `bias` is int32, and their sum is exact in int32. `scale` is a
    number, or has one value for each column (or row, with `scale_axis="row"`), or is a tuple of
    both: (one for each row, one for each column). `a_zero_point` may have one value for each row,
    and `b_zero_point` for each column. A float32 `c` takes the scaled sum as it is. For an int8 or
    uint8 `c` it is rounded, ties to even, moved by `zero_point` and clamped. An omitted `c` has
    type `dtype`, by default int8.
    """
    return RequantRequest(**locals()).run()
