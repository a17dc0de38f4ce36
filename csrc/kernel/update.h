// alpha * sum + beta * old, in the order that strict mode defines.
#pragma once

#include "core/kernel_table.h"
#include "simd/shuffles.h"

namespace gemmkit {

// (even, odd, even, odd, ...), for vectors of interleaved real and imaginary parts.
template <class S>
GEMMKIT_INLINE typename S::Vector splat_pair(typename S::Scalar even, typename S::Scalar odd) {
  return S::template shuffle<pick::alternate<1, 0>>(S::splat(even), S::splat(odd));
}

template <class S>
GEMMKIT_INLINE typename S::Vector swap_pairs(typename S::Vector v) {
  return S::template shuffle<pick::other_of_pair>(v, v);
}

template <int Rows, int RowBytes>
GEMMKIT_INLINE void prefetch_output(const Byte* c, const Output& output) {
#pragma GCC unroll 1
  for (int i = 0; i < Rows; ++i, c += output.to.row_stride) {
    GEMMKIT_UNROLL
    for (int line = 0; line < RowBytes; line += cache_line) __builtin_prefetch(c + line, 1);
  }
}

// `Parts` is 2 for complex numbers. A real alpha or beta scales both parts alone, so that it
// makes no NaN out of an infinity.
template <class S, int Parts>
class Update {
  using T = typename S::Scalar;
  using Vector = typename S::Vector;

 public:
  GEMMKIT_INLINE explicit Update(const Output& output)
      : alpha_(splat(output.alpha.real)),
        beta_(splat(output.beta.real)),
        start_(splat(output.start)),
        alpha_imag_(T(output.alpha.imag)),
        beta_imag_(T(output.beta.imag)) {}

  GEMMKIT_INLINE Vector operator()(Vector sum) const { return add(sum, start_); }

  GEMMKIT_INLINE Vector operator()(Vector sum, Vector old) const {
    return add(sum, add_imaginary(beta_imag_, old, beta_ * old));
  }

 private:
  GEMMKIT_INLINE static Vector splat(double x) {
    return S::splat(S::is_float ? T(x) : T(static_cast<int64_t>(x)));
  }

  GEMMKIT_INLINE Vector add(Vector sum, Vector c) const {
    return add_imaginary(alpha_imag_, sum, S::multiply_add(alpha_, sum, c));
  }

  GEMMKIT_INLINE static Vector add_imaginary(T factor, Vector x, Vector c) {
    if constexpr (Parts == 2) {
      if (factor == 0) return c;
      asm volatile("");  // Or Clang computes it regardless, and zero times infinity raises a flag.
      return S::multiply_add(splat_pair<S>(-factor, factor), swap_pairs<S>(x), c);
    }
    return c;
  }

  Vector alpha_, beta_, start_;
  T alpha_imag_, beta_imag_;
};

}  // namespace gemmkit
