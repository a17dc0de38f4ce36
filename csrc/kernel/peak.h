// A loop of nothing but independent multiply-adds: the yardstick for every kernel's speed.
#pragma once

#include "simd/vector.h"

namespace gemmkit {

// Returns the number of floating-point operations that it did.
template <class S>
Index fma_peak(Index rounds) {
  using T = typename S::Scalar;
  constexpr int chains = S::Isa::registers - 2;
  // Volatile, so that the compiler can neither merge the chains nor drop them.
  volatile T opaque = T(1e-12);
  const auto growth = S::splat(opaque);
  typename S::Vector sums[chains];
  GEMMKIT_UNROLL
  for (int i = 0; i < chains; ++i) sums[i] = S::splat(1 + opaque);
  for (Index round = 0; round < rounds; ++round) {
    GEMMKIT_UNROLL
    for (int i = 0; i < chains; ++i) sums[i] = S::multiply_add(sums[i], growth, sums[i]);
  }
  GEMMKIT_UNROLL
  for (int i = 0; i < chains; ++i) {
    [[maybe_unused]] volatile typename S::Vector result = sums[i];
  }
  return rounds * chains * S::lanes * 2;
}

}  // namespace gemmkit
