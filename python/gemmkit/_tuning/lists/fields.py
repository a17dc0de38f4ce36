"""From names and values as people spell them to a Shape."""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

from gemmkit._dtypes import BYTES, FLOATS
from gemmkit._text import TRUTHS, plain, read_pairs, suggestion
from gemmkit._tuning.lists.dialects import ALIASES, translate
from gemmkit._tuning.shape import DTYPES, FLAGS, SHORT_DTYPES, NoKernelError, Shape
from gemmkit._values import listed

_TYPES = {spec.name: spec.type for spec in dataclasses.fields(Shape)}
# `alpha` and `use_fast_acc` are in the lists that are written for GPUs, and decide no plan.
NAMES = (*_TYPES, "dtype", "dtype_acc", "dtype_d", "alpha", "use_fast_acc")
_PLAIN_NAMES = {plain(name): name for name in NAMES} | ALIASES
_PLAIN_NAMES |= {"batch": "batch_count", "batchsize": "batch_count", "calls": "count"}
_DTYPE_NAMES = {
    **{name: name for name in DTYPES},
    **SHORT_DTYPES,
    **{f"s{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **dict.fromkeys(("h", "half", "fp16"), "float16"),
    **dict.fromkeys(("s", "single", "float", "fp32"), "float32"),
    **dict.fromkeys(("d", "double", "fp64"), "float64"),
    **dict.fromkeys(("c", "cfloat", "cf32", "f32_c"), "complex64"),
    **dict.fromkeys(("z", "cdouble", "cf64", "f64_c"), "complex128"),
}
_DTYPE_AFFIXES = re.compile(r"^(torch|numpy|np|jnp)\.|^c_|_r$")
_WITHOUT_KERNEL = re.compile(
    r"\w{0,30}e\dm\d\w{0,30}|(b?fp?|mxfp|nvfp|float)[468](_\w+)?|([suib]|u?int)[124]|c?[tx]f32"
    r"|cb?f16|b?f16_c|complex32"
)
# Unknown names that may change a product: with any value, or with one that is not off.
_ABOUT_MEMORY = re.compile(
    r"trans(?!f|la|ac|it|m)|layout|major|order$|stride|^ld|dtype|precision|batch|uplo|^side$|^diag$"
)
_ABOUT_OPTIONS = re.compile(r"bias|activ|epilog|beta|conj|spars|group|quant|scale|zeropoint|packed")
_ABOUT_THE_GPU = re.compile(r"raster|stagger|runtimeinput|(bias|scale)(type|source)")
_PADDING = " \t\n'\""
_OFF = ("", "none", *(text for text, truth in TRUTHS.items() if not truth))
_NUMBER = re.compile(r"[+-]?([0-9]{1,30}([.,][0-9]{0,30})?|[.,][0-9]{1,30})(e[+-]?[0-9]{1,2})?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([, '\u2019_])[0-9]{3}(\1[0-9]{3}){0,6}")


@lru_cache(maxsize=1024)
def field_name(spelling: str) -> str | None:
    is_type_of_d = re.search(r"^\W*d[ _-]type\W*$", spelling.lower())  # And not `dtype`.
    return "d_type" if is_type_of_d else _PLAIN_NAMES.get(plain(spelling))


def unknown_names(*spellings: str) -> str:
    shown = ", ".join(f"{spelling!r:.40}" for spelling in spellings)
    hint = suggestion(NAMES, *map(str.lower, spellings))
    return f"{shown} {'is no field' if len(spellings) == 1 else 'are no fields'} of a shape.{hint}"


def check_harmless(spelling: str, text: str) -> None:
    """Refuse an unknown field that would make this another product if it were left out."""
    name = plain(spelling)
    value = _DTYPE_AFFIXES.sub("", text.strip().lower())
    is_type = (len(value) > 1 and value in _DTYPE_NAMES) or _WITHOUT_KERNEL.fullmatch(value)
    is_option = value not in _OFF and _ABOUT_OPTIONS.search(name)
    is_doubtful = is_type or is_option or (value and _ABOUT_MEMORY.search(name))
    if is_doubtful and not _ABOUT_THE_GPU.match(name):
        raise ValueError(
            f"{unknown_names(spelling.strip())} Its value {text.strip()!r:.40} may change the "
            "product, so rename it to a field or remove it."
        )


def _number(name: str, text: str) -> Decimal:
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"{name} must be a number, not {text!r:.40}.")
    return Decimal(text.replace(",", "."))


