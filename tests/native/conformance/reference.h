// What each element of C must be, computed one at a time.
#pragma once

#include "core/problem.h"

namespace gemmkit::conformance {

// `product` has no stack, no packed operand and always an epilogue. `old` is the element as it was.
// Integers must be exact, and so must strict sums of real numbers.
bool is_right(const Problem& product, bool strict, Index row, Index col, const Byte* old);

}  // namespace gemmkit::conformance
