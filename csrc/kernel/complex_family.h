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
  static constexpr FamilyKernels family = plain_outline(S::Isa::geometry, RowAccess<S, 2>::own);
  static constexpr TileSet outline() { return family.tiles; }

  // sum[0] is (rr, ri) and sum[1] is (ir, ii), naming A's part first. The factors are signs, so
  // each lane has one rounding.
  GEMMKIT_INLINE static Vector combine(const Vector (&sum)[2], bool conj_a, bool conj_b) {
    const T a_sign = conj_a ? -1 : 1, b_sign = conj_b ? -1 : 1;
    return sum[0] * splat_pair<S>(1, b_sign) +
           swap_pairs<S>(sum[1]) * splat_pair<S>(-a_sign * b_sign, a_sign);
  }
  GEMMKIT_INLINE static Vector collapse(const Vector (&sum)[2], const TileRun& run, Index, Index) {
    return combine(sum, run.conj_a, run.conj_b);
  }
};

template <class Isa, class T>
constexpr FamilyKernels complex_kernels() {
  using S = Simd<Isa, T>;
  using F = ComplexFamily<S>;
  FamilyKernels kernels = F::family;
  kernels.tiles = tiles_of<F>();
  add_dots<S, T, F::outline().dot_rows, 2>(kernels.tiles);
  if constexpr (F::family.runs_across) kernels.across = multiply_across<F>;
  kernels.pack_lhs = kernels.pack_rhs = pack_complex<S>;
  kernels.finish = finish<S, 2>;
  add_fixed_sizes<ComplexFamily, S, F::family.largest_fixed>(kernels);
  return kernels;
}

}  // namespace gemmkit
