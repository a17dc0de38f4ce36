"""How DeepBench, rocblas-bench and the CUTLASS profiler describe a product."""

import re

from gemmkit._text import TRUTHS, plain
from gemmkit._tuning.shape import NoKernelError

# Their names, as `plain` spells them. Those that are no field of a Shape are for `translate`.
ALIASES = {
    **{name: name for name in ("a", "b", "c", "d", "ldd", "order", "function")},
    **{f"stride{x}": f"stride_{x}" for x in "abcd"},
    **{f"{x}type": f"dtype_{x}" for x in "abc"},
    **{form.format(x): f"layout_{x}" for x in "abcd" for form in ("layout{}", "{}layout")},
    **{
        form.format(x): f"trans_{x}"
        for x in "ab"
        for form in ("trans{}", "transpose{}", "{}trans", "{}transpose", "{}t", "t{}")
    },
    **dict.fromkeys(("precision", "datatype"), "dtype"),
    **dict.fromkeys(("computetype", "accum", "accumulatortype"), "dtype_acc"),
    **dict.fromkeys(("rocblasfunction", "operationkind"), "function"),
    "activationtype": "activation",
    "callcount": "count",
}
_GEMM = re.compile(r"(?:\w+blas_)?([hsdcz]?)gemm(?:_strided)?(?:_batched)?(?:_ex)?(?:_64)?|matmul")
_TRANSPOSES = TRUTHS | {"n": 0, "notrans": 0, "t": 1, "trans": 1, "c": 1, "conjtrans": 1}
_ORDERS = {
    **dict.fromkeys(("t", "r", "row", "rowmajor"), "t"),
    **dict.fromkeys(("n", "col", "column", "colmajor", "columnmajor"), "n"),
}


def _letter(name: str, text: str) -> str:
    if plain(text) not in _ORDERS:
        raise ValueError(f"{name} must be row or column, not {text!r:.40}.")
    return _ORDERS[plain(text)]


def _layout(texts: dict[str, str]) -> str:
    """A BLAS stores by columns, so an operand that it does not transpose is column-major."""
    default = "n" if texts.keys() & {"trans_a", "trans_b"} else "t"
    usual = _letter("order", texts.get("order", default))
    letters = ""
    for x in "abc":
        if (transposes := _TRANSPOSES.get(plain(texts.get(f"trans_{x}", "n")))) is None:
            raise ValueError(f"trans_{x} must be N, T or C, not {texts[f'trans_{x}']!r:.40}.")
        letter = _letter(f"the layout of {x.upper()}", texts.get(f"layout_{x}", usual))
        letters += {"n": "t", "t": "n"}[letter] if transposes else letter
    return letters


def translate(texts: dict[str, str], is_rocblas: bool) -> None:
    """Add the fields of a Shape that these lower-case values imply."""
    gemm = _GEMM.fullmatch(function := texts.get("function", "gemm"))
    # The tools log other routines too. In a list of one's own, `function` may be any label.
    if not gemm and (is_rocblas or "a" in texts or not texts.keys() >= set("mnk")):
        raise NoKernelError(f"{function!r:.40} is no matrix product.")
    if gemm and gemm[1]:
        texts.setdefault("dtype", gemm[1])
    if "d_type" in texts:  # Some outputs name no other type.
        texts.setdefault("dtype", texts.setdefault("dtype_d", texts["d_type"]))
    for x in sorted(texts.keys() & set("abcd")):
        dtype, has_colon, texts[f"layout_{x}"] = texts[x].partition(":")
        if not has_colon:
            raise ValueError(
                f"{x.upper()} must be a type and an order, like f16:row, not {dtype!r:.40}."
            )
        texts.update({} if dtype == "void" else {f"dtype_{x}": dtype})
    # A GPU's D is the result, which here takes the place of C.
    texts.update({f"{x}c": texts[f"{x}d"] for x in ("ld", "layout_") if f"{x}d" in texts})
    if plain(texts.get("layout", "")) in _ORDERS:
        texts["order"] = texts.pop("layout")
    implies_layout = any(name.startswith(("trans_", "layout_", "order")) for name in texts)
    if implies_layout and texts.setdefault("layout", layout := _layout(texts)) != layout:
        raise ValueError(f"layout is {texts['layout']!r:.40}, but other fields imply {layout!r}.")
    shared = [x for x in "ab" if texts.get(f"stride_{x}") == "0"]
    if len(shared) == 1:  # Two zeros are strides that were never set.
        texts.setdefault("broadcast", shared[0])
