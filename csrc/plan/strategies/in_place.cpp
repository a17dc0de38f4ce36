// Tiles read B where it lies: in its rows, or in its prepacked panels.
#include "plan/blocks.h"
#include "plan/tiles.h"
#include "problem/packed_layout.h"

namespace gemmkit {
namespace {

bool has_readable_rows(const Job& job) {
  return !job.scatter_b && job.b.has_contiguous_rows() && job.tiles_for(job.b, nullptr);
}

void count_rows(const Loops& l, Work& work) {
  const Index stride = l.job.b.row_stride;
  const double bytes = l.k * l.n * l.rhs_size * l.computed;
  // Each step of a tile reads a line or two of another row.
  const double visit = l.tile_cols * l.rhs_size, visits = l.k * l.col_tiles * l.computed;
  const double lost = visits * l.lost_visits(l.depth, visit, stride);
  const double jumps = lost * (l.s.rhs_lookahead ? l.c.prefetched_jump : 1);
  const double fetched = bytes * l.overshoot(l.width * l.rhs_size, stride);
  work.read(
      {l.rhs_source(), l.row_tasks * fetched, l.row_tasks * jumps, l.row_tasks / l.row_tiles});

  const double later = l.row_tiles - l.row_tasks;
  if (later <= 0) return;
  const double span = l.s.sweep_down ? visit : l.width * l.rhs_size;
  const double strip = l.tile_rows * l.depth * l.lhs_size;
  const Levels from =
      l.model.source(l.depth * Loops::room_for(span, stride) + strip, l.depth * span);
  work.read({from, later * bytes, later * lost});
}

// In blocks that stay in a cache.
class InPlace : public Strategy {
 public:
  Prospect prospect(const PlanInputs& in, const Plan& plan) const override {
    const Job& job = in.job;
    if (job.packed_b)
      return job.tiles_for(job.b, job.packed_b) ? Prospect::likely : Prospect::impossible;
    if (!has_readable_rows(job)) return Prospect::impossible;
    const bool is_large = bytes_of(job.k, job.n, job.b.type) > double(in.model.caches.l3) / 4;
    return likely_if(!is_large || job.m <= in.knobs.rhs_pack_threshold ||
                     plan.route == Route::deep_k);
  }

  bool arrange(const PlanInputs& in, Plan& plan) const override {
    const Job& job = in.job;
    Schedule& s = plan.schedule;
    if (!choose_lhs_and_tile(in, plan)) return false;
    // The smaller operand is the one to keep in a cache.
    const bool keeps_lhs = job.m <= job.n && job.k > in.knobs.small_k_threshold;
    block_for_caches(in, plan.route == Route::direct || keeps_lhs || job.n <= s.tile_cols, plan);
    bound_blocks(in, plan);
    s.fixed_size = has_fixed_size(job, plan);
    if (s.fixed_size) s.nc = s.task_cols = job.n;
    s.aligns_rhs = aligns_rhs(job, plan);
    choose_prefetches(in, lookahead(in, s), plan);
    return true;
  }

  bool counts(const Plan&) const override { return true; }

  void count(const Loops& l, Work& work) const override {
    const double aliasing = l.job.packed_b ? 0 : l.aliasing(l.depth, l.job.b.row_stride);
    count_tiles(l, {l.converting(), aliasing}, work);
    if (l.job.packed_b)
      count_panels(l, l.rhs_source(), work);
    else
      count_rows(l, work);
  }

 protected:
  // Where the loads of B set the pace, a narrow first tile aligns all those that follow.
  static bool aligns_rhs(const Job& job, const Plan& plan) {
    const Index vector = job.kernels->lanes * job.b.col_stride;
    return !job.packed_b && (plan.route == Route::gemv || plan.route == Route::skinny) &&
           job.m <= job.n && job.n >= 16 * plan.schedule.tile_cols && !plan.schedule.symmetric &&
           (job.b.row_stride & (vector - 1)) == 0;
  }

 private:
  static bool has_fixed_size(const Job& job, const Plan& plan) {
    const Schedule& s = plan.schedule;
    return job.kernels->has_fixed_size(job.k, job.n) && job.m >= job.k &&
           (job.m == job.k || job.m > s.tile_rows) && job.n <= s.tile_cols &&
           job.k <= min(plan.arithmetic.kc, s.depth_step) && s.sweep_down &&
           &job.tiles(s) == &job.kernels->tiles && job.has_plain_output() && !job.epilogue &&
           job.c_part == Triangle::all;
  }

  static Index lookahead(const PlanInputs& in, const Schedule& s) {
    const Job& job = in.job;
    if (const Packed* packed = job.packed_b) {
      // The hardware follows a panel that a single strip reads in one run.
      const bool is_followed = job.m <= s.tile_rows && !in.model.is_slow(double(packed->bytes));
      if (packed->bits) return s.sweep_down ? panel_lookahead : 0;
      return s.sweep_down && !is_followed
                 ? span_steps * job.kernels->group * bytes_per_depth(*packed)
                 : 0;
    }
    if (job.n <= 2 * s.tile_cols) return min<Index>(s.depth_step, 64) * job.b.row_stride;
    return 4 * cache_line;  // Along the row, for a later tile.
  }
};

// In slices so shallow that the hardware follows every row of one, while the sums wait in scratch.
class Sliced final : public InPlace {
 public:
  Prospect prospect(const PlanInputs& in, const Plan& plan) const override {
    const Job& job = in.job;
    if (job.packed_b || !has_readable_rows(job) || plan.route == Route::direct)
      return Prospect::impossible;
    const bool has_few_rows = job.m <= in.knobs.rhs_pack_threshold || plan.route == Route::deep_k;
    return likely_if(has_few_rows && job.k > depth_of_slice(in));
  }

  bool arrange(const PlanInputs& in, Plan& plan) const override {
    const Job& job = in.job;
    Schedule& s = plan.schedule;
    if (!choose_lhs_and_tile(in, plan)) return false;
    block_for_caches(in, job.m > s.tile_rows && plan.route == Route::deep_k, plan);
    s.mc = job.m;
    s.nc = job.n;
    s.depth_step = min(plan.arithmetic.kc, round_up(depth_of_slice(in), job.kernels->group));
    bound_blocks(in, plan);
    s.aligns_rhs = aligns_rhs(job, plan);
    const bool has_long_rows = job.n * job.b.col_stride > page_bytes;
    choose_prefetches(in, has_long_rows ? 8 * cache_line : s.depth_step * job.b.row_stride, plan);
    return true;
  }

 private:
  // A narrow slice may be deeper, as long as it stays in L1.
  static Index depth_of_slice(const PlanInputs& in) {
    const Index row_bytes = (in.job.m + in.job.n) * size_of(in.job.kernels->rhs);
    return max(in.knobs.k_stream_max, (in.model.caches.l1d * 2 / 3 / row_bytes) & -32);
  }
};

class InBlocks final : public InPlace {};

constexpr InBlocks in_blocks;
constexpr Sliced in_slices;

}  // namespace

constinit const Strategy* const strategy::in_place = &in_blocks;
constinit const Strategy* const strategy::sliced = &in_slices;

}  // namespace gemmkit
