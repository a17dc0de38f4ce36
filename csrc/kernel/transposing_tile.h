// The chain form on a B whose columns are contiguous, transposed in registers as it is read. It
// beats packing where few rows of A meet B, and the dot form where k is short.
#pragma once

#include "kernel/tile.h"
#include "kernel/transpose.h"

namespace gemmkit {

template <class F, int Rows, class Source, bool Partial>
GEMMKIT_INLINE void run_transposing_tiles(const TileRun& run, const Output& output) {
  using S = typename F::S;
  const int cols = Partial ? static_cast<int>(run.cols) : S::lanes;
  const Index a_row = run.a_row, a_step = run.a_step, steps = run.steps;
  const BlockTransposer<S, Partial> transposer(run.b_col, cols);
  // The columns of a later tile are one run of memory, of which each step prefetches its share.
  const Index pace = run.b_ahead ? S::lanes * run.b_col / steps + 1 : 0;
  for_each_tile(run, output,
                [&](Index n, const Byte* a, const Byte* b, Byte* c) GEMMKIT_INLINE_LAMBDA {
                  Tile<F, Rows, 1> tile;
                  tile.begin(run, n, {cols});
                  const Byte *lhs = a, *ahead = b + run.b_ahead;
                  const auto step = [&](typename S::Vector rhs) GEMMKIT_INLINE_LAMBDA {
                    if (pace) __builtin_prefetch(ahead, 0, 2);
                    ahead += pace;
                    GEMMKIT_UNROLL
                    for (int i = 0; i < Rows; ++i)
                      tile.sum[i][0][0] =
                          F::multiply_add(F::load_lhs(lhs + i * a_row, 0), rhs, tile.sum[i][0][0]);
                    lhs += a_step;
                  };
                  if constexpr (same<Source, typename S::Scalar>)
                    transposer.for_each_row(
                        b, steps, [&](Index, auto rhs) GEMMKIT_INLINE_LAMBDA { step(rhs); });
                  else  // Only whole vectors widen cheaply.
                    transpose_strip<S, Source>(b, run.b_col, steps, cols, step);
                  tile.conclude(run, output, n, c, {cols});
                });
}

template <class F, int Rows, class Source = typename F::T>
void multiply_transposing(const TileRun& run, const Output& output) {
  GEMMKIT_ASSERT(run.steps > 0 && run.cols > 0 && run.cols <= F::S::lanes);
  if constexpr (same<Source, typename F::T>)
    if (run.cols == F::S::lanes) return run_transposing_tiles<F, Rows, Source, false>(run, output);
  run_transposing_tiles<F, Rows, Source, true>(run, output);
}

}  // namespace gemmkit
