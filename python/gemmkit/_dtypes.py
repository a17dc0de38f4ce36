"""Which element types go together, by the table of csrc/core/type_rules.h."""

import enum
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gemmkit import _native
from gemmkit._values import listed

DType: TypeAlias = np.dtype[Any]

FLOATS = ("float16", "bfloat16", "float32", "float64", "complex64", "complex128")
BYTES = ("int8", "uint8")
INTEGERS = ("bool", *BYTES, "int16", "uint16", "int32", "uint32", "int64", "uint64")
# The codes of the loops of np.matmul that gemmkit has a kernel for.
LOOP_TYPES = "?bBhHiIlLqQefdFD"


class Rules(enum.IntEnum):
    """Whose rules for types a call follows, in the native order."""

    MATMUL = 0
    FLOATING = 1
    INT8 = 2
    REQUANT = 3


class TypeRule(NamedTuple):
    """The types of c, of a and b, and of a bias or a residual, in the order that errors list."""

    results: tuple[str, ...]
    factors: tuple[str, ...]
    addends: tuple[str, ...]


@lru_cache
def type_rule(rules: Rules, c: str = "") -> TypeRule:
    """Return the types that go with this result, or with any. Each is empty if there are none."""
    rows = [row for own, *row in _native.TYPE_RULES if own == rules and (not c or c in row[0])]
    columns = ({name for row in rows for name in row[place]} for place in range(3))
    return TypeRule(*(tuple(x for x in INTEGERS + FLOATS if x in names) for names in columns))


@lru_cache(maxsize=64)
def name_of(dtype: DType) -> str:
    """Return `dtype.name`, which NumPy takes microseconds to work out."""
    return dtype.name


def check_dtype(name: str, dtype: DType, supported: tuple[str, ...], hint: str = "") -> None:
    if name_of(dtype) not in supported:
        raise TypeError(f"{name} has dtype {dtype.name}, but must be {listed(supported)}.{hint}")
    if not dtype.isnative:
        raise TypeError(f"{name} has dtype {dtype.str}, which is not in native byte order.")


def accumulator_holds(c: str, name: str) -> bool:
    """Tell whether the sums of a floating-point result hold every value of an input's type."""
    return name in type_rule(Rules.FLOATING, c).factors


def check_widens(name: str, dtype: DType, c: DType) -> None:
    """Raise TypeError unless an input can enter a product of type `c` without being rounded."""
    supported = type_rule(Rules.FLOATING, name_of(c)).factors
    if name_of(dtype) not in supported:
        raise TypeError(
            f"{name} has dtype {dtype.name}, but for a {c.name} result "
            f"it must be {listed(supported)}."
        )
    check_dtype(name, dtype, supported)


def promoted(a: DType, b: DType) -> DType:
    """Return the type that np.matmul gives."""
    return np.matmul.resolve_dtypes((a, b, None))[2]


def is_native(dtype: DType) -> bool:
    """Tell whether the engine reads and writes this type."""
    return dtype.isnative and name_of(dtype) in FLOATS + INTEGERS
