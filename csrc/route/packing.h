// Brings blocks of A and B, prepacked ones too, into the form that the family's kernels read.
#pragma once

#include "route/subproblem.h"

namespace gemmkit {

void pack_lhs_block(const Job& job, const Matrix& a, Span rows, Span depth, Byte* target,
                    Index target_row);
void pack_rhs_block(const Job& job, const Matrix& b, Span depth, Span cols, const Panels& target);

// Tells a run that starts at depth `k` of a quantised panel where its scales are.
void locate_scales(const Packed& packed, Index k, TileRun& run);

}  // namespace gemmkit
