// In which order to multiply several tensors, two at a time.
#pragma once

#include "composite/tensor.h"

namespace gemmkit {

inline constexpr int max_factors = 64;

// Writing an element and reading it again takes about as long as so many multiply-adds.
inline constexpr double element_cost = 8;

// Two things to multiply. The factors are numbered from 0, and the product of each pair in an order
// gets the next number after them.
struct FactorPair {
  uint8_t first, second;
};

// Writes the `count` - 1 pairs of a cheap order. It searches for as long as that can pay, by a
// count and never by the clock, so the order depends on the arguments alone.
void choose_order(const IndexSet* factors, int count, IndexSet result, const double* lengths,
                  FactorPair* order);

}  // namespace gemmkit
