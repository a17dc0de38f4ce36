from collections.abc import Callable
from types import NotImplementedType
from typing import Any, Literal, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

VERSION: str
ACTIVATIONS: tuple[str, ...]
ROUTES: tuple[str, ...]
FORMS: tuple[str, ...]
FORCED_FIELDS: tuple[str, ...]
KNOBS: tuple[tuple[str, int, int, int, bool, str], ...]
MOST_THREADS: int
GROUP_STEP: int
THREADS_SETTING: int
STRICT_SETTING: int
UNSET: int

@final
class Workspace:
    def __new__(cls) -> Self: ...
    @property
    def nbytes(self) -> int: ...

@final
class FastFunction:
    def __new__(
        cls, function: Callable[..., Any], rules: int, keywords: tuple[str, ...], /
    ) -> Self: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def _try_fast_path(self, *args: Any, **kwargs: Any) -> Any: ...

class PackedStorage:
    def __new__(
        cls,
        values: NDArray[Any],
        is_lhs: bool,
        scales: NDArray[np.float32] | None = None,
        bits: int = 0,
        group: int = 0,
        /,
    ) -> Self: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def side(self) -> Literal["lhs", "rhs"]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def _bits(self) -> int: ...
    @property
    def _group(self) -> int: ...
    def _unpack_into(self, values: NDArray[Any], scales: NDArray[Any] | None = None, /) -> None: ...

class KeptPlan:
    def __new__(
        cls,
        rules: int,
        a: object,
        b: object,
        c: object,
        options: dict[str, Any],
        /,
    ) -> Self: ...
    def __call__(
        self,
        a: Any,
        b: Any,
        /,
        c: Any = None,
        *,
        alpha: complex = ...,
        beta: complex = ...,
        bias: Any = ...,
        residual: Any = ...,
        scale: Any = ...,
        workspace: Workspace | None = ...,
    ) -> Any: ...
    def as_dict(self) -> dict[str, Any]: ...
    def _run(self, a: object, b: object, c: object, /, **options: Any) -> Any: ...

def run(rules: int, a: object, b: object, c: object, /, **options: Any) -> Any: ...
def run_unchecked(*args: Any) -> NotImplementedType | None: ...
def run_batched(
    a: tuple[Any, ...],
    b: tuple[Any, ...],
    c: tuple[Any, ...],
    alpha: tuple[Any, ...],
    beta: tuple[Any, ...],
    options: dict[str, Any],
    validated: bool,
    /,
) -> list[Any]: ...
def visit_doubtful_pairs(
    a: tuple[Any, ...], b: tuple[Any, ...], c: tuple[Any, ...], visit: Callable[[int, int], None], /
) -> None: ...
def exchange_forced(choices: dict[str, int], /) -> dict[str, int]: ...
def get_setting(setting: int, /) -> int: ...
def set_setting(setting: int, value: int, /) -> None: ...
def set_default(setting: int, value: int, /) -> None: ...
def exchange_override(setting: int, value: int, /) -> int: ...
def describe_machine() -> dict[str, Any]: ...
def buffer_bounds(array: NDArray[Any], /) -> tuple[int, int] | None: ...
def is_in_bounds(array: NDArray[Any], /) -> bool: ...
def set_main_thread(identifier: int, /) -> None: ...
def allocation_count() -> int: ...
def pool_thread_count() -> int: ...