def _integer(name: str, text: str) -> int:
    if text.isascii() and text.isdigit() and len(text) < 30:
        return int(text)
    if re.fullmatch(r"[1-9][0-9]{0,2}[.,]000", text):
        raise ValueError(
            f"{name} is {text!r}, which may mean {text[:-4]} or {text[:-4]}000. Write plain digits."
        )
    if grouped := _GROUPED.fullmatch(text):
        return int(text.replace(grouped[1], ""))
    if not _NUMBER.fullmatch(text) or (value := _number(name, text)) != int(value):
        raise ValueError(f"{name} must be a whole number in plain digits, not {text!r:.40}.")
    return int(value)


def _value(name: str, text: str) -> Any:
    if name.startswith("dtype"):
        if (bare := _DTYPE_AFFIXES.sub("", text)) not in _DTYPE_NAMES:
            kind = NoKernelError if _WITHOUT_KERNEL.fullmatch(bare) else ValueError
            raise kind(f"{name} is {text!r:.40}, but must be {listed(DTYPES)}.")
        return _DTYPE_NAMES[bare]
    if name in FLAGS:
        if text not in TRUTHS and not _NUMBER.fullmatch(text):
            raise ValueError(f"{name} must be 0 or 1, not {text!r:.40}.")
        return TRUTHS[text] if text in TRUTHS else _number(name, text) != 0
    if name == "seconds":
        return float(_number(name, text))
    if _TYPES.get(name) is int:
        return _integer(name, text)
    if name == "bias" and TRUTHS.get(text):  # As a linear layer has it.
        return "col"
    return "" if text in _OFF else text


def _settle_types(values: dict[str, Any]) -> None:
    """Leave dtype_a, dtype_b and dtype_c. A GPU's D is the result, which here replaces C."""
    common = values.pop("dtype", "")
    result = values.pop("dtype_d", "")
    given_c = values.get("dtype_c")
    if result and given_c and result != given_c and values.get("beta"):
        raise NoKernelError(
            f"with beta, dtype_c ({given_c}) and dtype_d ({result}) must be the same."
        )
    values.setdefault("dtype_b", common)
    is_int8 = values.setdefault("dtype_a", common) in BYTES
    values["dtype_c"] = result or given_c or ("" if is_int8 else common)


def _check_accumulator(shape: Shape, wanted: str) -> None:
    c = shape.dtype_c
    used = "float32" if c in FLOATS[:3] else c
    if shape.scale or c not in FLOATS:
        used = "int64" if c.endswith("64") else "int32"
    if wanted not in (used, c) and (used, wanted) not in (("float32", x) for x in FLOATS[:2]):
        raise NoKernelError(f"dtype_acc is {wanted}, but gemmkit sums a {c} result in {used}.")


def named(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The known fields. Refuse one that is given twice with different values."""
    texts: dict[str, str] = {}
    for spelling, text in pairs:
        if (name := field_name(spelling)) and texts.setdefault(name, text) != text:
            raise ValueError(f"{name} is given twice, as {texts[name]!r:.40} and {text!r:.40}.")
    return texts


def read_fields(text: str) -> dict[str, str]:
    """Those of a line that gemmkit wrote, in which an unknown name is a mistake."""
    pairs = list(read_pairs(text))
    if unknown := [name for name, _ in pairs if not field_name(name)]:
        raise ValueError(unknown_names(unknown[0]))
    return named(pairs)


def sizes_of(pairs: Iterable[tuple[str, str]]) -> tuple[int, ...] | None:
    """A row's m, n and k, if it has them all as whole numbers."""
    texts = {field_name(spelling): text for spelling, text in pairs}
    try:
        return tuple(_integer(name, texts.get(name, "").strip(_PADDING).lower()) for name in "mnk")
    except ValueError:
        return None


def _settle_as_rocblas(values: dict[str, Any]) -> None:
    """BLAS allows an empty product, and rocblas-bench raises a small leading dimension."""
    if 0 in (values.get(name) for name in ("m", "n", "k", "batch_count")):
        raise NoKernelError("the product is empty.")
    for name, letter, sides in zip(
        ("lda", "ldb", "ldc"), values["layout"], ("mk", "kn", "mn"), strict=False
    ):
        if values.get(name, 0) < values[sides[letter == "t"]]:
            values[name] = 0


def make_shape(texts: Mapping[str, str], *, is_rocblas: bool = False) -> Shape:
    """The keys come from `field_name`. An empty value counts as none."""
    cleaned = {name: x for name, text in texts.items() if (x := text.strip(_PADDING).lower())}
    translate(cleaned, is_rocblas)
    values = {name: _value(name, text) for name, text in cleaned.items()}
    if missing := [name for name in "mnk" if name not in values]:
        raise ValueError(f"there is no value for {', '.join(missing)}.")
    if is_rocblas:
        _settle_as_rocblas(values)
    _settle_types(values)
    shape = Shape(**{name: value for name, value in values.items() if name in _TYPES})
    if "dtype_acc" in values:
        _check_accumulator(shape, values["dtype_acc"])
    return shape
