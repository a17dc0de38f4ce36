// One or two rows of A by several prepacked panels at once. On short vectors a single panel gives
// them too few sums, each of which then waits for its own last multiply-add.
#pragma once

#include "kernel/tile.h"

namespace gemmkit {

// The family F, on a B whose later vectors lie in the next panels.
template <class F>
struct AdjacentPanels : F {
  static constexpr int vectors = F::outline().vectors;

  GEMMKIT_INLINE typename F::Vector load_rhs(const Byte* b, int v) const {
    return F::load_rhs(b + v / vectors * panel_stride, v % vectors);
  }

  Index panel_stride;
};

template <class F, int Rows, int Panels>
void multiply_side_by_side(const TileRun& run, const Output& output) {
  using Sums = Tile<AdjacentPanels<F>, Rows, Panels * F::outline().vectors>;
  constexpr Edge whole{F::S::lanes};
  constexpr Index step_bytes =
      F::outline().vectors * Sums::vector_cols * F::group * F::rhs_bits / 8;
  constexpr int unroll = max<Index>(2, cache_line / step_bytes);
  GEMMKIT_ASSERT(run.b_step == step_bytes && !run.partial_sums);
  const AdjacentPanels<F> family{{}, run.b_col};
  // The panels are streams enough for the memory, so each needs only a short lead.
  const Index ahead = min<Index>(run.b_ahead, 2048);
  const Index a_row = run.a_row, a_step = run.a_step;
  for_each_tile(run, output,
                [&](Index n, const Byte* a, const Byte* b, Byte* c) GEMMKIT_INLINE_LAMBDA {
                  Sums tile;
                  tile.clear();
                  const auto step = [&]() GEMMKIT_INLINE_LAMBDA {
                    tile.step_by_vector(family, rows_from(a, a_row), b);
                    a += a_step;
                    b += step_bytes;
                    F::S::Isa::pin(b);  // Or Clang loads the next step's vectors too, and spills.
                  };
                  Index left = run.steps;
                  for (; left >= unroll; left -= unroll) {
                    if (ahead) {
                      GEMMKIT_UNROLL
                      for (int panel = 0; panel < Panels; ++panel) {
                        GEMMKIT_UNROLL
                        for (int line = 0; line < unroll * step_bytes; line += cache_line)
                          __builtin_prefetch(b + panel * family.panel_stride + ahead + line, 0, 2);
                      }
                    }
                    GEMMKIT_UNROLL
                    for (int u = 0; u < unroll; ++u) step();
                  }
                  F::S::Isa::pin(left);  // Or the compiler unrolls the rest too.
                  for (; left > 0; --left) step();
                  tile.conclude(run, output, n, c, whole);
                });
}

template <class F>
constexpr void add_side_by_side(TileSet& set) {
  for_each_size<max_side_by_side_rows>([&]<int Rows> {
    if constexpr (constexpr int panels = F::outline().panels_side_by_side[Rows]; panels > 1)
      set.side_by_side[Rows] = multiply_side_by_side<F, Rows, panels>;
  });
}

}  // namespace gemmkit
