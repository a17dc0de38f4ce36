"""A product without its memory: sizes, layout, types and options."""

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from gemmkit import _native
from gemmkit._dtypes import BYTES, FLOATS, INTEGERS
from gemmkit._text import spell
from gemmkit._tuning.arguments import OPTIONS, why_refused
from gemmkit._values import check_choice, check_flag, check_integer, check_real, type_name

DTYPES = FLOATS + INTEGERS
SHORT_DTYPES = {
    name.replace("float", "f")
    .replace("complex", "c")
    .replace("uint", "u")
    .replace("int", "i"): name
    for name in DTYPES
}
# Of one operand in elements, and of m * n * k * batch_count: no size in bytes can then overflow.
_MAX_ELEMENTS = 1 << 48
_MAX_WORK = 1 << 62
_MAX_CALLS = 1 << 64
_STACK_GAP = 64  # Without one, a stack that shares an operand would be folded into one product.

_CHOICES = {
    "dtype_a": DTYPES,
    "dtype_b": DTYPES,
    "dtype_c": DTYPES,
    "broadcast": ("", "a", "b"),
    "bias": ("", "col", "row"),
    "activation": ("", *_native.ACTIVATIONS),
    "scale": ("", "one", "col", "row", "both"),
    "zero_points": ("", "a", "b", "ab"),
    "zero_point_vectors": ("", "a", "b", "ab"),
    "activations": ("", "int8"),
}
_RANGES = {
    **dict.fromkeys(("m", "n", "k", "batch_count"), (1, _MAX_ELEMENTS)),
    **dict.fromkeys(("lda", "ldb", "ldc", "group"), (0, _MAX_ELEMENTS)),
    "bits": (0, 8),
    "threads": (0, _native.MAX_THREADS),
    "count": (0, _MAX_CALLS),
}
FLAGS = ("symmetric", "beta", "residual", "mapped", "offsets", "strict")
_ALWAYS_STATED = ("m", "n", "k", "layout", "dtype_a", "dtype_b", "dtype_c")

_LAYOUT_WORDS = {"t": "C", "n": "F", "p": "packed", "s": "strided"}
NOTATION = (
    "A shape is [stack*]m x n x k, then the orders of A, B and the result "
    "(C: row-major, F: column-major)."
)


class NoKernelError(ValueError):
    """The product makes sense, but gemmkit does not compute it."""


