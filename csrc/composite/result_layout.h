// The order in memory of the axes of a contraction's result, where the caller leaves it open.
#pragma once

#include "composite/tensor.h"

namespace gemmkit {

// Orders the axes so that the product of `a` and `b` writes whole matrices: its columns come first,
// then its rows, then the stack. `indices` has the index of each of the result's `rank` axes, and
// `inside_out` gets the axes, from the innermost in memory.
void order_as_matrices(const NamedTensor& a, const NamedTensor& b, const uint8_t* indices, int rank,
                       int* inside_out);

}  // namespace gemmkit
