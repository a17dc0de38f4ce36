"""ggml's blocks of quantised weights as codes, scales and offsets, with no rounding.

A decoder takes bytes of shape (block, byte, column), and returns arrays with the same outer axes.
With the columns innermost, NumPy's loops are long, and the results lie as the packer reads them.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from gemmkit._arrays import Array
from gemmkit._extras import import_extra

_Parts: TypeAlias = tuple[Array, Array, Array | None]

# The weights that 4-bit indices stand for. Those of FP4 (E2M1) are doubled, to be integers.
_IQ4_LEVELS = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_FP4_LEVELS = (0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)


def _words(pairs: Array) -> Array:
    words: Array = pairs[:, 0::2] | pairs[:, 1::2].astype(np.uint16) << 8
    return words


def _half(blocks: Array, first: int) -> Array:
    return _words(blocks[:, first : first + 2]).view(np.float16).astype(np.float32)


def _runs(packed: Array, run: int) -> Array:
    return packed.reshape(len(packed), -1, 1, run * packed.shape[2])


def _fields(packed: Array, run: int, bits: int) -> Array:
    """Each run of bytes has that many codes in its low bits, and the next ones above them."""
    fields: Array = _runs(packed, run) >> np.arange(0, 8, bits, dtype=np.uint8)[:, np.newaxis]
    fields &= (1 << bits) - 1
    return fields.reshape(len(packed), -1, packed.shape[2])


def _trits(packed: Array, count: int) -> Array:
    """Each byte is a fraction of 256, whose digits in base 3 are laid out as one run's fields."""
    powers = 3 ** np.arange(count, dtype=np.uint8)[:, np.newaxis]
    rest = (_runs(packed, packed.shape[1]) * powers).astype(np.uint16)
    return (rest * 3 >> 8).astype(np.uint8).reshape(len(packed), -1, packed.shape[2])


def _centred(codes: Array, zero: int) -> Array:
    return codes.view(np.int8) - zero


def _looked_up(indices: Array, levels: tuple[int, ...]) -> Array:
    # np.take would first widen every index to eight bytes.
    table = np.array(levels, np.int8).tobytes().ljust(256)
    return np.frombuffer(indices.tobytes().translate(table), np.int8).reshape(indices.shape)


def _q4_0(blocks: Array) -> _Parts:
    return _centred(_fields(blocks[:, 2:], 16, 4), 8), _half(blocks, 0), None


def _q4_1(blocks: Array) -> _Parts:
    return _fields(blocks[:, 4:], 16, 4), _half(blocks, 0), _half(blocks, 2)


def _five_bits(packed: Array) -> Array:
    codes: Array = _fields(packed[:, 4:], 16, 4) | _fields(packed[:, :4], 1, 1) * 16
    return codes


def _q5_0(blocks: Array) -> _Parts:
    return _centred(_five_bits(blocks[:, 2:]), 16), _half(blocks, 0), None


def _q5_1(blocks: Array) -> _Parts:
    return _five_bits(blocks[:, 4:]), _half(blocks, 0), _half(blocks, 2)


def _q8_0(blocks: Array) -> _Parts:
    return blocks[:, 2:].view(np.int8), _half(blocks, 0), None


def _q2_k(blocks: Array) -> _Parts:
    scales = _half(blocks, 80) * (blocks[:, :16] & 15)
    minima = _half(blocks, 82) * (blocks[:, :16] >> 4)
    return _fields(blocks[:, 16:80], 32, 2), scales, -minima


def _q3_k(blocks: Array) -> _Parts:
    codes = _fields(blocks[:, 32:96], 32, 2) | _fields(blocks[:, :32], 32, 1) * 4
    scales = _fields(blocks[:, 96:104], 8, 4) | _fields(blocks[:, 104:108], 4, 2) * 16
    return _centred(codes, 4), _half(blocks, 108) * _centred(scales, 32), None


def _six_bit_factors(blocks: Array) -> tuple[Array, Array]:
    """Eight scales and eight minima. The last four of each borrow the others' top bits."""
    scales, minima, rest = blocks[:, 4:8], blocks[:, 8:12], blocks[:, 12:16]
    scales = np.hstack([scales & 63, rest & 15 | scales >> 6 << 4])
    minima = np.hstack([minima & 63, rest >> 4 | minima >> 6 << 4])
    return _half(blocks, 0) * scales, -(_half(blocks, 2) * minima)


def _q4_k(blocks: Array) -> _Parts:
    return _fields(blocks[:, 16:], 32, 4), *_six_bit_factors(blocks)


def _q5_k(blocks: Array) -> _Parts:
    codes = _fields(blocks[:, 48:], 32, 4) | _fields(blocks[:, 16:48], 32, 1) * 16
    return codes, *_six_bit_factors(blocks)


