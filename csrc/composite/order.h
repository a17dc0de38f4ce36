// In which order to multiply several tensors, two at a time.
#pragma once

#include "core/types.h"

namespace gemmkit {

// One bit for each index of an expression.
using IndexSet = uint64_t;
inline constexpr int max_factors = 64;

struct FactorPair {
  int first, second;  // `first` is the less.
};

// The indices that the factors other than these two have, and the result.
IndexSet needed_after(const IndexSet* factors, int count, FactorPair pair, IndexSet result);

// The two to multiply next. `sizes` has one for each bit. For a few factors this is the start of
// the order with the fewest multiplications; for more, the step that frees the most memory.
FactorPair next_pair(const IndexSet* factors, int count, IndexSet result, const double* sizes);

}  // namespace gemmkit
