// The dot form: vectors run along k, and the lanes of each sum are added at the end: kernel/dot.h.
#include "plan/blocks.h"

namespace gemmkit {
namespace {

bool reads_rhs(const Job& job) {
  return !job.scatter_b && (job.dots_read(job.b) || job.has_interleaved_dots_for(job.b, job.n));
}

// Inner products, side by side with their neighbours in the stack or with their own other chunks.
void count_pairs(const Loops& l, double steps, Work& work) {
  work.run({steps / dot_cols, dot_cols * l.multiply_adds(), 2 * dot_cols, 0, 0, steps / l.chunks});
  work.bookkeeping_cycles +=
      l.chunks * 2 * l.c.lane_sum + (l.job.products == 1) * l.chunks * l.c.finish_call;
  work.read({l.home, l.k * (l.a_size + l.b_size) + l.c_size});
}

void count_sums(const Loops& l, double steps, Work& work) {
  const Job& job = l.job;
  const Constants& c = l.c;
  const double span = l.lanes * l.lane_depth;
  if (!l.s.pack_rhs && !job.b.has_contiguous_cols()) {  // kernel/interleaved_dot.h
    work.run({l.m * steps, l.n * (l.multiply_adds() + 1), 1 + l.n, 0, 0, steps / l.chunks});
    work.bookkeeping_cycles +=
        l.m * l.chunks * (c.launch + c.finish_call + l.n * l.lanes * c.lane_sum / 2);
    return;
  }
  const auto count_rows = [&](double tiles, double rows) {
    // A lone real row takes twice the columns.
    const bool is_wide =
        rows * l.kernels.parts == 1 && l.n > dot_cols && !job.shifts_rhs_in_place();
    const int cols = is_wide ? 2 * dot_cols : dot_cols;
    const double groups = tiles * double(count_of(job.n, cols));
    const double sums = (rows + needs_zero_point_col_sums(job)) * cols;
    const double prefetches = l.s.rhs_lookahead ? cols / l.row_tiles : 0;
    work.run(
        {groups * steps,
         sums * l.multiply_adds() + cols * (job.shifts_rhs_in_place() ? c.decode : l.converting()),
         rows + cols, prefetches, 0, l.kernels.is_exact ? 0 : steps / l.chunks});
    const bool has_tail = job.k & (Index(span) - 1);
    work.bookkeeping_cycles += groups * l.chunks *
                               (sums * l.kernels.parts * c.lane_sum +
                                has_tail * (rows + cols * 4 / min(l.rhs_size, 4.0)) * c.mask / 2);
  };
  count_rows(l.row_tiles - 1, l.tile_rows);
  count_rows(1, l.m - (l.row_tiles - 1) * l.tile_rows);
  work.bookkeeping_cycles += l.chunks * (l.row_tiles * l.col_blocks * (c.launch + c.finish_call) +
                                         l.m * l.vectors * c.finish_vector);
}

void count_traffic(const Loops& l, Work& work) {
  const Job& job = l.job;
  const double lhs = l.m * l.k * l.lhs_size, rhs = l.k * l.n * l.rhs_size;
  const double strip = l.tile_rows * l.depth * l.lhs_size;
  if (!l.s.pack_lhs) {
    work.read({l.lhs_source(),
               l.col_tasks * lhs * l.overshoot(l.depth * l.lhs_size, job.a.row_stride),
               l.col_tasks * l.m * l.depth_blocks * l.restart(job.a.row_stride),
               l.col_tasks / l.col_tiles});
  }
  work.read({l.model.source(strip + dot_cols * l.depth * l.rhs_size), (l.col_tiles - 1) * lhs});
  if (l.s.pack_rhs) {
    l.count_rhs_packing(work);
  } else {
    // The columns of a tile are read side by side, so each is a stream that has to be found.
    const double jumps = l.n * l.depth_blocks * (l.s.rhs_lookahead ? l.c.prefetched_jump : 1) *
                         l.restart(job.b.col_stride);
    work.read({l.rhs_source(),
               l.row_tasks * rhs * l.overshoot(l.depth * l.rhs_size, job.b.col_stride),
               l.row_tasks * jumps, l.row_tasks / l.row_tiles});
  }
  work.read({l.model.source(l.rhs_block + strip),
             (l.row_tiles - (l.s.pack_rhs ? 0 : l.row_tasks)) * rhs});
  l.count_output(l.tile_rows, l.width, work);
}

class Dots final : public Strategy {
 public:
  Form form() const override { return Form::dot; }

