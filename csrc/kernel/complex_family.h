// Complex numbers as they are stored, interleaved. The real and the imaginary part of A each
// multiply B into an accumulator of their own, so the inner loop is the real one, with no shuffle.
#pragma once

#include "kernel/real_family.h"

namespace gemmkit {

template <class S>
struct ComplexFamily : RealFamily<S> {
  using T = typename S::Scalar;
  using Vector = typename S::Vector;
  static constexpr int parts = 2, rhs_bits = 16 * sizeof(T);

  // sum[0] is (rr, ri) and sum[1] is (ir, ii), naming A's part first. The factors are signs, so
  // each lane has one rounding.
  GEMMKIT_INLINE static Vector collapse(const Vector (&sum)[2], const TileRun& run, Index, Index) {
    const T a_sign = run.conj_a ? -1 : 1, b_sign = run.conj_b ? -1 : 1;
    return sum[0] * splat_pair<S>(1, b_sign) +
           swap_pairs<S>(sum[1]) * splat_pair<S>(-a_sign * b_sign, a_sign);
  }
};

template <class Isa, class T>
constexpr FamilyKernels complex_kernels() {
  using S = Simd<Isa, T>;
  FamilyKernels kernels = make_family<ComplexFamily<S>>(1);
  kernels.accumulator = kernels.lhs = kernels.rhs = RowAccess<S, 2>::own;
  kernels.pack_lhs = kernels.pack_rhs = pack_complex<S>;
  kernels.finish = finish<S, 2>;
  // Larger complex products have enough arithmetic to hide the general kernel's loop.
  add_fixed_sizes<ComplexFamily<S>>(kernels, UpTo<3>{});
  return kernels;
}

}  // namespace gemmkit
