// The dot form for 8-bit operands. B is read as it is stored, so its shift and its sums, which the
// chain form leaves to packing, are done on the way.
#pragma once

#include "core/kernel_table.h"
#include "simd/shuffles.h"

namespace gemmkit {

template <class F, int Rows>
void multiply_int8_dots(const DotRun& shared_run) {
  using S = typename F::S;
  using Vector = typename S::Vector;
  constexpr int span = F::group * S::lanes;
  using Stored = VectorOf<uint8_t, span>;
  const DotRun run = shared_run;  // So that a store cannot be taken to change it.
  const Stored flip = run.zero_points.flips_rhs ? Stored{} + 0x80 : Stored{};
  const int tail = static_cast<int>(run.depth % span);
  for (Index col = 0; col < run.cols; col += dot_cols) {
    const Byte* b[dot_cols];
    GEMMKIT_UNROLL
    for (int j = 0; j < dot_cols; ++j) b[j] = run.b + min(col + j, run.cols - 1) * run.b_col;
    Vector sum[Rows][dot_cols] = {}, rhs_sum[dot_cols] = {};
    const auto step = [&]<bool Partial>(Index k) GEMMKIT_INLINE_LAMBDA {
      Vector lhs[Rows];
      GEMMKIT_UNROLL
      for (int i = 0; i < Rows; ++i) {
        const Byte* p = run.a + i * run.a_row + k * sizeof(typename F::Lhs);
        lhs[i] = Partial ? S::load(p, static_cast<int>(ceil_div(tail, F::group))) : S::load(p);
      }
      GEMMKIT_UNROLL
      for (int j = 0; j < dot_cols; ++j) {
        const Stored stored =
            flip ^ (Partial ? S::Isa::template load_first<uint8_t, span>(b[j] + k, tail, flip)
                            : read<Stored>(b[j] + k));
        const Vector rhs = F::load_rhs(reinterpret_cast<const Byte*>(&stored), 0);
        GEMMKIT_UNROLL
        for (int i = 0; i < Rows; ++i) sum[i][j] = F::multiply_add(lhs[i], rhs, sum[i][j]);
        if (run.zero_points.lhs_shift)
          rhs_sum[j] = F::multiply_add(S::splat(F::ones), rhs, rhs_sum[j]);
      }
    };
    for (Index k = 0; k < run.depth - tail; k += span) step.template operator()<false>(k);
    if (tail) step.template operator()<true>(run.depth - tail);
    GEMMKIT_UNROLL
    for (int i = 0; i < Rows; ++i) {
      GEMMKIT_UNROLL
      for (int j = 0; j < dot_cols; ++j)
        if (run.zero_points.lhs_shift) sum[i][j] += rhs_sum[j] * run.zero_points.lhs_shift;
      Byte* sums = run.sums + i * run.sums_row + 4 * col;
      store_lane_sums<S>(sums, sum[i]);
      if (run.zero_points.row_sums)
        write(sums, read<VectorOf<uint32_t, 4>>(sums) +
                        static_cast<uint32_t>(run.zero_points.row_sums[i]));
    }
  }
}

}  // namespace gemmkit