def _q6_k(blocks: Array) -> _Parts:
    codes = _fields(blocks[:, :128], 64, 4) | _fields(blocks[:, 128:192], 32, 2) * 16
    return _centred(codes, 32), _half(blocks, 208) * blocks[:, 192:208].view(np.int8), None


def _tq1_0(blocks: Array) -> _Parts:
    runs = [_trits(blocks[:, :32], 5), _trits(blocks[:, 32:48], 5), _trits(blocks[:, 48:52], 4)]
    return _centred(np.hstack(runs), 1), _half(blocks, 52), None


def _tq2_0(blocks: Array) -> _Parts:
    return _centred(_fields(blocks[:, :64], 32, 2), 1), _half(blocks, 64), None


def _iq4_nl(blocks: Array) -> _Parts:
    return _looked_up(_fields(blocks[:, 2:], 16, 4), _IQ4_LEVELS), _half(blocks, 0), None


def _iq4_xs(blocks: Array) -> _Parts:
    codes = _looked_up(_fields(blocks[:, 8:], 16, 4), _IQ4_LEVELS)
    scales = _fields(blocks[:, 4:8], 1, 4) | _fields(blocks[:, 2:4], 1, 2) * 16
    return codes, _half(blocks, 0) * _centred(scales, 32), None


def _mxfp4(blocks: Array) -> _Parts:
    # The exponent has a bias of 127, and one more halves the doubled levels.
    scales = np.ldexp(np.float32(1), blocks[:, :1].astype(np.int32) - 128)
    return _looked_up(_fields(blocks[:, 1:], 16, 4), _FP4_LEVELS), scales, None


def _nvfp4(blocks: Array) -> _Parts:
    # A scale is an unsigned E4M3, halved. ggml reads its NaN as zero.
    exponent = (blocks[:, :4] >> 3 & 15).astype(np.int32)
    significand = (blocks[:, :4] & 7) + np.float32(8) * (exponent > 0)
    scales = np.ldexp(significand, np.maximum(exponent, 1) - 11) * (blocks[:, :4] != 0x7F)
    return _looked_up(_fields(blocks[:, 4:], 8, 4), _FP4_LEVELS), scales, None


def _odd(steps: Array) -> Array:
    return np.asarray(2 * steps + 1, np.float32)


def _four_fields(words: Array, bits: int) -> Array:
    """Each word has four of them, from its lowest bit up."""
    shifts = bits * np.arange(4, dtype=words.dtype)[:, np.newaxis]
    fields: Array = _runs(words, 1) >> shifts & (1 << bits) - 1
    return fields.reshape(len(words), -1, words.shape[2])


@cache
def _codebook(name: str) -> Array:
    """Return a type's entries of 4 or 8 small integers, each as one word, from the gguf package."""
    kind = getattr(import_extra("gguf", "gguf").quants, name)
    kind.init_grid()
    entries: Array = kind.grid.astype(np.int8).reshape(kind.grid_shape)
    return entries.view(f"u{entries.shape[1]}").reshape(-1)


def _entries(name: str, indices: Array, high_bits: Array | None = None) -> Array:
    if high_bits is not None:
        indices = indices | high_bits.astype(np.uint16) << 8
    codes = _codebook(name).take(indices)[..., np.newaxis].view(np.int8)
    return codes.mT.reshape(len(indices), -1, indices.shape[2])


def _signs(bits: Array) -> Array:
    return 1 - 2 * bits.astype(np.int8)


def _signed(codes: Array, sign_bytes: Array) -> Array:
    signed: Array = codes * _signs(_fields(sign_bytes, 1, 1))
    return signed


def _with_parity(seven_bits: Array) -> Array:
    """An even number of every eight weights is negative, so the last sign is not stored."""
    sign_bytes: Array = seven_bits.astype(np.uint8) | np.bitwise_count(seven_bits) << 7
    return sign_bytes


def _signs_and_steps(packed: Array) -> tuple[Array, Array]:
    """Every four bytes have the signs of 32 weights, and above them the step of their scale."""
    halves = _words(packed)
    words = halves[:, 0::2] | halves[:, 1::2].astype(np.uint32) << 16
    return _with_parity(_four_fields(words, 7)), _odd(words >> 28)


def _iq2_xxs(blocks: Array) -> _Parts:
    halves = _runs(blocks[:, 2:], 4)
    indices, rest = (halves[:, i::2].reshape(len(blocks), 32, -1) for i in (0, 1))
    signs, steps = _signs_and_steps(rest)
    return _signed(_entries("IQ2_XXS", indices), signs), _half(blocks, 0) * steps / 8, None


