// Schemes that multiply less: Strassen's seven products of halves in place of eight, and three real
// products for a complex one in place of four.
#pragma once

#include "core/scheme_kernels.h"
#include "plan/strategy.h"

namespace gemmkit {

// Lines are summed in pieces of this many elements, and this many lines before they are transposed.
inline constexpr Index scheme_piece = 1024, scheme_band = 16;

// The sizes of a scheme's own products, and offsets into its scratch.
struct SchemeLayout {
  SchemeLayout(const Job& job, const Plan& plan);

  const FamilyKernels& real;  // What multiplies.
  Index m, n, k;
  Index tile_rows, tile_cols;
  Index lhs_row, rhs_panel, rhs, shared_bytes;  // The packed A comes first.
  Index band, peaks, worker_bytes;              // And here the buffers of single lines.
};

// Adds a scheme to a finished Plan, if one pays. The Plan's own route remains, for operands whose
// values turn out not to suit.
void choose_scheme(const PlanInputs& inputs, Plan& plan);

// Of the plain product's time. Sums and copies take back half of what a scheme saves.
inline double share_left_by_scheme(const Arithmetic& arithmetic) {
  return (1 - arithmetic.strassen_levels / 16.0) * (arithmetic.three_products ? 7 / 8.0 : 1);
}

}  // namespace gemmkit
