"""ggml's blocks of quantised weights as codes, scales and offsets, with no rounding.

A decoder takes bytes of shape (block, byte, column), and returns arrays with the same outer axes.
With the columns innermost, NumPy's loops are long, and the results lie as the packer reads them.
"""

from collections.abc import Callable
from functools import partial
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


def _iq1_m_scales(blocks: Array) -> Array:
    """Four words have four steps of 3 bits each, and above them a quarter of the float16."""
    words = _words(blocks[:, 48:])
    places = np.arange(4, dtype=np.uint16)[:, np.newaxis]
    half = np.bitwise_or.reduce(words >> 12 << 4 * places, axis=1, keepdims=True)
    steps = (_runs(words, 1) >> 3 * places & 7).reshape(len(blocks), 16, -1)
    scales: Array = half.view(np.float16).astype(np.float32) * _odd(steps) / 8
    return scales


# In these types, a weight is its group's scale times a small integer from a codebook.
_CODEBOOK_SCALES: dict[str, Callable[[Array], Array]] = {
    "IQ1_S": lambda blocks: _half(blocks, 0) * _odd(blocks[:, 35::2] >> 4 & 7) / 8,
    "IQ1_M": _iq1_m_scales,
    "IQ2_XXS": lambda blocks: _half(blocks, 0) * _odd(blocks[:, 9::8] >> 4) / 8,
    "IQ2_XS": lambda blocks: _half(blocks, 0) * _odd(_fields(blocks[:, 66:], 1, 4)) / 8,
    "IQ2_S": lambda blocks: _half(blocks, 0) * _odd(_fields(blocks[:, 74:], 1, 4)) / 8,
    "IQ3_XXS": lambda blocks: _half(blocks, 0) * _odd(blocks[:, 69::4] >> 4) / 4,
    "IQ3_S": lambda blocks: _half(blocks, 0) * _odd(_fields(blocks[:, 106:], 1, 4)),
}


def dequantize_by_library(name: str, data: Array) -> Array:
    """Return the weights of these blocks as one row. The library is quickest on a single row."""
    library = import_extra("gguf", "gguf")
    weights: Array = library.dequantize(data.reshape(1, -1), library.GGMLQuantizationType[name])
    return weights.reshape(-1)


def _from_codebook(name: str, blocks: Array) -> _Parts:
    """The gguf package has the codebooks. Its weights are exact products, so they divide evenly."""
    count, _, columns = blocks.shape
    scales = _CODEBOOK_SCALES[name](blocks)
    weights = dequantize_by_library(name, blocks.transpose(0, 2, 1))
    groups = weights.reshape(count, columns, scales.shape[1], -1)
    divisors = np.where(scales, scales, 1).transpose(0, 2, 1)[..., np.newaxis]
    codes = (groups / divisors).astype(np.int8).reshape(count, columns, -1)
    return codes.transpose(0, 2, 1), scales, None


class BlockType(NamedTuple):
    name: str
    weights: int  # In a block.
    size: int  # Of a block, in bytes.
    bits: int = 0  # Of the codes that hold it.
    decode: Callable[[Array], _Parts] | None = None


def _codebook_type(name: str, size: int) -> BlockType:
    return BlockType(name, 256, size, 8, partial(_from_codebook, name))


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
    16: _codebook_type("IQ2_XXS", 66),
    17: _codebook_type("IQ2_XS", 74),
    18: _codebook_type("IQ3_XXS", 98),
    19: _codebook_type("IQ1_S", 50),
    20: BlockType("IQ4_NL", 32, 18, 8, _iq4_nl),
    21: _codebook_type("IQ3_S", 110),
    22: _codebook_type("IQ2_S", 82),
    23: BlockType("IQ4_XS", 256, 136, 8, _iq4_xs),
    29: _codebook_type("IQ1_M", 56),
    34: BlockType("TQ1_0", 256, 54, 4, _tq1_0),
    35: BlockType("TQ2_0", 256, 66, 4, _tq2_0),
    39: BlockType("MXFP4", 32, 17, 8, _mxfp4),
    40: BlockType("NVFP4", 64, 36, 8, _nvfp4),
}
