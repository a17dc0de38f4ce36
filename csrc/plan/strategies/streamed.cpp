// Whole rows of B pass a few rows of A, whose sums wait in the cache: kernel/stream.h.
#include "plan/blocks.h"

namespace gemmkit {
namespace {

const TileSet* stream_kernels(const Job& job) {
  if (job.shifts_rhs_in_place())
    return job.b.type == DType::boolean ? nullptr : &job.kernels->tiles;
  return job.tiles_for(job.b, nullptr);
}

class Streamed final : public Strategy {
 public:
  Prospect prospect(const PlanInputs& in, const Plan& plan) const override {
    const Job& job = in.job;
    if (job.m > max_stream_rows || job.packed_b || job.scatter_b || !job.b.has_contiguous_rows() ||
        job.has_own_zero_points() || plan.schedule.symmetric)
      return Prospect::impossible;
    const TileSet* set = stream_kernels(job);
    if (!set || job.m > set->stream_rows) return Prospect::impossible;
    return likely_if(job.n > max_tile_vectors * job.kernels->lanes &&
                     (job.m <= byte_stream_rows || in.knobs.k_stream_max >= stream_depth));
  }

  bool arrange(const PlanInputs& in, Plan& plan) const override {
    const Job& job = in.job;
    const PlanOverrides& forced = in.forced;
    Schedule& s = plan.schedule;
    s.streams_rhs = true;
    s.depth_step = plan.arithmetic.kc;
    s.mc = s.tile_rows = static_cast<int>(job.m);
    const int lanes = job.kernels->lanes;
    const Index cols = forced_or(forced.tile_cols, lanes * stream_kernels(job)->vectors);
    if (forced_or(forced.tile_rows, job.m) != job.m ||
        forced_or(forced.depth_step, s.depth_step) < s.depth_step || cols < lanes ||
        cols > lanes * stream_kernels(job)->max_vectors || cols % lanes != 0)
      return false;
    s.tile_cols = static_cast<int>(cols);
    s.nc = whole_tiles(cols_of_waiting_sums(in, job.m), s);
    if (!choose_lhs_packing(in, true, false, s)) return false;
    bound_blocks(in, plan);
    return true;
  }

  bool counts(const Plan& plan) const override { return plan.schedule.streams_rhs; }

  void count(const Loops& l, Work& work) const override {
    const Constants& c = l.c;
    const bool is_grouped = l.kernels.group > 1;
    const double steps = double(count_of(l.job.k, l.lane_depth));
    const double rows = l.m + needs_zero_point_col_sums(l.job);
    // The sums are loaded and stored once for each `stream_depth` rows of B. More rows of A than
    // registers hold are broadcast for every two vectors, in strips that each load B again.
    const double passes = l.k / stream_depth;
    const double strips = is_grouped ? 1 : parts_of(l.job.m, l.job.tiles(l.s).rows[2]);
    const double loads = strips + 2 * rows * passes / steps;
    const double broadcasts = l.m > held_stream_rows && !is_grouped ? l.m / 2 : 0;
    const double converting = is_grouped ? c.decode : strips * l.converting();
    work.run({steps * l.vectors, rows * l.multiply_adds() + converting, loads, broadcasts});
    work.bookkeeping_cycles += l.col_blocks * (l.k * l.m * c.gather + passes * c.tile) +
                               passes * l.m * l.vectors * c.store / 4 +
                               l.chunks * (l.col_blocks * (c.block + c.finish_call) +
                                           2 * l.m * l.vectors * c.finish_vector) +
                               l.m * l.vectors * l.finishing_cycles();

    l.count_lhs_packing(work);
    if (!l.s.pack_lhs) work.read({l.lhs_source(), l.col_tasks * l.m * l.k * l.a_size});
    const Index stride = l.job.b.row_stride;
    work.read({l.rhs_source(), l.k * l.n * l.rhs_size * l.overshoot(l.width * l.rhs_size, stride),
               l.k * l.col_blocks * l.restart(stride)});
    const double sums = l.width * (l.m * l.sum_size + stream_depth * l.rhs_size);
    work.read({l.model.source(sums), passes * l.m * l.n * l.sum_size});
    l.count_output(1, l.width, work);
  }
};

constexpr Streamed streams;

}  // namespace

constinit const Strategy* const strategy::streamed = &streams;

}  // namespace gemmkit
