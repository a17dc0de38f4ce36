// Whether a sum of products can raise a floating-point flag, judged by its operands' exponents.
#pragma once

#include "core/types.h"

namespace gemmkit {

// The biased exponents of some float32 or float64 values, whose `Bits` are an unsigned integer.
// Zeros and the default NaN, which is NumPy's, raise nothing beside finite values and are left out.
// Other NaNs count as infinite, since a matrix unit would not keep their sign and payload.
template <class Bits>
struct Exponents {
  static constexpr int fraction_bits = sizeof(Bits) == 4 ? 23 : 52;
  static constexpr int infinite = sizeof(Bits) == 4 ? 255 : 2047, bias = infinite / 2;

  // Takes in more values. `bytes` is a multiple of a cache line.
  void add(const Byte* data, Index bytes) {
    typedef Bits Vector __attribute__((vector_size(16)));
    constexpr int ways = cache_line / 16;  // Independent chains of comparisons.
    constexpr Bits default_nan = Bits{2 * infinite + 1} << (fraction_bits - 1);
    Vector low[ways], high[ways];
    for (int way = 0; way < ways; ++way) {
      low[way] = ~Vector{};
      high[way] = Vector{};
    }
    for (Index offset = 0; offset < bytes; offset += cache_line)
      for (int way = 0; way < ways; ++way) {
        Vector x;
        __builtin_memcpy(&x, data + offset + way * sizeof x, sizeof x);
        const Vector size = x << 1;     // Without the sign.
        const Vector below = size - 1;  // A zero wraps round, and so is never the least.
        const Vector above = size & ~Vector(x == default_nan);
        low[way] = below < low[way] ? below : low[way];
        high[way] = above > high[way] ? above : high[way];
      }
    for (int way = 0; way < ways; ++way)
      for (unsigned lane = 0; lane < sizeof(Vector) / sizeof(Bits); ++lane) {
        least = min(least, int(low[way][lane] >> (fraction_bits + 1)));
        most = max(most, int(high[way][lane] >> (fraction_bits + 1)));
      }
  }

  // Or be invalid, which takes an infinity or a signalling NaN.
  bool may_overflow_with(const Exponents& other, Index depth) const {
    if (most == infinite || other.most == infinite) return true;
    // Each factor is below 2^(exponent + 1), and each rounding may double a term at worst.
    const int sum_bits = 64 - __builtin_clzll(depth) + 1;
    return (most - bias + 1) + (other.most - bias + 1) + sum_bits > bias;
  }

  // A tiny sum is exact, and so raises nothing, if every term is a multiple of the least subnormal.
  bool may_underflow_with(const Exponents& other) const {
    const auto last_place = [](int exponent) { return max(exponent, 1) - bias - fraction_bits; };
    return last_place(least) + last_place(other.least) < last_place(0);
  }

  int least = infinite, most = 0;
};

}  // namespace gemmkit
