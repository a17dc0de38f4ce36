// Where the elements of a prepacked operand are.
//
// A panel is as wide as the main tile and holds every k in order:
//   floats     one row for each k, in the operand's own type;
//   8-bit      one row for each group of k, as the int8 family packs it;
//   quantised  one row of codes for each k, then one row of float32 scales for each group, and then
//              any offsets likewise. With 4 bits, byte i of each vector-sized run has column i of
//              one vector in its low half and column i of the next vector in its high half.
// If the weights quantise A, each group has its scales, any offsets, and then its codes: four k in
// four bytes for each column. With 4 bits, the next four k are in the high halves of those bytes.
// With `stores_eights` a column has eight k in eight bytes, whose high halves, with 4 bits, belong
// to the next column but one.
#pragma once

#include "core/code_kernels.h"
#include "core/problem.h"
#include "core/type_rules.h"

namespace gemmkit {

// How far ahead to prefetch a panel that comes from memory.
inline constexpr Index panel_lookahead = 4096;

// True if a panel is an ordinary strided matrix.
inline bool has_plain_panels(const Packed& packed) { return !packed.bits && !is_byte(packed.type); }

// The bytes that one k takes in a panel.
inline Index bytes_per_depth(const Packed& packed) {
  return packed.panel_width * (packed.bits ? packed.bits : 8 * size_of(packed.type)) / 8;
}

inline Index scales_offset(const Packed& packed) {
  return round_up(packed.depth * bytes_per_depth(packed), cache_line);
}

inline Byte* panel_of(const Packed& packed, Index col) {
  return packed.data + col / packed.panel_width * packed.panel_bytes;
}

// From (k, col) to the end of its plain panel.
inline Matrix panel_matrix(const Packed& packed, Index k, Index col) {
  return Matrix{panel_of(packed, col), bytes_per_depth(packed), size_of(packed.type), packed.type}
      .from(k, col % packed.panel_width);
}

// Codes are laid out this many k at a time. A group is a multiple of it, though the last may be
// short.
inline constexpr Index code_step = 8;

// Where the codes, scales and offsets of one quantised panel are, in bytes from its start.
class CodeLayout {
 public:
  explicit CodeLayout(const Packed& packed) : p_(packed) {}

  Index panel_bytes() const {
    if (!p_.quantizes_lhs) return scales(groups() << p_.has_offsets);
    return groups() * header_ + round_up(p_.depth, code_step) * row_;
  }
  Index scales(Index group) const {
    return p_.quantizes_lhs ? group * (header_ + p_.group * row_)
                            : scales_offset(p_) + group * scale_row_;
  }
  Index scale_to_offset() const { return (p_.quantizes_lhs ? 1 : groups()) * scale_row_; }

  // `k` is a multiple of code_step.
  Index codes(Index k) const {
    return k * row_ + (p_.quantizes_lhs ? (k / p_.group + 1) * header_ : 0);
  }

  // Of step `i` from there, in column `j` of the panel.
  int code(const Byte* codes, Index i, Index j) const {
    const bool is_narrow = p_.bits == 4;
    Index place = i * row_ + j, is_high = 0;
    if (p_.stores_eights) {
      place = 8 * (is_narrow ? j / 4 * 2 + j % 2 : j) + i;
      is_high = j & 2;
    } else if (p_.quantizes_lhs) {
      place = 4 * j + i % 4 + (is_narrow ? 0 : i / 4 * 4 * row_);
      is_high = i / 4;
    } else if (is_narrow) {
      place = i * row_ + (j >> 1 & -p_.lanes) + (j & (p_.lanes - 1));
      is_high = j & p_.lanes;
    }
    const Byte top = is_narrow && !is_high ? codes[place] << 4 : codes[place];
    return ((p_.stores_signed ? int{int8_t(top)} : int{top}) >> (8 - p_.bits)) + p_.code_shift;
  }

 private:
  Index groups() const { return ceil_div(p_.depth, p_.group); }

  const Packed& p_;
  const Index row_ = bytes_per_depth(p_), scale_row_ = 4 * p_.panel_width;
  const Index header_ = scale_row_ << p_.has_offsets;
};

// Of the first `depth` values of one row of A, once it is quantised for these weights.
inline Index quantized_lhs_bytes(const Packed& packed, const CodeTiles& tiles, Index depth) {
  return ceil_div(depth, packed.group) * 4 * static_cast<int>(GroupWord::count) +
         round_up(depth, code_step) * tiles.lhs_bytes;
}

// How many of them are widened to float32 at a time.
inline Index quantized_lhs_piece(const Packed& packed) { return round_up(2048, packed.group); }

// The family whose main tile sets the width of a panel of this type.
inline Family packing_family(DType type) {
  return find_type_rule(Rules::matmul, type, type, type)->family;
}

// Writes `depth` x `cols` values from (k, col) on, in the packed type.
void unpack_block(const Packed& packed, const FamilyKernels& int8, Index k, Index col, Index depth,
                  Index cols, const Matrix& target);

}  // namespace gemmkit
