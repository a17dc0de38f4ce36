// In which order to multiply several tensors, two at a time.
#pragma once

#include "composite/tensor.h"
#include "core/machine.h"

namespace gemmkit {

inline constexpr int max_factors = 64;

// What a step takes beside its multiply-adds, in multiply-adds. Strict mode has these values on any
// CPU, since they decide its order and so its bits.
struct StepCosts {
  double element = 8;    // To write one and read it again.
  double call = 10'000;  // Of one product.
};

// By the cost model, for sums of this type.
StepCosts step_costs(const Machine& machine, DType type);

// Two things to multiply. The factors are numbered from 0, and the product of each pair in an order
// gets the next number after them.
struct FactorPair {
  uint8_t first, second;
};

// Writes the `count` - 1 pairs of a cheap order. It searches for as long as that can pay, by a
// count and never by the clock, so the order depends on the arguments alone.
void choose_order(const IndexSet* factors, int count, IndexSet result, const double* lengths,
                  double element_cost, FactorPair* order);

}  // namespace gemmkit
