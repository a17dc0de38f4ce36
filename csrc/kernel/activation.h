// The activations, on whole vectors. They use only correctly rounded operations, in a fixed order,
// so every ISA gives the same bits. That order is part of strict mode's definition and must stay.
#pragma once

#include "core/epilogue.h"
#include "kernel/activation_constants.h"

namespace gemmkit {

// The smooth functions work on a = |x|, capped at the limit where their exponential becomes exactly
// zero. That gives the right values at infinity, and keeps huge arguments away from subnormal
// arithmetic, which is a hundred times slower on some processors.
template <class S>
class Activations {
  using T = typename S::Scalar;
  using Vector = typename S::Vector;
  using Bits = typename S::Bits;
  using Constants = ActivationConstants<T>;

 public:
  GEMMKIT_INLINE static Vector relu(Vector x) { return x <= Vector{} ? Vector{} : x; }

  GEMMKIT_INLINE static Vector leaky_relu(Vector x, Vector slope) {
    const Vector finite_if_flat = slope == Vector{} ? S::splat(-1) : x;  // Not 0 * infinity.
    return x < Vector{} ? finite_if_flat * slope : x;
  }

  GEMMKIT_INLINE static Vector clamp(Vector x, Vector low, Vector high) {
    return at_most(x < low ? low : x, high);
  }

  // max(x, 0) - a * Phi(-a), where Phi(-a) is a Gaussian times a rational function.
  GEMMKIT_INLINE static Vector gelu(Vector x) {
    constexpr int headroom = Constants::gelu_headroom;
    constexpr T step = 2 * Constants::ln2_short;
    // Capped as integers, which is one instruction; a NaN comes back through max(x, 0).
    const Bits size = bits(magnitude(x)), limit = bits(S::splat(Constants::gelu_limit));
    const Vector a = real(size < limit ? size : limit);
    const Vector counter = count_down<headroom>(a * a, 1 / step);
    const Vector whole_steps = S::fma(counter, S::splat(step), S::splat(-start<headroom> * step));
    const Vector rest = S::fma(a, a, whole_steps);
    const Vector gaussian = S::fma(rest, polynomial(rest, Constants::gaussian), S::splat(1));
    const Vector tail = polynomial(a, Constants::tail_numerator, -1) * gaussian /
                        polynomial(a, Constants::tail_denominator);
    return S::fma(a * power_of_two(counter), tail, x < Vector{} ? Vector{} : x);
  }

  // x * sigmoid(linear * x + cubic * x^3). The exponential would magnify the rounding errors of its
  // argument a hundredfold, so they are carried along.
  GEMMKIT_INLINE static Vector gelu_tanh(Vector x) {
    const Vector a = at_most(magnitude(x), S::splat(Constants::gelu_tanh_limit));
    const Vector linear = S::splat(Constants::linear_short), cubic = S::splat(Constants::cubic);
    const Vector square = a * a;
    const Vector rate = S::fma(cubic, square, linear);
    Vector lost = S::fma(S::splat(Constants::cubic_rest), square, S::splat(Constants::linear_rest));
    lost = S::fma(cubic, S::fma(a, a, -square), lost) + S::fma(cubic, square, linear - rate);

    const Vector counter = count_down<Constants::weighted_headroom>(a * rate, Constants::log2_e);
    const Vector exponent = counter - S::splat(start<Constants::weighted_headroom>);
    Vector rest = S::fma(a, rate, exponent * S::splat(Constants::ln2_short));
    rest = S::fma(exponent, S::splat(Constants::ln2_rest), S::fma(a, lost, rest));
    return times_sigmoid(x, a, {power_of_two(counter), rest});
  }

  GEMMKIT_INLINE static Vector silu(Vector x) {
    const Vector a = at_most(magnitude(x), S::splat(Constants::silu_limit));
    return times_sigmoid(x, a, reduce<Constants::weighted_headroom>(a));
  }

  GEMMKIT_INLINE static Vector sigmoid(Vector x) {
    const Vector one = S::splat(1);
    const Decay e = reduce<0>(at_most(magnitude(x), S::splat(Constants::sigmoid_limit)));
    const Vector fraction = S::fma(e.rest, polynomial(e.rest, Constants::decay), one);
    return (x < Vector{} ? e.scale : one) * (x < Vector{} ? fraction : one) /
           S::fma(e.scale, fraction, one);
  }

  // rise / (2 - rise), where rise = 1 - exp(-2a) is formed without cancellation.
  GEMMKIT_INLINE static Vector tanh(Vector x) {
    const Vector one = S::splat(1), a = magnitude(x);
    const Decay e = reduce<0>(at_most(a + a, S::splat(Constants::sigmoid_limit)));
    const Vector fall = e.rest * polynomial(e.rest, Constants::decay, -1);
    const Vector rise = S::fma(e.scale, fall, one - e.scale);
    // Rounding upwards could pass 1, and rounding downwards makes 1 - 1 a negative zero.
    const Vector size = at_most(magnitude(rise / (S::splat(2) - rise)), one);
    return real(bits(size) | (bits(x) ^ bits(a)));
  }