  Prospect prospect(const PlanInputs& in, const Plan& plan) const override {
    const Job& job = in.job;
    if (!job.kernels->tiles.dot_rows || has_fixed_order(job, plan) || job.packed_a ||
        job.packed_b || job.has_own_zero_points() ||
        (job.shifts_rhs_in_place() && !job.dots_read(job.b)) ||
        in.forced.route == Index(Route::blocked) || in.forced.route == Index(Route::small_k))
      return Prospect::impossible;
    // Tiles need fewer loads, so dots can win only where a side of C is too short for them. A B
    // that has to be packed for them must be that short side, and the sums long.
    const Index lanes = job.kernels->lanes;
    if (job.n <= 16 && job.k >= 8 * lanes && (job.a.has_contiguous_rows() || job.m <= job.n))
      return Prospect::likely;
    return likely_if(reads_rhs(job) && 2 * job.k >= lanes &&
                     (job.m <= min<Index>(job.n, 64) || !job.b.has_contiguous_cols()));
  }

  bool arrange(const PlanInputs& in, Plan& plan) const override {
    const Job& job = in.job;
    const Caches& caches = in.model.caches;
    Schedule& s = plan.schedule;
    s.pack_rhs = forced_or(in.forced.pack_rhs, !reads_rhs(job));
    if (s.pack_rhs ? job.shifts_rhs_in_place() : !reads_rhs(job)) return false;
    s.tile_rows = static_cast<int>(min<Index>(job.m, job.tiles(s).dot_rows));
    s.tile_cols = dot_cols;
    if (!choose_lhs_packing(in, job.a.has_contiguous_rows(), false, s) || !force_tile_rows(in, s) ||
        forced_or(in.forced.tile_cols, dot_cols) != dot_cols)
      return false;
    s.mc = job.m;
    s.depth_step = plan.arithmetic.kc;
    // With more rows than a tile takes, the block of B is read again, from L2.
    s.nc = s.pack_rhs            ? block_cols(job, s, caches.l1d)
           : job.m > s.tile_rows ? block_cols(job, s, caches.l2 / 8)
                                 : job.n;
    bound_blocks(in, plan);
    const double rhs_bytes = double(job.products) * bytes_of(job.k, job.n, job.b.type);
    const bool prefetches = !s.pack_rhs && job.m > 1 && in.model.is_far(rhs_bytes);
    const Index later_columns = max(page_bytes / 2, dot_cols * job.b.col_stride);
    const Index ahead = forced_or(in.forced.rhs_lookahead, prefetches ? later_columns : 0);
    s.rhs_lookahead = clamp(ahead, -largest_block, largest_block);
    return true;
  }

  bool counts(const Plan& plan) const override { return plan.arithmetic.form == Form::dot; }

  void count(const Loops& l, Work& work) const override {
    const double steps = double(count_of(l.job.k, l.kernels.lanes * l.lane_depth));
    if (runs_as_pairs(l.job, l.plan)) return count_pairs(l, steps, work);
    count_sums(l, steps, work);
    work.bookkeeping_cycles += l.row_tasks * l.col_blocks * l.depth_blocks * l.c.block +
                               l.m * l.vectors * l.finishing_cycles();
    l.count_lhs_packing(work);
    count_traffic(l, work);
  }
};

constexpr Dots dot_products;

}  // namespace

constinit const Strategy* const strategy::dots = &dot_products;

}  // namespace gemmkit
