// The dot form: vectors run along k, for operands that are both contiguous in that direction.
#pragma once

#include "core/kernel_table.h"
#include "simd/shuffles.h"

namespace gemmkit {

template <class S, class Source, int Rows>
struct DotTile {
  using T = typename S::Scalar;
  using Vector = typename S::Vector;

  Vector sum[Rows][dot_cols];

  template <bool Partial>
  GEMMKIT_INLINE void step(const Byte* a, Index a_row, const Byte* const (&b)[dot_cols], Index k,
                           int count) {
    Vector lhs[Rows];
    GEMMKIT_UNROLL
    for (int i = 0; i < Rows; ++i) {
      const Byte* p = a + i * a_row + k * sizeof(T);
      lhs[i] = Partial ? S::template load<T, true>(p, count) : S::load(p);
    }
    GEMMKIT_UNROLL
    for (int j = 0; j < dot_cols; ++j) {
      const Byte* p = b[j] + k * sizeof(Source);
      const Vector rhs =
          Partial ? S::template load<Source, true>(p, count) : S::template load<Source>(p);
      GEMMKIT_UNROLL
      for (int i = 0; i < Rows; ++i) sum[i][j] = S::multiply_add(lhs[i], rhs, sum[i][j]);
    }
  }
};

template <class S, class Source, int Rows>
void multiply_dots(const DotRun& shared_run) {
  const DotRun run = shared_run;  // So that a store cannot be taken to change it.
  const int tail = run.depth % S::lanes;
  const Index whole = run.depth - tail, ahead = dot_cols * run.b_col;
  for (Index col = 0; col < run.cols; col += dot_cols) {
    const Byte* b[dot_cols];
    DotTile<S, Source, Rows> tile;
    GEMMKIT_UNROLL
    for (int j = 0; j < dot_cols; ++j) {
      b[j] = run.b + min(col + j, run.cols - 1) * run.b_col;  // Spare columns repeat the last.
      GEMMKIT_UNROLL
      for (int i = 0; i < Rows; ++i) tile.sum[i][j] = typename S::Vector{};
    }
    for (Index k = 0; k < whole; k += S::lanes) {
      GEMMKIT_UNROLL
      for (int j = 0; j < dot_cols; ++j)
        __builtin_prefetch(b[j] + k * sizeof(Source) + ahead, 0, 2);
      tile.template step<false>(run.a, run.a_row, b, k, S::lanes);
    }
    if (tail) tile.template step<true>(run.a, run.a_row, b, whole, tail);
    GEMMKIT_UNROLL
    for (int i = 0; i < Rows; ++i)
      store_lane_sums<S>(run.sums + i * run.sums_row + col * sizeof(typename S::Scalar),
                         tile.sum[i]);
  }
}

}  // namespace gemmkit
