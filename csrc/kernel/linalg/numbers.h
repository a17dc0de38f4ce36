// Real and complex numbers, one in each lane of a vector.
//
// The kernels of this folder are written for the `Vocabulary` of the file that includes them, in an
// unnamed namespace. What one lane holds never changes a bit of another's results.
#pragma once

#include "core/linalg_kernels.h"
#include "simd/shuffles.h"
#include "simd/square_root.h"

namespace gemmkit::lanewise {
namespace {

using S = Simd<Vocabulary, double>;
using Real = S::Vector;
using Mask = S::Bits;  // All ones or all zeros in each lane.
using RealBits = VectorOf<uint64_t, S::lanes>;
constexpr int lanes = S::lanes;
static_assert(lanes <= max_linalg_lanes);

constexpr double infinity = __builtin_inf(), not_a_number = __builtin_nan("");
constexpr double epsilon = 0x1p-52;
constexpr uint64_t sign_bit = uint64_t{1} << 63, exponent_bits = uint64_t{0x7ff} << 52;

struct Complex {
  Real re, im;
};
template <class N>
constexpr int parts = sizeof(N) / sizeof(Real);

template <class N>
GEMMKIT_INLINE Real* parts_of(N* numbers) {
  return reinterpret_cast<Real*>(numbers);
}

GEMMKIT_INLINE Real splat(double x) { return S::splat(x); }

GEMMKIT_INLINE Real select(Mask mask, Real chosen, Real other) {
#if defined(__x86_64__) && !defined(__AVX__)
  // SSE2 cannot compare 64-bit integers, so GCC would branch on each lane of a mask that it knows.
  asm("" : "+x"(mask));
  return Real((mask & Mask(chosen)) | (~mask & Mask(other)));
#else
  return mask < 0 ? chosen : other;
#endif
}
GEMMKIT_INLINE Complex select(Mask mask, Complex chosen, Complex other) {
  return {select(mask, chosen.re, other.re), select(mask, chosen.im, other.im)};
}

template <int Distance = lanes / 2>
GEMMKIT_INLINE bool any(Mask mask) {
  if constexpr (Distance == 1)
    return mask[0] | mask[1];
  else
    return any<Distance / 2>(mask | Mask(S::shuffle<pick::across<Distance>>(Real(mask), Real{})));
}

GEMMKIT_INLINE Real absolute(Real x) { return Real(RealBits(x) & ~sign_bit); }
GEMMKIT_INLINE Real with_sign_of(Real size, Real x) {
  return Real(RealBits(size) | (RealBits(x) & sign_bit));
}
// Both give `a` if either is NaN.
GEMMKIT_INLINE Real larger(Real a, Real b) { return b > a ? b : a; }
GEMMKIT_INLINE Real smaller(Real a, Real b) { return b < a ? b : a; }

GEMMKIT_INLINE Complex operator-(Complex a) { return {-a.re, -a.im}; }
GEMMKIT_INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
GEMMKIT_INLINE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
GEMMKIT_INLINE Complex operator*(Complex a, Real b) { return {a.re * b, a.im * b}; }
GEMMKIT_INLINE Complex operator/(Complex a, Real b) { return {a.re / b, a.im / b}; }
GEMMKIT_INLINE Complex operator*(Complex a, Complex b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
GEMMKIT_INLINE void operator+=(Complex& a, Complex b) { a = a + b; }
GEMMKIT_INLINE void operator-=(Complex& a, Complex b) { a = a - b; }

GEMMKIT_INLINE Real conjugate(Real x) { return x; }
GEMMKIT_INLINE Complex conjugate(Complex x) { return {x.re, -x.im}; }
// conjugate(a) * b.
GEMMKIT_INLINE Real inner(Real a, Real b) { return a * b; }
GEMMKIT_INLINE Complex inner(Complex a, Complex b) {
  return {a.re * b.re + a.im * b.im, a.re * b.im - a.im * b.re};
}
GEMMKIT_INLINE Real real_part(Real x) { return x; }
GEMMKIT_INLINE Real real_part(Complex x) { return x.re; }
GEMMKIT_INLINE Real squared(Real x) { return x * x; }
GEMMKIT_INLINE Real squared(Complex x) { return x.re * x.re + x.im * x.im; }
GEMMKIT_INLINE Real largest_part(Real x) { return absolute(x); }
GEMMKIT_INLINE Real largest_part(Complex x) { return larger(absolute(x.re), absolute(x.im)); }
GEMMKIT_INLINE Mask is_nonzero(Real x) { return x != 0; }
GEMMKIT_INLINE Mask is_nonzero(Complex x) { return (x.re != 0) | (x.im != 0); }
GEMMKIT_INLINE Mask is_nan(Real x) { return x != x; }
GEMMKIT_INLINE Mask is_nan(Complex x) { return is_nan(x.re) | is_nan(x.im); }

template <class N>
GEMMKIT_INLINE N from_real(Real x) {
  if constexpr (parts<N> == 1)
    return x;
  else
    return {x, Real{}};
}
template <class N>
GEMMKIT_INLINE N one() {
  return from_real<N>(splat(1));
}

// The power of two at or below |x|, kept where its reciprocal is a normal number too. Scaling by it
// rounds nothing.
GEMMKIT_INLINE Real binade(Real x) {
  return smaller(larger(Real(RealBits(x) & exponent_bits), splat(0x1p-1022)), splat(0x1p1022));
}
GEMMKIT_INLINE Real reciprocal_of_binade(Real power) {
  return Real((uint64_t{2046} << 52) - RealBits(power));
}

// A true division, and not a product with the reciprocal: that could overflow, and x / x would not
// always be 1, so a matrix with two equal rows could pass for regular.
template <class N>
class LaneDivisor {
 public:
  GEMMKIT_INLINE explicit LaneDivisor(N value) : value_(value) {
    if constexpr (parts<N> == 2) {
      scale_ = reciprocal_of_binade(binade(largest_part(value)));
      value_ = value * scale_;
      square_ = squared(value_);
    }
  }
  GEMMKIT_INLINE N divide(N x) const {
    if constexpr (parts<N> == 1)
      return x / value_;
    else
      return inner(value_, x * scale_) / square_;
  }

 private:
  N value_;
  Real scale_{}, square_{};
};

// Lines of numbers in scratch: the rows of a matrix, or its columns.
template <class N>
struct NumberLines {
  N* data;
  Index step;

  GEMMKIT_INLINE N* operator[](Index line) const { return data + line * step; }
  GEMMKIT_INLINE NumberLines from(Index line, Index place) const {
    return {data + line * step + place, step};
  }
};

class LaneScratch {
 public:
  GEMMKIT_INLINE explicit LaneScratch(Byte* memory) : next_(reinterpret_cast<Real*>(memory)) {}

  template <class N>
  GEMMKIT_INLINE N* take(Index count) {
    N* const taken = reinterpret_cast<N*>(next_);
    next_ += count * parts<N>;
    return taken;
  }
  // Lines whose length is a multiple of 8 would share a few sets of L1.
  template <class N>
  GEMMKIT_INLINE NumberLines<N> take(Index count, Index length) {
    const Index step = length + (length % 8 == 0);
    return {take<N>(count * step), step};
  }

 private:
  Real* next_;
};

template <class N>
GEMMKIT_INLINE void swap_where(Mask mask, N* first, N* second, Index count) {
  for (Index i = 0; i < count; ++i) {
    const N x = first[i], y = second[i];
    first[i] = select(mask, y, x);
    second[i] = select(mask, x, y);
  }
}

template <class N>
GEMMKIT_INLINE void subtract_multiple(N* from, const N* line, N factor, Index count) {
  for (Index i = 0; i < count; ++i) from[i] -= factor * line[i];
}

template <class N>
[[gnu::noinline]] void set_identity(NumberLines<N> lines, Index count, Index length) {
  for (Index line = 0; line < count; ++line) {
    for (Index i = 0; i < length; ++i) lines[line][i] = N{};
    lines[line][line] = one<N>();
  }
}

}  // namespace
}  // namespace gemmkit::lanewise
