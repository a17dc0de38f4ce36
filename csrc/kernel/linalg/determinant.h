// A product of pivots, whose exponent is kept apart so that no partial product overflows.
#pragma once

#include "kernel/linalg/transfer.h"

namespace gemmkit::lanewise {
namespace {

// Added to a small whole number, this leaves that number's biased exponent in the lowest bits.
constexpr double exponent_shifter = 0x1p52 + 1023;

GEMMKIT_INLINE Real exponent_of(Real power) {
  return Real(RealBits(power) >> 52 | RealBits(splat(0x1p52))) - exponent_shifter;
}
GEMMKIT_INLINE Real power_of_two(Real exponent) {
  return Real(RealBits(exponent + exponent_shifter) << 52);
}
GEMMKIT_INLINE Real normal_exponent(Real exponent) {
  return smaller(larger(exponent, splat(-1022)), splat(1022));
}

// log(x * 2^exponent) for an x from 1 to sqrt(8). The C library's would depend on the machine.
GEMMKIT_INLINE Real logarithm(Real x, Real exponent) {
  const Mask is_high = x > 1.4142135623730951;
  x = select(is_high, x * 0.5, x);
  exponent = select(is_high, exponent + 1, exponent);
  // log(x) = 2 atanh(t) = 2t + 2t (t^2 / 3 + t^4 / 5 + ...), and 2t = f - f t.
  const Real f = x - 1, t = f / (x + 1), square = t * t;
  Real series{};
  GEMMKIT_UNROLL
  for (int power = 23; power > 1; power -= 2) series = (series + 2.0 / power) * square;
  // The first part of log(2) is short, so that its product with the exponent is exact.
  constexpr double log2_high = 0x1.62e42p-1, log2_low = 0x1.fdf473de6af28p-22;
  return exponent * log2_high + (f - (t * (f - series) - exponent * log2_low));
}

template <class N>
class PivotProduct {
 public:
  // The sign is 0 for a singular matrix.
  GEMMKIT_INLINE explicit PivotProduct(Real sign)
      : mantissa_(from_real<N>(sign)), is_singular_(sign == 0) {}

  GEMMKIT_INLINE void multiply(N pivot) {
    mantissa_ = without_exponent(mantissa_ * without_exponent(pivot));
  }

  [[gnu::noinline]] void write(const LaneGroup& group) const {
    N value;
    if (group.shape.operation == LinalgOperation::det) {
      const Real last = normal_exponent(exponent_), first = normal_exponent(exponent_ - last);
      value = mantissa_ * power_of_two(first) * power_of_two(last);
    } else {
      Real size = largest_part(mantissa_);
      if constexpr (parts<N> == 2) size = square_root(squared(mantissa_));
      const Mask is_ordinary = (size < infinity) & ~is_singular_;
      const Real divisor = select(is_ordinary, size, splat(1));
      value = mantissa_ / divisor;
      if constexpr (parts<N> == 1)
        value = select(size == infinity, with_sign_of(splat(1), value), value);
      Real log = select(is_ordinary, logarithm(divisor, exponent_), size);
      log = select(is_singular_, splat(-infinity), log);
      store(group.operands[operand::y], 1, 1, as_column(&log));
    }
    value = select(is_singular_, N{}, value);
    store(group.operands[operand::x], 1, 1, as_column(&value));
  }

 private:
  GEMMKIT_INLINE N without_exponent(N x) {
    const Real power = binade(largest_part(x));
    exponent_ += exponent_of(power);
    return x * reciprocal_of_binade(power);
  }

  N mantissa_;
  Real exponent_{};
  const Mask is_singular_;
};

}  // namespace
}  // namespace gemmkit::lanewise
