#include "plan/blocks.h"

namespace gemmkit {
namespace {

constexpr Index staging_side = 1024;  // The most rows of a block of sums, and its usual width.

void bound_depth(const PlanInputs& in, Plan& plan) {
  const Job& job = in.job;
  Schedule& s = plan.schedule;
  const Index kc = plan.arithmetic.kc;
  if (in.forced.depth_step != PlanOverrides::unset && plan.arithmetic.form == Form::chain) {
    const Index step = clamp(in.forced.depth_step, Index{1}, Index{65536});
    s.depth_step = step < kc ? min(kc, round_up(step, job.kernels->group)) : round_down(step, kc);
  }
  if (job.k <= s.depth_step) s.depth_step = job.k <= kc ? kc : round_up(job.k, kc);
  // Integer sums can be cut anywhere, and zero points are applied once for each block.
  if (job.kernels->takes_zero_points) plan.arithmetic.kc = s.depth_step;
}

void bound_cols(const PlanInputs& in, Index depth, Schedule& s) {
  if (in.forced.nc != PlanOverrides::unset) s.nc = whole_tiles(in.forced.nc, s);
  s.nc = min(s.nc, in.job.n);
  const auto at_most = [&](Index elements, Index each) {
    if (double(s.nc) * double(each) > double(elements))
      s.nc = min(s.nc, whole_tiles(elements / each, s));
  };
  if (s.streams_rhs) return at_most(largest_block, 16);
  if (s.pack_rhs) at_most(largest_block, depth);
  if (needs_zero_point_col_sums(in.job)) at_most(rhs_block_bytes(in.model.caches), depth);
}

// A block of A that meets several blocks of B lies in L3, so that B is packed less often.
Index rows_of_packed_lhs(const PlanInputs& in, const Schedule& s, Index depth) {
  const Caches& caches = in.model.caches;
  const bool meets_several = in.job.n > s.nc;
  const Index bytes = meets_several ? min(caches.l3 / 4, 4 * caches.l2)
                      : s.pack_rhs  ? caches.l2 / 2
                                    : caches.l2 / 4;
  return bytes / (depth * size_of(in.job.kernels->lhs));
}

}  // namespace

bool choose_lhs_packing(const PlanInputs& in, bool can_read, bool wants_copy, Schedule& s) {
  can_read = can_read && in.job.reads_lhs(in.job.a, in.job.packed_a) && !in.job.scatter_a;
  s.pack_lhs = forced_or(in.forced.pack_lhs, wants_copy || !can_read);
  return s.pack_lhs || can_read;
}

bool force_tile_rows(const PlanInputs& in, Schedule& s) {
  const Index rows = forced_or(in.forced.tile_rows, s.tile_rows);
  if (rows < 1 || rows > s.tile_rows) return false;
  s.tile_rows = static_cast<int>(rows);
  return true;
}

void bound_blocks(const PlanInputs& in, Plan& plan) {
  const Job& job = in.job;
  Schedule& s = plan.schedule;
  bound_depth(in, plan);
  const Index depth = min(s.depth_step, job.k);
  bound_cols(in, depth, s);

  const bool keeps_lhs = s.pack_lhs || needs_zero_point_row_sums(job);
  Index rows = keeps_lhs ? min(s.mc, rows_of_packed_lhs(in, s, depth)) : s.mc;
  if (in.knobs.mc_reg_panels > 0 && plan.route != Route::direct)
    rows = in.knobs.mc_reg_panels * s.tile_rows;
  rows = forced_or(in.forced.mc, rows);
  if (keeps_lhs) rows = min(rows, largest_block / max<Index>(depth, 64));

  s.task_cols = job.n;
  if (keeps_partial_sums(plan) || stages(job, plan)) {
    rows = clamp<Index>(rows, s.tile_rows, staging_side);
    const Index sums = min(rows, job.m) * job.kernels->parts;
    const Index cols = keeps_partial_sums(plan)
                           ? cols_of_waiting_sums(in, sums)
                           : max(in.model.caches.l2 / (sums * size_of(job.kernels->accumulator)),
                                 min(s.nc, staging_side));
    if (cols < job.n) s.task_cols = min(job.n, whole_tiles(cols, s));
  }
  s.mc = job.m;
  if (rows >= job.m && s.task_cols == job.n && s.nc == job.n) return;

  const Index row_tiles = ceil_div(job.m, s.tile_rows), col_tiles = ceil_div(job.n, s.tile_cols);
  if (rows < job.m) s.row_tasks = ceil_div(row_tiles, max<Index>(rows / s.tile_rows, 1));
  if (s.task_cols < job.n) s.col_tasks = ceil_div(col_tiles, s.task_cols / s.tile_cols);
  fit_blocks_to_grid(job, row_tiles, col_tiles, s);
  if (s.row_tasks * s.col_tasks == 1) return;
  s.task_products = 1;
  plan.tasks = s.row_tasks * s.col_tasks * job.products;
}

void fit_blocks_to_grid(const Job& job, Index row_tiles, Index col_tiles, Schedule& s) {
  const Index task_tiles = ceil_div(col_tiles, s.col_tasks);
  s.mc = min(job.m, ceil_div(row_tiles, s.row_tasks) * s.tile_rows);
  s.task_cols = min(job.n, task_tiles * s.tile_cols);
  // Equal blocks, so that no thin last one costs a whole pass over A.
  if (s.nc < s.task_cols) s.nc = ceil_div(task_tiles, ceil_div(s.task_cols, s.nc)) * s.tile_cols;
  s.nc = min(s.nc, s.task_cols);
}

}  // namespace gemmkit
