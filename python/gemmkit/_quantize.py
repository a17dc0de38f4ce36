"""Weights stored in 8 or 4 bits."""

from typing import Any, Literal, TypeAlias

import numpy as np

from gemmkit import _native, _stored
from gemmkit._arrays import Array, Sizes
from gemmkit._dtypes import FLOATS, INTEGERS
from gemmkit._packed import Packed, as_matrix
from gemmkit._values import check_integer

ActivationType: TypeAlias = Literal["int8"] | None

# Weights handled at once: few enough for the temporaries to stay in the cache.
_BLOCK_SIZE = 1 << 16

# The codes tried for the weight of largest magnitude in a group. Mapping it beyond the last code
# clips it, but gives all the others a finer grid. With 8 bits there is little to gain.
_PEAK_CODES = {8: (127.0,), 4: (-7.0, -7.5, -8.0, -8.4, -8.9, 7.4)}


class Quantized(Packed):
    """A packed right operand whose weights are small integers times a float32 scale per group.

    `quantize` and `from_codes` make one. Products expand it piece by piece, never as a whole.
    """

    __slots__ = ()

    @classmethod
    def from_codes(
        cls,
        codes: Any,
        scales: Any,
        offsets: Any = None,
        *,
        bits: int,
        group: int,
        activations: ActivationType = None,
    ) -> "Quantized":
        """Take (k, n) weights that are quantised already: each is `code * scale + offset`.

        `codes` has one integer for each weight: signed if its type is, and unsigned otherwise.
        `scales` and `offsets` have a row for each `group` rows of it. All else is as in `quantize`.
        """
        matrix = as_matrix("codes", codes, INTEGERS[1:])
        bits, group, quantizes_lhs = _check_format(bits, group, activations)
        is_signed = matrix.dtype.kind == "i"
        lowest = -is_signed << (bits - 1)
        highest = lowest + (1 << bits) - 1
        if matrix.size and not lowest <= matrix.min() <= matrix.max() <= highest:
            row, column = np.argwhere((matrix < lowest) | (matrix > highest))[0]
            raise ValueError(
                f"codes[{row}, {column}] is {matrix[row, column]}, but {bits}-bit codes of type "
                f"{matrix.dtype.name} must be between {lowest} and {highest}."
            )
        shape = _factor_shape(matrix.shape, group)
        scales = _as_factors("scales", scales, shape)
        offsets = None if offsets is None else _as_factors("offsets", offsets, shape)
        narrow = matrix.astype(np.int8 if is_signed else np.uint8, copy=False)
        return cls(narrow, False, scales, bits, group, offsets, quantizes_lhs)

    @property
    def bits(self) -> int:
        """The size of one code: 8 or 4."""
        return self._bits

    @property
    def group(self) -> int:
        """How many consecutive weights of a column share a scale."""
        return self._group

    @property
    def activations(self) -> ActivationType:
        """The type to which products quantise their left operand, or None if they do not."""
        return "int8" if self._quantizes_lhs else None

    def dequantize(self) -> Array:
        """Return the weights in float32."""
        return self.unpack()

    def __repr__(self) -> str:
        extra = ", int8 activations" * self._quantizes_lhs
        form = f"{self.bits} bits, group {self.group}{extra}"
        return f"<gemmkit.Quantized of shape {self.shape}, {form}>"

    def _fields(self) -> dict[str, Any]:
        return {
            "version": _stored.VERSION,
            "shape": self.shape,
            "bits": self.bits,
            "group": self.group,
            "unsigned": self._is_unsigned,
            "activations": self.activations,
            "has_offsets": self._has_offsets,
        }

    def _part_types(self) -> dict[str, _stored.ArrayType]:
        codes = _stored.ArrayType(_code_shape(self.shape, self.bits), np.dtype(np.int8))
        factors = _stored.ArrayType(_factor_shape(self.shape, self.group), np.dtype(np.float32))
        offsets = {"offsets": factors} if self._has_offsets else {}
        return {"codes": codes, "scales": factors, **offsets}

    @classmethod
    def _restore(cls, state: dict[str, Any]) -> "Quantized":
        """Load a stored state. Stored pickles call this by name."""
        _stored.check_state(
            state,
            bits=_stored.is_among(*_PEAK_CODES),
            group=lambda x: _stored.is_size(x) and x > 0 and x % _native.GROUP_STEP == 0,
            codes=_stored.is_bytes,
            scales=_stored.is_bytes,
        )
        if state["version"] == 1:
            state = {"activations": None, **state, "unsigned": False, "has_offsets": False}
        _stored.check_state(
            state,
            unsigned=_stored.is_among(False, True),
            has_offsets=_stored.is_among(False, True),
            offsets=lambda x: _stored.is_bytes(x) or not state["has_offsets"],
            activations=_stored.is_among(None, "int8"),
        )
        depth = state["shape"][0]
        bits, group, quantizes_lhs = _check_format(
            *map(state.get, ("bits", "group", "activations"))
        )
        code_type = "uint8" if state["unsigned"] else "int8"
        codes = _stored.from_bytes(state["codes"], code_type, _code_shape(state["shape"], bits))
        shape = _factor_shape(state["shape"], group)
        scales = _stored.from_bytes(state["scales"], "float32", shape)
        offsets = None
        if state["has_offsets"]:
            offsets = _stored.from_bytes(state["offsets"], "float32", shape)
        return cls(
            codes, False, scales, bits, group, offsets, quantizes_lhs, depth if bits == 4 else -1
        )


