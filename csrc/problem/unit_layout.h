// The tiles of a Job on a matrix unit, and where a worker keeps its blocks: route/matrix_unit.cpp.
#pragma once

#include "core/matrix_unit.h"
#include "problem/job.h"

namespace gemmkit {

// In elements of the accumulator's type, which may be complex.
struct UnitTile {
  explicit UnitTile(const Job& job)
      : tiles(*job.matrix_unit->tiles_for(job.family)),
        lines(unit_panel_bytes / size_of(job.kernels->accumulator)),
        rows(tiles.row_panels * lines),
        cols(tiles.col_panels * lines) {}

  // Whether the Job has a unit for its types, and operands that can be packed for it.
  static bool exists_for(const Job& job) {
    if (!job.matrix_unit || !job.matrix_unit->tiles_for(job.family)) return false;
    const Index lines = UnitTile(job).lines;
    const auto repacks = [&](const Packed* packed) {
      if (!packed) return true;
      if (packed->quantizes_lhs) return false;
      return packed->bits ? packed->panel_width == lines : packed->panel_width % lines == 0;
    };
    return repacks(job.packed_a) && repacks(job.packed_b);
  }

  const UnitTiles& tiles;
  const Index lines;  // The rows of A, or the columns of B, in one panel.
  const Index rows, cols;
};

// The most tiles across a block of B; and in one UnitRun, whose sums should stay in the cache.
inline constexpr Index max_unit_block_tiles = 256, max_unit_run_tiles = 16;

// A worker's scratch has a block of B, then a strip of A one tile high, the sums of one UnitRun,
// and any sums that wait from one chunk to the next. It follows from `kc`, `mc` and `nc`.
struct UnitLayout {
  UnitLayout(const Job& job, const Plan& plan) {
    const UnitTile tile(job);
    const Schedule& s = plan.schedule;
    const Index size = size_of(job.kernels->accumulator), across = ceil_div(s.nc, tile.cols);
    GEMMKIT_ASSERT(across <= max_unit_block_tiles);
    // Odd numbers of lines keep panels and rows out of each other's sets in the cache.
    panel = (min(plan.arithmetic.kc, job.k) | 1) * unit_panel_bytes;
    sums_row = min(across, max_unit_run_tiles) * tile.cols * size + cache_line;
    if (job.k > plan.arithmetic.kc && !job.has_plain_output())
      staging_row = across * tile.cols * size + cache_line;
    lhs = across * tile.tiles.col_panels * panel;
    sums = lhs + tile.tiles.row_panels * panel;
    staging = sums + tile.rows * job.kernels->parts * sums_row;
    bytes = staging + s.mc * staging_row;
  }

  Index panel, sums_row, staging_row = 0;  // Strides. A complex row of C has two rows of sums.
  Index lhs, sums, staging, bytes;
};

}  // namespace gemmkit
