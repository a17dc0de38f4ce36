// The steps between the two products of composite/attention.cpp. All work lane by lane.
#pragma once

#include "core/kernel_table.h"

namespace gemmkit {

// `rows` rows of `vectors` float32 vectors without a gap, and one such row each of peaks and
// totals.
struct SoftmaxBlock {
  Byte* data;
  Index rows;
  int vectors;
  Byte *peaks, *totals;
};

struct ScoreMask {
  // Null, or 32-bit values laid out as the block is: to be added, or if `is_bool` 0 to hide.
  const Byte* data = nullptr;
  bool is_bool = false;
  bool is_per_row = false;         // There is only one value for each row.
  Index diagonal = largest_index;  // Row r is hidden from the columns before r - diagonal.
};

struct SoftmaxKernels {
  // Scales and masks the scores, and raises the peaks to them.
  void (*score)(const SoftmaxBlock&, float scale, const ScoreMask& mask);
  // Replaces each by exp(score - peak), and adds that to the total.
  void (*exponentiate)(const SoftmaxBlock&);
  // Divides by the totals. The peaks become NaN where a value is not finite, and 0 elsewhere.
  void (*normalize)(const SoftmaxBlock&);
  PackKernel pack_flags;  // Bytes to 32-bit words.
};

}  // namespace gemmkit