def _iq2_xs(blocks: Array) -> _Parts:
    words = _words(blocks[:, 2:66])
    codes = _signed(_entries("IQ2_XS", words & 511), _with_parity(words >> 9))
    return codes, _half(blocks, 0) * _odd(_fields(blocks[:, 66:], 1, 4)) / 8, None


def _iq2_s(blocks: Array) -> _Parts:
    entries = _entries("IQ2_S", blocks[:, 2:34], _fields(blocks[:, 66:74], 1, 2))
    scales = _half(blocks, 0) * _odd(_fields(blocks[:, 74:], 1, 4)) / 8
    return _signed(entries, blocks[:, 34:66]), scales, None


def _iq3_xxs(blocks: Array) -> _Parts:
    signs, steps = _signs_and_steps(blocks[:, 66:])
    return _signed(_entries("IQ3_XXS", blocks[:, 2:66]), signs), _half(blocks, 0) * steps / 4, None


def _iq3_s(blocks: Array) -> _Parts:
    entries = _entries("IQ3_S", blocks[:, 2:66], _fields(blocks[:, 66:74], 1, 1))
    scales = _half(blocks, 0) * _odd(_fields(blocks[:, 106:], 1, 4))
    return _signed(entries, blocks[:, 74:106]), scales, None


def _in_eighths(entries: Array, is_lowered: Array) -> Array:
    """IQ1 moves each run of its -1, 0 and 1 up or down by an eighth."""
    run = entries.shape[1] // is_lowered.shape[1]
    codes: Array = 8 * entries + _signs(is_lowered).repeat(run, axis=1)
    return codes


def _iq1_s(blocks: Array) -> _Parts:
    words = _words(blocks[:, 34:])
    codes = _in_eighths(_entries("IQ1_S", blocks[:, 2:34], _four_fields(words, 3)), words >> 15)
    return codes, _half(blocks, 0) * _odd(words >> 12 & 7) / 8, None


def _iq1_m(blocks: Array) -> _Parts:
    nibbles = _fields(blocks[:, 32:48], 1, 4)
    codes = _in_eighths(_entries("IQ1_M", blocks[:, :32], nibbles & 7), nibbles >> 3)
    # Each of four words has four steps, and above them a quarter of the float16.
    words = _words(blocks[:, 48:])
    quarters = words >> 12 << 4 * np.arange(4, dtype=np.uint16)[:, np.newaxis]
    half = np.bitwise_or.reduce(quarters, axis=1, keepdims=True).view(np.float16)
    return codes, half.astype(np.float32) * _odd(_four_fields(words, 3)) / 8, None


class BlockType(NamedTuple):
    name: str
    weights: int  # In a block.
    size: int  # Of a block, in bytes.
    bits: int = 0  # Of the codes that hold it.
    decode: Callable[[Array], _Parts] | None = None


# By their numbers in ggml.
BLOCK_TYPES = {
    2: BlockType("Q4_0", 32, 18, 4, _q4_0),
    3: BlockType("Q4_1", 32, 20, 4, _q4_1),
    6: BlockType("Q5_0", 32, 22, 8, _q5_0),
    7: BlockType("Q5_1", 32, 24, 8, _q5_1),
    8: BlockType("Q8_0", 32, 34, 8, _q8_0),
    10: BlockType("Q2_K", 256, 84, 4, _q2_k),
    11: BlockType("Q3_K", 256, 110, 4, _q3_k),
    12: BlockType("Q4_K", 256, 144, 4, _q4_k),
    13: BlockType("Q5_K", 256, 176, 8, _q5_k),
    14: BlockType("Q6_K", 256, 210, 8, _q6_k),
    16: BlockType("IQ2_XXS", 256, 66, 8, _iq2_xxs),
    17: BlockType("IQ2_XS", 256, 74, 8, _iq2_xs),
    18: BlockType("IQ3_XXS", 256, 98, 8, _iq3_xxs),
    19: BlockType("IQ1_S", 256, 50, 8, _iq1_s),
    20: BlockType("IQ4_NL", 32, 18, 8, _iq4_nl),
    21: BlockType("IQ3_S", 256, 110, 8, _iq3_s),
    22: BlockType("IQ2_S", 256, 82, 8, _iq2_s),
    23: BlockType("IQ4_XS", 256, 136, 8, _iq4_xs),
    29: BlockType("IQ1_M", 256, 56, 8, _iq1_m),
    34: BlockType("TQ1_0", 256, 54, 4, _tq1_0),
    35: BlockType("TQ2_0", 256, 66, 4, _tq2_0),
    39: BlockType("MXFP4", 32, 17, 8, _mxfp4),
    40: BlockType("NVFP4", 64, 36, 8, _nvfp4),
}
