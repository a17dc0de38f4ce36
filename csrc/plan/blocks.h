// The sizes of blocks, as far as they are the same for every strategy.
#pragma once

#include "plan/strategy.h"

namespace gemmkit {

// However they are forced or tuned, a block holds no more elements than this.
inline constexpr Index largest_block = 1 << 22;

// The rest of L2 is for the strips of A and C that pass over the block of B.
inline Index rhs_block_bytes(const Caches& caches) { return caches.l2 * 5 / 8; }

// A deeper block passes over C less often, but narrows the block of B that L2 holds. A row of A
// stays within a page, so that a strip of them stays in L1.
inline Index best_depth(const Caches& caches, const FamilyKernels& kernels) {
  const Index steps = max<Index>(caches.l2 / 1024, 512);
  return min(steps * kernels.group, page_bytes / size_of(kernels.lhs)) & -64;
}

// Equal chunks, so that no thin last one costs a whole pass over C.
inline Index balanced(Index k, Index limit) {
  return k <= limit ? k : min(limit, round_up(ceil_div(k, ceil_div(k, limit)), 32));
}

inline Index whole_tiles(Index cols, const Schedule& s) {
  return max<Index>(round_down(cols, s.tile_cols), s.tile_cols);
}

// The columns of B that fit in `bytes` at the Plan's depth.
inline Index block_cols(const Job& job, const Schedule& s, Index bytes) {
  const Index column = min(s.depth_step, job.k) * size_of(job.kernels->rhs);
  return double(job.n) * double(column) <= double(bytes) ? job.n : whole_tiles(bytes / column, s);
}

// Sums that wait belong in L1, unless that cuts the rows of B into less than a page.
inline Index cols_of_waiting_sums(const PlanInputs& in, Index rows) {
  const Index size = size_of(in.job.kernels->accumulator);
  return max(in.model.caches.l1d / 2 / (rows * size), page_bytes / size);
}

// Sets `pack_lhs`. False if A would have to be read in place and cannot be.
bool choose_lhs_packing(const PlanInputs& in, bool can_read, bool wants_copy, Schedule& s);

// False if more rows are forced than the tile has.
bool force_tile_rows(const PlanInputs& in, Schedule& s);

// Applies the forced sizes and the knobs. Then it cuts C into enough tasks that whatever one of
// them keeps in scratch fits a cache, however large the product.
void bound_blocks(const PlanInputs& in, Plan& plan);

// Sets `mc`, `task_cols` and `nc` for the grid of `row_tasks` x `col_tasks`.
void fit_blocks_to_grid(const Job& job, Index row_tiles, Index col_tiles, Schedule& s);

}  // namespace gemmkit
