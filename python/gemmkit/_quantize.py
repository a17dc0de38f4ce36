"""Weights stored in 8 or 4 bits."""

from typing import Any

import numpy as np

from gemmkit import _native, _stored
from gemmkit._arrays import Array
from gemmkit._dtypes import FLOATS
from gemmkit._packed import Packed, as_matrix
from gemmkit._values import check_integer

# Weights handled at once: few enough for the temporaries to stay in the cache.
_BLOCK_SIZE = 1 << 16

# The codes tried for the weight of largest magnitude in a group. Mapping it beyond the last code
# clips it, but gives all the others a finer grid. With 8 bits there is little to gain.
_PEAK_CODES = {8: (127.0,), 4: (-7.0, -7.5, -8.0, -8.4, -8.9, 7.4)}


class Quantized(Packed):
    """A packed right operand whose weights are small integers times a float32 scale per group.

    `quantize` makes one. Products expand it piece by piece, never as a whole.
    """

    __slots__ = ()

    @property
    def bits(self) -> int:
        """The size of one code: 8 or 4."""
        return self._bits

    @property
    def group(self) -> int:
        """How many consecutive weights of a column share a scale."""
        return self._group

    def dequantize(self) -> Array:
        """Return the float32 weights that products use."""
        return self.unpack()

    def __repr__(self) -> str:
        return f"<gemmkit.Quantized of shape {self.shape}, {self.bits} bits, group {self.group}>"

    def _state(self) -> dict[str, Any]:
        codes, scales = _empty_codes_and_scales(self.shape, self.group)
        self._unpack_into(codes, scales)
        return {
            "bits": self.bits,
            "group": self.group,
            "codes": _stored.to_bytes(codes if self.bits == 8 else _to_nibbles(codes)),
            "scales": _stored.to_bytes(scales),
        }

    @classmethod
    def _restore(cls, state: dict[str, Any]) -> "Quantized":
        """Load a pickle. Stored pickles call this by name."""
        _stored.check_state(
            state,
            bits=_stored.is_among(*_PEAK_CODES),
            group=lambda x: _stored.is_size(x) and x > 0 and x % _native.GROUP_STEP == 0,
            codes=_stored.is_bytes,
            scales=_stored.is_bytes,
        )
        depth, width = state["shape"]
        bits, group = state["bits"], state["group"]
        codes = _stored.from_bytes(state["codes"], "int8", (-(-depth * bits // 8), width))
        scales = _stored.from_bytes(state["scales"], "float32", (-(-depth // group), width))
        return cls(codes if bits == 8 else _from_nibbles(codes, depth), False, scales, bits, group)


def _to_nibbles(codes: Array) -> Array:
    """Put each even row in the low halves of a row of bytes, and the next in the high halves."""
    pairs: Array = codes[0::2] & 15
    pairs[: len(codes) // 2] |= codes[1::2] << 4
    return pairs


def _from_nibbles(pairs: Array, depth: int) -> Array:
    codes = np.empty((depth, pairs.shape[1]), np.int8)
    codes[0::2] = pairs << 4 >> 4
    codes[1::2] = pairs[: depth // 2] >> 4
    return codes


def _check_format(bits: object, group: object) -> tuple[int, int]:
    bits, group = check_integer("bits", bits), check_integer("group", group)
    if bits not in _PEAK_CODES:
        raise ValueError(f"bits must be 8 or 4, not {bits}.")
    if group <= 0 or group % _native.GROUP_STEP:
        raise ValueError(f"group must be a positive multiple of {_native.GROUP_STEP}, not {group}.")
    return bits, group


def _empty_codes_and_scales(shape: tuple[int, ...], group: int) -> tuple[Array, Array]:
    return np.empty(shape, np.int8), np.empty((-(-shape[0] // group), shape[1]), np.float32)


def quantize(w: Any, *, bits: int = 8, group: int = 64) -> Quantized:
    """Quantise (k, n) weights for use as the right operand of float32, float16 or bfloat16.

    Each column is cut into groups of `group` weights, a multiple of 8; the last may be short. A
    group is stored as one float32 scale and a signed integer of `bits` bits, 8 or 4, per weight.
    """
    weights = as_matrix("w", w, FLOATS[:4])
    bits, group = _check_format(bits, group)
    depth, width = weights.shape
    codes, scales = _empty_codes_and_scales(weights.shape, group)
    step = max(1, _BLOCK_SIZE // max(1, min(group, depth)))
    with np.errstate(all="ignore"):
        for top in range(0, depth if width else 0, group):
            for left in range(0, width, step):
                rows, columns = slice(top, top + group), slice(left, left + step)
                block = weights[rows, columns].astype(np.float32, order="C")
                _check_finite(block, weights, top, left)
                scale = scales[top // group, columns] = _choose_scales(block, bits)
                codes[rows, columns] = _nearest_codes(block / np.where(scale, scale, 1), bits)
    return Quantized(codes, False, scales, bits, group)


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
