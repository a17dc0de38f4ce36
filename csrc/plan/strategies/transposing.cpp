// Tiles one vector wide read the contiguous columns of B, and transpose them in registers.
#include "plan/blocks.h"
#include "plan/tiles.h"

namespace gemmkit {
namespace {

class Transposing final : public Strategy {
 public:
  Prospect prospect(const PlanInputs& in, const Plan& plan) const override {
    const Job& job = in.job;
    if (job.packed_b || job.scatter_b || plan.schedule.symmetric ||
        !job.transposing_for(job.b, job.m))
      return Prospect::impossible;
    // Every strip of A transposes B again. In a stack that may still beat a copy for each product.
    return likely_if(job.m <= 4 * max_tile_rows || job.products > 1);
  }

  bool arrange(const PlanInputs& in, Plan& plan) const override {
    const Job& job = in.job;
    plan.schedule.transposes_rhs = true;
    if (!choose_lhs_and_tile(in, plan)) return false;
    const bool has_one_strip = job.m <= plan.schedule.tile_rows && job.k <= plan.arithmetic.kc;
    block_for_caches(in, plan.route == Route::direct || !has_one_strip, plan);
    bound_blocks(in, plan);
    // It prefetches whole columns, and any gaps between them.
    const Index stride = job.b.col_stride;
    const bool is_dense =
        job.k <= plan.arithmetic.kc && 0 < stride && stride <= 2 * job.k * job.b.row_stride;
    choose_prefetches(in, is_dense ? max(page_bytes / 2, job.kernels->lanes * stride) : 0, plan);
    return true;
  }

  bool counts(const Plan& plan) const override { return plan.schedule.transposes_rhs; }

  void count(const Loops& l, Work& work) const override {
    const double pieces = l.lanes * l.rhs_size / 16;
    count_tiles(l,
                {l.converting(), (pieces + 1) * l.c.shuffle +
                                     l.aliasing(l.lanes, l.job.b.col_stride) * l.rhs_size / 16},
                work);
    count_panels(l, l.rhs_source(), work);
    const double jumps = l.n * l.depth_blocks * l.row_tasks * l.restart(l.job.b.col_stride);
    const double more = l.overshoot(l.depth * l.rhs_size, l.job.b.col_stride) - 1;
    work.read({l.rhs_source(), more * l.row_tasks * l.k * l.n * l.rhs_size,
               l.s.rhs_lookahead ? jumps * l.c.prefetched_jump : jumps});
  }
};

constexpr Transposing transposing_tiles;

}  // namespace

constinit const Strategy* const strategy::transposing = &transposing_tiles;

}  // namespace gemmkit