  // exp(-t) for t >= 0: exactly 1 at 0, and exactly 0 from about 88 on in float32.
  GEMMKIT_INLINE static Vector exp_of_minus(Vector t) {
    const Decay e = reduce<0>(at_most(t, S::splat(Constants::sigmoid_limit)));
    return e.scale * S::fma(e.rest, polynomial(e.rest, Constants::decay), S::splat(1));
  }

 private:
  // exp(-t) = scale * exp(-rest) / 2^Headroom, where scale is a power of two and 2|rest| <= ln 2.
  struct Decay {
    Vector scale, rest;
  };

  GEMMKIT_INLINE static Bits bits(Vector x) { return __builtin_bit_cast(Bits, x); }
  GEMMKIT_INLINE static Vector real(Bits x) { return __builtin_bit_cast(Vector, x); }
  GEMMKIT_INLINE static Vector magnitude(Vector x) { return real(bits(x) & ~bits(-Vector{})); }
  GEMMKIT_INLINE static Vector at_most(Vector x, Vector high) { return high < x ? high : x; }

  // Horner's rule. `factor` is plus or minus a power of two, which folds into the coefficients.
  template <int Count>
  GEMMKIT_INLINE static Vector polynomial(Vector x, const T (&coefficients)[Count], T factor = 1) {
    Vector sum = S::splat(coefficients[Count - 1] * factor);
#pragma GCC unroll 16
    for (int i = Count - 2; i >= 0; --i) sum = S::fma(sum, x, S::splat(coefficients[i] * factor));
    return sum;
  }

  // A counter is a whole number whose leading fraction bits spell the sign and exponent fields of a
  // power of two. At start<Headroom> that power is 2^Headroom; counted down to the end, it is zero.
  static constexpr int counter_bits = 8 * sizeof(T) - Constants::fraction_bits;
  template <int Headroom>
  static constexpr T start = (1 << counter_bits) + Constants::exponent_bias + Headroom;

  // start - round(t * rate). Masking, unlike adding a huge number, rounds alike in every mode.
  template <int Headroom>
  GEMMKIT_INLINE static Vector count_down(Vector t, T rate) {
    constexpr int below_one = Constants::fraction_bits - counter_bits;
    const Vector sum = S::fma(t, S::splat(-rate), S::splat(start<Headroom> + T{0.5}));
    return real(bits(sum) & (~Bits{} << below_one));
  }
  GEMMKIT_INLINE static Vector power_of_two(Vector counter) {
    return real(bits(counter) << counter_bits);
  }

  template <int Headroom>
  GEMMKIT_INLINE static Decay reduce(Vector t) {
    const Vector counter = count_down<Headroom>(t, Constants::log2_e);
    const Vector exponent = counter - S::splat(start<Headroom>);
    const Vector rest = S::fma(exponent, S::splat(Constants::ln2_short), t);
    return {power_of_two(counter), S::fma(exponent, S::splat(Constants::ln2_rest), rest)};
  }

  // x * sigmoid(t) for a t of x's sign, given exp(-|t|). The headroom lets a * exp(-|t|) stay
  // accurate where the exponential alone would underflow.
  GEMMKIT_INLINE static Vector times_sigmoid(Vector x, Vector a, Decay e) {
    constexpr T unit = T{1} / (1 << Constants::weighted_headroom);
    const Vector fraction =
        S::fma(e.rest, polynomial(e.rest, Constants::decay, unit), S::splat(unit));
    return (x < Vector{} ? a * e.scale * -fraction : x) / S::fma(e.scale, fraction, S::splat(1));
  }
};

// `first` is the slope of leaky_relu or the low end of clamp, `second` the high end of clamp.
template <class S>
GEMMKIT_INLINE typename S::Vector activate(Activation which, typename S::Vector x,
                                           typename S::Vector first, typename S::Vector second) {
  using Functions = Activations<S>;
  switch (which) {
    case Activation::none:
      break;
    case Activation::relu:
      return Functions::relu(x);
    case Activation::leaky_relu:
      return Functions::leaky_relu(x, first);
    case Activation::clamp:
      return Functions::clamp(x, first, second);
    case Activation::gelu:
      return Functions::gelu(x);
    case Activation::gelu_tanh:
      return Functions::gelu_tanh(x);
    case Activation::silu:
      return Functions::silu(x);
    case Activation::sigmoid:
      return Functions::sigmoid(x);
    case Activation::tanh:
      return Functions::tanh(x);
  }
  return x;
}

}  // namespace gemmkit
