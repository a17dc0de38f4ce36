// Where the elements of a prepacked operand are.
//
// A panel is as wide as the main tile and holds every k in order:
//   floats     one row for each k, in the operand's own type;
//   8-bit      one row for each group of k, as the int8 family packs it;
//   quantised  one row of codes for each k, then one row of float32 scales for each group. With
//              4 bits, byte i of each vector-sized run has column i of one vector in its low half
//              and column i of the next vector in its high half.
#pragma once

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

// One column of quantised weights.
class QuantizedColumn {
 public:
  QuantizedColumn(const Packed& packed, Index col)
      : row_bytes_(bytes_per_depth(packed)),
        scale_row_(packed.panel_width * 4),
        bits_(packed.bits) {
    const Index j = col % packed.panel_width, lanes = packed.lanes;
    codes_ = panel_of(packed, col) + (bits_ == 8 ? j : j / (2 * lanes) * lanes + j % lanes);
    scales_ = panel_of(packed, col) + scales_offset(packed) + 4 * j;
    shift_ = bits_ == 8 ? 0 : j / lanes % 2 * 4;
  }

  int8_t code(Index k) const {
    return static_cast<int8_t>(codes_[k * row_bytes_] << (8 - bits_ - shift_)) >> (8 - bits_);
  }
  // The panel must start out as zeros.
  void set_code(Index k, int8_t code) const {
    codes_[k * row_bytes_] |= (code & ((1 << bits_) - 1)) << shift_;
  }
  Byte* scale(Index group) const { return scales_ + group * scale_row_; }

 private:
  Byte *codes_, *scales_;
  Index row_bytes_, scale_row_;
  int bits_, shift_;
};

// The family whose main tile sets the width of a panel of this type.
inline Family packing_family(DType type) {
  return find_type_rule(Rules::matmul, type, type, type)->family;
}

// Writes `depth` x `cols` values from (k, col) on, in the packed type.
void unpack_block(const Packed& packed, const FamilyKernels& int8, Index k, Index col, Index depth,
                  Index cols, const Matrix& target);

}  // namespace gemmkit
