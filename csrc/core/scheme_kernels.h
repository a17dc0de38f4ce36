// The passes over memory that fast math adds to its products: route/scheme.cpp.
#pragma once

#include "core/kernel_table.h"

namespace gemmkit {

inline constexpr int max_terms = 4;

// A signed sum of 1, 2 or 4 contiguous lines. A complex one is then made real: its two parts are
// multiplied by `weights` and added.
struct LineSum {
  const Byte* lines[max_terms];
  int signs[max_terms], count;
  int weights[2];
  Index length, ahead;  // The second is how far ahead to prefetch, in bytes.
  Panels target;        // One row of them.
};

struct SchemeKernels {
  void (*add_lines)(const LineSum&);
  // Raises each of `count` real magnitudes to that in the line, and returns the largest of the
  // line. As bits, they keep their order, with infinity and NaN last. Null for integers.
  uint64_t (*raise_peaks)(const Byte* line, Index count, Byte* peaks);
  // As the family's `finish`, from real sums to a plain C.
  FinishKernel add_tile;
};

}  // namespace gemmkit
