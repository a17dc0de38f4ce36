// The steps between the two products of attention. All work lane by lane.
#pragma once

#include "core/kernel_table.h"

namespace gemmkit {

inline constexpr Index max_softmax_lanes = max_tile_vectors * widest_vector / 4;
inline constexpr float hidden_score = -__builtin_inff();

// `rows` rows of `vectors` float32 vectors, without a gap.
struct SoftmaxBlock {
  Byte* data;
  Index rows;
  int vectors;
};

// What is known so far of each column of a series of blocks.
struct alignas(widest_vector) SoftmaxLanes {
  float peaks[max_softmax_lanes];    // The largest score.
  double totals[max_softmax_lanes];  // The sum of the weights.
  int32_t terms[max_softmax_lanes];  // The weights that are not zero.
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
  void (*score)(const SoftmaxBlock&, float scale, const ScoreMask& mask, SoftmaxLanes&);
  // Replaces each score by its weight, exp(score - peak), which enters the totals and the terms.
  void (*exponentiate)(const SoftmaxBlock&, SoftmaxLanes&);
  // For each column, finds the row from which on there are `counts` weights that are not zero.
  // That is `rows` for a count of 0 or less.
  void (*find_cuts)(const SoftmaxBlock&, const int32_t* counts, int32_t* cuts);
  // Row r of the block is row `first` + r of the cuts. Moves the values from each column's cut on
  // to `later`, and leaves zeros in all other places of both.
  void (*split)(const SoftmaxBlock&, Index first, const int32_t* cuts, Byte* later);
  // In the columns with a count above 0, moves the sums into the float64 ones of `wide`.
  void (*carry)(const SoftmaxBlock& sums, const int32_t* counts, Byte* wide);
  // Adds the float64 sums of `wide`, if not null, and divides by the totals. The peaks become NaN
  // where a value is not finite, and 0 elsewhere.
  void (*normalize)(const SoftmaxBlock& sums, const Byte* wide, SoftmaxLanes&);
  PackKernel pack_flags;  // Bytes to 32-bit words.
};

}  // namespace gemmkit
