// The commonest small products, for which planning would take longer than the arithmetic.
#pragma once

#include "core/knobs.h"
#include "core/machine.h"
#include "plan/packed_layout.h"
#include "route/sweep.h"

namespace gemmkit {

// Runs the product as its Plan would, on the direct route, or returns false without a write.
GEMMKIT_INLINE bool run_tiny(const Problem& p, const Machine& machine, const Settings& settings) {
  const DType type = p.c.type;
  const Knobs& knobs = settings.knobs;
  if ((p.m | p.n | p.k) >= tiny_side || p.m < 1 || p.n < 2 || p.k < 1 || p.stack_rank > 0 ||
      p.epilogue || p.packed_a || p.packed_b || p.a.type != type || p.b.type != type ||
      is_half(type) || is_integral(type) || !p.b.has_contiguous_rows() ||
      !p.c.has_contiguous_rows() || p.alpha.is_zero() || settings.strict || knobs.kc != 0)
    return false;
  const FamilyKernels& kernels =
      *machine.backend->kernels->families[static_cast<int>(packing_family(type))];
  const Index size = size_of(type), bytes = (p.m * p.k + p.k * p.n + p.m * p.n) * size;
  const Index padded = count_of(p.n, kernels.lanes) * kernels.lanes;
  const Index work = p.m * padded * p.k * kernels.parts * size / 4;
  if (bytes > knobs.direct_bytes || (settings.threads > 1 && (work >= knobs.parallel_threshold ||
                                                              bytes >= knobs.gemv_parallel_bytes)))
    return false;

  const Output output{p.beta.is_zero() ? Matrix{} : p.c, p.c, p.alpha, p.beta, 0, nullptr, nullptr};
  const Index tile_cols =
      tile_vectors_for(kernels.tiles, p.m, count_of(p.n, kernels.lanes)) * kernels.lanes;
  Sweep sweep(p, kernels, kernels.tiles, tile_cols);
  TileRun& run = sweep.run;
  run.a_row = p.a.row_stride, run.a_step = p.a.col_stride, run.b_step = p.b.row_stride;
  run.steps = p.k;
  for (Index col = 0; col < p.n; col += tile_cols)
    sweep.down(p.a.data, p.b.at(0, col), 0, col, p.m, min(tile_cols, p.n - col), output);
  return true;
}

}  // namespace gemmkit
