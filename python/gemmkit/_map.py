"""A product whose finished rows pass through a compiled function of the user's."""

import ctypes
from typing import Any

from gemmkit import _native
from gemmkit._dlpack import announce_write
from gemmkit._dtypes import Rules
from gemmkit._validate import FloatRequest
from gemmkit._values import check_integer, type_name

_SIGNATURE = "void (T *values, int64_t count, int64_t row, int64_t col, void *context)"
_POINTERS = (ctypes.c_void_p, ctypes.c_char_p, ctypes._Pointer)
_CAPSULE_INTEGERS = (
    "int64_t",
    "long long",
    "longlong",
    "intptr_t",
    "npy_intp",
    "ptrdiff_t",
    "ssize_t",
)
_CAPSULE_INTEGERS += ("long",) * (ctypes.sizeof(ctypes.c_long) == 8)  # type: ignore[assignment]


def gemm_map(
    a: Any, b: Any, c: Any = None, *, function: Any, context: int | None = None, **options: Any
) -> Any:
    """Compute `gemm_fused(a, b, c, **options)`, and pass its rows through a C function.

    `function` is a ctypes function, a Numba `cfunc` or a SciPy `LowLevelCallable` of the type
    `void (T *values, int64_t count, int64_t row, int64_t col, void *context)`, where T is the type
    of `c`. It gets every element exactly once, while that is in the cache, and may change it. Rows
    are counted on through a stack. Several threads may call it at once. `context` is an address.
    An exception in it stops the product, and is raised here.
    """
    for name in options:
        if name not in _native.OPTIONS[Rules.FLOATING]:
            raise TypeError(f"gemm_map() got an unexpected keyword argument {name!r}")
    address, own_context = _open(function)
    if context is not None:
        own_context = check_integer("context", context, 0, 2**64 - 1)
    request = FloatRequest(a, b, c, **options)
    _check_element(function, request.dtype.itemsize // (1 + (request.dtype.kind == "c")))
    announce_write(c)
    operands = request.a, request.b, request.c
    return request.finish(_native.run_mapped(address, own_context, *operands, **request.options))


def _pointer_of(function: Any) -> Any:
    """Numba's cfunc has a ctypes function too."""
    return function if isinstance(function, ctypes._CFuncPtr) else getattr(function, "ctypes", None)  # type: ignore[attr-defined]


def _open(function: Any) -> tuple[int, int]:
    """Return the addresses of a function and of its context."""
    if isinstance(function, tuple) and hasattr(function, "signature"):
        name, address, context = _native.open_capsule(tuple.__getitem__(function, 0))
        words = [x.strip() for x in (name or "").partition("(")[2].rstrip(")").split(",")]
        fits = len(words) == 5 and words[0].endswith("*") and words[4].endswith("*")
        fits = fits and all(x in _CAPSULE_INTEGERS for x in words[1:4])
    elif isinstance(pointer := _pointer_of(function), ctypes._CFuncPtr):  # type: ignore[attr-defined]
        address, context = ctypes.cast(pointer, ctypes.c_void_p).value or 0, 0
        types = pointer.argtypes  # None for a function of a library, unless somebody has set them.
        fits = types is None or (
            len(types) == 5
            and all(issubclass(x, _POINTERS) for x in (types[0], types[4]))
            and all(x in (ctypes.c_int64, ctypes.c_uint64) for x in types[1:4])
        )
    else:
        raise TypeError(
            "function must be a ctypes function, a Numba cfunc or a LowLevelCallable, "
            f"not {type_name(function)}."
        )
    if not fits:
        raise TypeError(f"function must have the type {_SIGNATURE}.")
    if not address:
        raise ValueError("function is a null pointer.")
    return address, context


def _check_element(function: Any, part_size: int) -> None:
    """A function for double would write past a piece of float32."""
    pointer = _pointer_of(getattr(function, "function", function))
    element = getattr((getattr(pointer, "argtypes", None) or [None])[0], "_type_", None)
    if element in (ctypes.c_float, ctypes.c_double) and ctypes.sizeof(element) != part_size:
        raise TypeError(
            f"function takes {element.__name__} values, which is not the result's type."
        )
