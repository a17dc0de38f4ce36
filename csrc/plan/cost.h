// Rough costs in cycles, from which the planner picks among ways to compute the same product.
#pragma once

#include "plan/planner.h"

namespace gemmkit {

// For a power of two: planning a small product has no time for a division.
inline Index count_of(Index x, int unit) { return (x + unit - 1) >> __builtin_ctz(unit); }

// Of packing `rows` x `cols` elements so that the rows become contiguous.
double packing_cycles(const PlanInputs& in, const Matrix& source, Index rows, Index cols);

// Of one product in either form, as it stands or transposed. Dots must exist for the family.
double chain_cycles(const PlanInputs& in, bool transposed);
double dot_cycles(const PlanInputs& in, bool transposed);

// Whether transposing tiles beat packing, for a B that they can read.
bool transposing_wins(const PlanInputs& in);

}  // namespace gemmkit
