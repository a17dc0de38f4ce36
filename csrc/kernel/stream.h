// The chain form for one or two rows of A. These stay in registers and the sums wait in L1, so B is
// read once, a few whole rows at a time: the order in which memory delivers it fastest.
#pragma once

#include "core/kernel_table.h"
#include "simd/vector.h"

namespace gemmkit {

template <class F, int Rows>
class Stream {
  using S = typename F::S;
  using Vector = typename S::Vector;
  static constexpr Index bytes = sizeof(Vector), span = S::lanes * F::rhs_bits / 8;

 public:
  static const Byte* kernel(const StreamRun& run) { return Stream(run).multiply(); }

 private:
  // The columns before the first aligned one of B are taken apart, into a slot of their own.
  GEMMKIT_INLINE explicit Stream(const StreamRun& run)
      : run_(run),
        head_(run.b_step % span == 0 && run.cols >= 4 * S::lanes
                  ? static_cast<int>(-reinterpret_cast<uintptr_t>(run.b) % span * S::lanes / span)
                  : 0),
        whole_((run.cols - head_) / S::lanes),
        tail_(static_cast<int>((run.cols - head_) % S::lanes)) {}

  GEMMKIT_INLINE const Byte* multiply() const {
    constexpr int unroll = Rows * 10 + 2 <= S::Isa::registers ? 8 : 4;
    for (int i = 0; i < Rows; ++i)
      for (Index v = 0; v < whole_ + 2; ++v)
        S::store(run_.sums + i * run_.sums_row + v * bytes, Vector{});
    Index k = 0;
    for (; k + unroll <= run_.depth; k += unroll) add_rows<unroll>(k);
    for (; k < run_.depth; ++k) add_rows<1>(k);
    Byte* const first = run_.sums + bytes - head_ * sizeof(typename S::Scalar);
    for (int i = 0; i < Rows && head_; ++i)
      S::store(first + i * run_.sums_row, S::load(run_.sums + i * run_.sums_row), head_);
    return first;
  }

  template <int Depth>
  GEMMKIT_INLINE void add_rows(Index k) const {
    Vector lhs[Depth][Rows];
    GEMMKIT_UNROLL
    for (int n = 0; n < Depth * Rows; ++n)
      lhs[n / Rows][n % Rows] =
          F::load_lhs(run_.a + n % Rows * run_.a_row + (k + n / Rows) * run_.a_step, 0);
    const Byte* b = run_.b + k * run_.b_step;
    if (head_) add<1, true>(lhs, b, run_.sums, head_);
    b += head_ * F::rhs_bits / 8;
    Byte* sums = run_.sums + bytes;
    for (Index pairs = whole_ / 2; pairs > 0; --pairs, b += 2 * span, sums += 2 * bytes) {
      add<2, false>(lhs, b, sums, 0);
    }
    if (whole_ % 2) add<1, false>(lhs, b, sums, 0), b += span, sums += bytes;
    if (tail_) add<1, true>(lhs, b, sums, tail_);
  }

  template <int Vectors, bool Partial, int Depth>
  GEMMKIT_INLINE void add(const Vector (&lhs)[Depth][Rows], const Byte* b, Byte* sums,
                          int count) const {
    Vector sum[Rows][Vectors];
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Vectors; ++n)
      sum[n / Vectors][n % Vectors] =
          S::load(sums + n / Vectors * run_.sums_row + n % Vectors * bytes);
    GEMMKIT_UNROLL
    for (int d = 0; d < Depth; ++d, b += run_.b_step) {
      GEMMKIT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        Vector rhs = Partial ? F::load_rhs(b, v, count) : F::load_rhs(b, v);
        if constexpr (Rows > 1) S::Isa::hold(rhs);
        GEMMKIT_UNROLL
        for (int i = 0; i < Rows; ++i) sum[i][v] = F::multiply_add(lhs[d][i], rhs, sum[i][v]);
      }
    }
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Vectors; ++n)
      S::store(sums + n / Vectors * run_.sums_row + n % Vectors * bytes,
               sum[n / Vectors][n % Vectors]);
  }

  const StreamRun run_;  // A copy, so that a store cannot be taken to change it.
  const int head_;
  const Index whole_;
  const int tail_;
};

}  // namespace gemmkit