@dataclass(frozen=True)
class Shape:
    """`batch_count` products of an m x k matrix A and a k x n matrix B.

    `layout` has a letter each for A, B and C: `t` is row-major, `n` column-major, `p` prepacked and
    `s` any other strides. It may also be given as it is printed, like "C/F/C" or "C/packed/C".
    Types that are left out follow from the others. `count` and `seconds` say how often the product
    ran and for how long in all; they take no part in comparisons.
    docs/shapes-files.md describes every field.
    """

    m: int
    n: int
    k: int
    _: KW_ONLY
    batch_count: int = 1
    layout: str = "ttt"
    dtype_a: str = ""
    dtype_b: str = ""
    dtype_c: str = ""
    lda: int = 0
    ldb: int = 0
    ldc: int = 0
    broadcast: str = ""
    symmetric: bool = False
    beta: bool = False
    bias: str = ""
    activation: str = ""
    residual: bool = False
    scale: str = ""
    zero_points: str = ""
    zero_point_vectors: str = ""
    mapped: bool = False
    bits: int = 0
    group: int = 0
    offsets: bool = False
    activations: str = ""
    strict: bool = False
    threads: int = 0
    count: int = field(default=1, compare=False)
    seconds: float = field(default=0.0, compare=False)

    def __post_init__(self) -> None:
        self._complete_types()
        self._check_each_field()
        self._normalise_stack()
        self._set(layout="".join(map(self._normalise_operand, "abc", self.layout)))
        self._check_operands()
        self._check_types()

    @property
    def flops(self) -> int:
        """The arithmetic operations of one call."""
        each = 8 if self.dtype_c.startswith("complex") else 2
        return each * self.batch_count * self.m * self.n * self.k

    def fields(self) -> dict[str, Any]:
        """The sizes, layout and types, and what else is not at its default; no count or time."""
        return {
            spec.name: getattr(self, spec.name)
            for spec in dataclasses.fields(self)
            if spec.compare
            and (spec.name in _ALWAYS_STATED or getattr(self, spec.name) != spec.default)
        }

    def record(self) -> str:
        """The fields as a log or a table spells them."""
        return spell(self.fields())

    def __str__(self) -> str:
        types = [self.dtype_a, self.dtype_b, self.dtype_c]
        stack = f"{self.batch_count}*" if self.batch_count > 1 else ""
        shown = (*_ALWAYS_STATED, "batch_count")
        rest = spell({name: x for name, x in self.fields().items() if name not in shown})
        kind = "/".join(types if len(set(types)) > 1 else types[:1])
        orders = "/".join(_LAYOUT_WORDS[letter] for letter in self.layout)
        return f"{stack}{self.m}x{self.n}x{self.k} {orders} {kind} {rest}".rstrip()

    def _set(self, **values: object) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _complete_types(self) -> None:
        a = self.dtype_a or self.dtype_b or "float32"
        c = self.dtype_c or ("int32" if a in BYTES and not self.scale else a)
        self._set(dtype_a=a, dtype_b=self.dtype_b or a, dtype_c=c)

    def _check_each_field(self) -> None:
        for name, (lowest, highest) in _RANGES.items():
            self._set(**{name: check_integer(name, getattr(self, name), lowest, highest)})
        for name, choices in _CHOICES.items():
            check_choice(name, getattr(self, name), choices)
        for name in FLAGS:
            self._set(**{name: check_flag(name, getattr(self, name))})
        if not 0 <= check_real("seconds", self.seconds) < math.inf:
            raise ValueError(f"seconds must be finite and at least 0, not {self.seconds}.")
        layout = _letters_of(self.layout) if isinstance(self.layout, str) else None
        if layout is None or len(layout) != 3 or set(layout) - set("tnps"):
            raise ValueError(
                "layout must give the orders of A, B and C, like C/F/C (C is row-major and F "
                f"column-major) or tnt, not {self.layout!r:.40}."
            )
        if layout[2] == "p":
            raise ValueError(f"layout {layout!r} has a prepacked C, but only A and B can be.")
        self._set(layout=layout)
        if self.batch_count * self.m * self.n * self.k > _MAX_WORK:
            raise ValueError("batch_count * m * n * k is too large.")

    def _normalise_stack(self) -> None:
        """Vectors that all meet one matrix are the rows, or the columns, of one product."""
        a = self.layout[0]
        b = self.layout[1]
        if self.batch_count == 1:
            return self._set(broadcast="")
        if "p" in (a, b):
            self._set(broadcast="b" if b == "p" else "a")
        if self.broadcast == "b" and self.m == 1 and a != "p":
            self._set(m=self.batch_count, layout=f"t{b}t", lda=0, ldc=0)
        elif self.broadcast == "a" and self.n == 1 and b != "p":
            self._set(n=self.batch_count, layout=f"{a}nn", ldb=0, ldc=0)
        else:
            return None
        return self._set(batch_count=1, broadcast="")

    def _normalise_operand(self, name: str, letter: str) -> str:
        """Give each arrangement of memory one spelling: a contiguous vector is `t`."""
        rows, cols = sides(self, name)
        lines, length = (cols, rows) if letter == "n" else (rows, cols)
        leading = 0 if letter in "ps" else getattr(self, f"ld{name}")
        if 0 < leading < length:
            raise ValueError(
                f"ld{name} is {leading}, but a {'column' if letter == 'n' else 'row'} "
                f"of {name.upper()} has {length} elements."
            )
        if self.batch_count * lines * max(leading, length) > _MAX_ELEMENTS:
            raise ValueError(f"{name.upper()} is too large.")
        if leading == length or lines == 1:
            leading = 0
        self._set(**{f"ld{name}": leading})
        is_plain_vector = letter == "n" and 1 in (rows, cols) and not leading
        return "t" if is_plain_vector or (letter == "s" and rows == cols == 1) else letter

    def _check_types(self) -> None:
        a = self.dtype_a
        b = self.dtype_b
        c = self.dtype_c
        options = {name: getattr(self, name) for name in OPTIONS}
        if cause := why_refused(a, b, c, self.layout, self.bits, **options):
            raise NoKernelError(f"gemmkit does not multiply {a} by {b} into {c} this way: {cause}")

    def _check_operands(self) -> None:
        if self.batch_count > 1 and self.layout[:2] == "pp":
            raise ValueError("a stack needs an operand that is not prepacked.")
        if set(self.zero_points) & set(self.zero_point_vectors):
            raise ValueError("an operand has one zero point or a vector of them, but not both.")
        if self.activations and self.group > _native.MAX_INTEGER_GROUP:
            raise ValueError(
                f"int8 activations need a group of at most {_native.MAX_INTEGER_GROUP}."
            )
        if self.bits or self.group or self.offsets or self.activations:
            if self.bits not in (4, 8) or not self.group or self.group % _native.GROUP_STEP:
                raise ValueError(
                    f"bits must be 8 or 4 and group a multiple of {_native.GROUP_STEP}, "
                    f"not {self.bits} and {self.group}."
                )
            if (self.layout[1], self.dtype_b) != ("p", "float32"):
                raise ValueError("a quantised B has the layout p and the type float32.")
        if self.symmetric and (
            (self.m, self.dtype_a, self.lda) != (self.n, self.dtype_b, self.ldb)
            or self.layout[:2] not in (("tn", "nt") if self.lda or min(self.m, self.k) > 1 else ())
            or self.broadcast
        ):
            raise ValueError("symmetric needs a B with the sizes, type and layout of A.T.")


