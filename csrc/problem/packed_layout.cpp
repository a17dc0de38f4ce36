#include "problem/packed_layout.h"

namespace gemmkit {
namespace {

void unpack_weights(const Packed& packed, Index k, Index col, Index depth, const Matrix& target) {
  const CodeLayout layout(packed);
  const Byte* panel = panel_of(packed, col);
  const Index j = col % packed.panel_width;
  for (Index at = k; at < k + depth;) {
    const Index first = round_down(at, code_step);
    const Byte* codes = panel + layout.codes(first);
    const Byte* scales = panel + layout.scales(first / packed.group) + 4 * j;
    float scale, offset = 0;
    __builtin_memcpy(&scale, scales, sizeof scale);
    if (packed.has_offsets)
      __builtin_memcpy(&offset, scales + layout.scale_to_offset(), sizeof offset);
    for (; at < min(first + code_step, k + depth); ++at) {
      float weight = float(layout.code(codes, at - first, j)) * scale;
      if (packed.has_offsets) weight += offset;
      __builtin_memcpy(target.at(at - k, 0), &weight, sizeof weight);
    }
  }
}

void unpack_bytes(const Packed& packed, const FamilyKernels& int8, Index k, Index col, Index depth,
                  const Matrix& target) {
  const Byte* column = panel_of(packed, col) + col % packed.panel_width * int8.group;
  const Byte flip = packed.type == int8.rhs ? 0 : 0x80;
  for (Index i = 0; i < depth; ++i) {
    const Index within = (k + i) & (int8.group - 1);
    *target.at(i, 0) = column[(k + i - within) * packed.panel_width + within] ^ flip;
  }
}

template <int Size>
void copy_column(const Matrix& source, Index depth, const Matrix& target) {
  for (Index i = 0; i < depth; ++i) __builtin_memcpy(target.at(i, 0), source.at(i, 0), Size);
}

void unpack_plain(const Matrix& source, Index depth, const Matrix& target) {
  static constexpr decltype(&copy_column<2>) by_size[] = {copy_column<2>, copy_column<4>,
                                                          copy_column<8>, copy_column<16>};
  by_size[__builtin_ctzll(size_of(source.type)) - 1](source, depth, target);
}

}  // namespace

void unpack_block(const Packed& packed, const FamilyKernels& int8, Index k, Index col, Index depth,
                  Index cols, const Matrix& target) {
  constexpr Index band = 64;  // So that both sides stay in the cache from column to column.
  for (Index i = 0; i < depth; i += band) {
    const Index height = min(band, depth - i);
    for (Index j = 0; j < cols; ++j) {
      if (packed.bits)
        unpack_weights(packed, k + i, col + j, height, target.from(i, j));
      else if (is_byte(packed.type))
        unpack_bytes(packed, int8, k + i, col + j, height, target.from(i, j));
      else
        unpack_plain(panel_matrix(packed, k + i, col + j), height, target.from(i, j));
    }
  }
}

}  // namespace gemmkit