def check_activations(activations: object) -> bool:
    if activations is not None and not (isinstance(activations, str) and activations == "int8"):
        raise ValueError(f"activations must be None or 'int8', not {activations!r}.")
    return activations is not None


def _check_format(bits: object, group: object, activations: object) -> tuple[int, int, bool]:
    bits, group = check_integer("bits", bits), check_integer("group", group)
    if bits not in _PEAK_CODES:
        raise ValueError(f"bits must be 8 or 4, not {bits}.")
    if group <= 0 or group % _native.GROUP_STEP:
        raise ValueError(f"group must be a positive multiple of {_native.GROUP_STEP}, not {group}.")
    if check_activations(activations) and group > _native.MAX_INTEGER_GROUP:
        raise ValueError(
            f"group must be at most {_native.MAX_INTEGER_GROUP} for int8 activations, not {group}."
        )
    return bits, group, activations is not None


def _factor_shape(shape: Sizes, group: int) -> tuple[int, int]:
    return -(-shape[0] // group), shape[1]


def _code_shape(shape: Sizes, bits: int) -> tuple[int, int]:
    """With 4 bits, a row of bytes has an even row in its low halves and the next above them."""
    return -(-shape[0] * bits // 8), shape[1]


def _as_factors(name: str, value: object, shape: Sizes) -> Array:
    matrix = as_matrix(name, value, FLOATS[:4])
    if matrix.shape != shape:
        raise ValueError(
            f"{name} has shape {matrix.shape}, but must have shape {shape}: "
            "one value for each group of each column."
        )
    with np.errstate(all="ignore"):
        rounded = matrix.astype(np.float32, copy=False)
    if not np.isfinite(rounded).all():
        row, column = np.argwhere(~np.isfinite(rounded))[0]
        raise ValueError(
            f"{name}[{row}, {column}] is {matrix[row, column]}, but must be finite in float32."
        )
    return rounded


def quantize(
    w: Any, *, bits: int = 8, group: int = 64, activations: ActivationType = None
) -> Quantized:
    """Quantise (k, n) weights for use as the right operand of float32, float16 or bfloat16.

    Each column is cut into groups of `group` weights, a multiple of 8; the last may be short. A
    group is stored as one float32 scale and a signed integer of `bits` bits, 8 or 4, per weight.

    With `activations="int8"` every product also quantises the rows of its left operand, group by
    group, and multiplies integers. That is faster and a little less accurate.
    """
    weights = as_matrix("w", w, FLOATS[:4])
    bits, group, quantizes_lhs = _check_format(bits, group, activations)
    depth, width = weights.shape
    codes = np.empty(weights.shape, np.int8)
    scales = np.empty(_factor_shape(weights.shape, group), np.float32)
    step = max(1, _BLOCK_SIZE // max(1, min(group, depth)))
    with np.errstate(all="ignore"):
        for top in range(0, depth if width else 0, group):
            for left in range(0, width, step):
                rows, columns = slice(top, top + group), slice(left, left + step)
                block = weights[rows, columns].astype(np.float32, order="C")
                _check_finite(block, weights, top, left)
                scale = scales[top // group, columns] = _choose_scales(block, bits)
                codes[rows, columns] = _nearest_codes(block / np.where(scale, scale, 1), bits)
    return Quantized(codes, False, scales, bits, group, None, quantizes_lhs)


def _check_finite(block: Array, weights: Array, top: int, left: int) -> None:
    finite = np.isfinite(block)
    if not finite.all():
        row, column = np.argwhere(~finite)[0] + (top, left)
        raise ValueError(
            f"Cannot quantise w: w[{row}, {column}] is {weights[row, column]}, "
            "but every weight must be finite in float32."
        )


def _nearest_codes(values: Array, bits: int) -> Array:
    """Round in place."""
    limit = 1 << (bits - 1)
    np.rint(values, out=values)
    return values.clip(-limit, limit - 1, out=values)


def _choose_scales(block: Array, bits: int) -> Array:
    """Return for each column the scale, of those tried, with the least squared error."""
    highest, lowest = block.max(axis=0), block.min(axis=0)
    peak = np.where(highest >= -lowest, highest, lowest)
    candidates = _PEAK_CODES[bits]
    ratio = np.float32(1 / candidates[0])
    if len(candidates) > 1:
        ratio = _best_ratios(block / np.where(peak, peak, 1), bits)
    # No code times its scale may overflow.
    largest = np.finfo(np.float32).max / (1 << (bits - 1))
    scales: Array = np.clip(peak * ratio, -largest, largest)
    return scales


def _best_ratios(unit: Array, bits: int) -> Any:
    """Return scales for columns whose peak is 1, so that no square overflows or vanishes."""
    best_ratio, best_gain = np.zeros((2, unit.shape[1]), np.float32)
    for peak_code in _PEAK_CODES[bits]:
        codes = _nearest_codes(unit * peak_code, bits)
        # Given the codes, least squares gives the scale, and how much it takes off the error.
        # Not by einsum, whose bits install() would change.
        correlation = (codes * unit).sum(axis=0)
        ratio = correlation / np.maximum(np.square(codes).sum(axis=0), 1)
        gain = ratio * correlation
        best_ratio = np.where(gain > best_gain, ratio, best_ratio)
        best_gain = np.maximum(gain, best_gain)
    return best_ratio