def _letters_of(layout: str) -> str:
    words = layout.lower().split("/") if "/" in layout else layout.lower()
    letters = {word.lower(): letter for letter, word in _LAYOUT_WORDS.items()}
    return "".join(letters.get(word, word) for word in words)


def from_short(m: int, n: int, k: int, dtype: str, layout: str, batch: int) -> Shape:
    """From the fields of bench/shapes.csv and of version 1 recordings, where `t` is transposed.

    `layout` has a letter for A and one for B, and a third only if C is transposed.
    """
    letters = layout.ljust(3, "n").translate(str.maketrans("nt", "tn"))
    return Shape(m, n, k, batch_count=batch, layout=letters, dtype_a=SHORT_DTYPES[dtype])


def sides(shape: Shape, operand: str) -> tuple[int, int]:
    """The rows and columns of "a", "b" or "c"."""
    return (shape.k if operand == "b" else shape.m, shape.k if operand == "a" else shape.n)


def strides(shape: Shape, operand: str) -> tuple[int, int, int]:
    """The elements from one matrix of the stack to the next, and those between rows and columns."""
    rows, cols = sides(shape, operand)
    letter = shape.layout["abc".index(operand)]
    leading = getattr(shape, f"ld{operand}")
    # Negative strides are the only ones that stay `s` for a vector too.
    others = {"n": (1, leading or rows), "s": (-2 * cols, -2)}
    down, along = others.get(letter, (leading or cols, 1))
    step = max(rows * abs(down), cols * abs(along)) + _STACK_GAP * bool(shape.broadcast)
    return 0 if operand == shape.broadcast else step, down, along


def as_shapes(shapes: Iterable[Shape]) -> list[Shape]:
    """Check the argument of a public function."""
    if isinstance(shapes, str | bytes) or not isinstance(shapes, Iterable):
        raise TypeError(
            "shapes must be a list of Shape, such as read_shapes(path) returns, "
            f"not {type_name(shapes)}."
        )
    shapes = list(shapes)
    for shape in shapes:
        if not isinstance(shape, Shape):
            raise TypeError(f"shapes must hold only Shape, not {type_name(shape)}.")
    return shapes


def combined(shapes: Iterable[Shape]) -> list[Shape]:
    """Each distinct shape once, in order of first appearance, with its counts and times added."""
    totals: dict[Shape, tuple[int, float]] = {}
    for shape in shapes:
        count, seconds = totals.get(shape, (0, 0.0))
        totals[shape] = (min(count + shape.count, _MAX_CALLS), seconds + shape.seconds)
    return [
        shape
        if (count, seconds) == (shape.count, shape.seconds)
        else dataclasses.replace(shape, count=count, seconds=seconds)
        for shape, (count, seconds) in totals.items()
    ]


def by_importance(shapes: Iterable[Shape]) -> list[Shape]:
    """Those that took longest first; without times, those with the most arithmetic."""
    return sorted(shapes, key=lambda shape: (-shape.seconds, -shape.count * shape.flops))
