// Quantised weights times activations that are quantised to int8: route/quantized.cpp.
//
// A strip of A holds, for each group of k: three words for each row (see `GroupWord`), and then for
// each four or eight k the codes of each row. problem/packed_layout.h describes the panels of B.
#pragma once

#include "core/kernel_table.h"

namespace gemmkit {

// The scale; what the integer sum starts from; the scale times the sum of the codes.
enum class GroupWord { scale, start, weighted_sum, count };

// Whole groups of one row of a strip. Each group, the last too, is a multiple of 8 long.
struct QuantizeRun {
  const Byte* values;  // float32.
  Index depth, group;
  int code_shift;  // Of the weights.
  Byte* strip;     // At the first group.
  int row, rows;
};

// A strip by a whole panel.
struct CodeRun {
  const Byte *strip, *panel;
  Index depth, group;  // Both are multiples of 8.
  bool has_offsets;
  Byte* sums;  // float32, in rows as wide as the panel.
};

struct CodeTiles {
  int rows;
  int lhs_bytes;       // Of one code of A.
  bool stores_signed;  // The codes of B.
  void (*quantize)(const QuantizeRun&);
  void (*tiles[max_tile_rows + 1])(const CodeRun&);
  bool stores_eights = false;  // Whether eight k of a row or column lie together, and not four.
};

struct CodeKernels {
  CodeTiles eight_bits, four_bits;

  const CodeTiles& of(int bits) const { return bits == 8 ? eight_bits : four_bits; }
};

}  // namespace gemmkit
