// GotoBLAS: a block of B is copied into panels, and stays in L2 while strips of A pass over it. It
// takes any type and any strides.
#include "plan/blocks.h"
#include "plan/tiles.h"

namespace gemmkit {
namespace {

class PackedRhs final : public Strategy {
 public:
  Prospect prospect(const PlanInputs& in, const Plan& plan) const override {
    const Job& job = in.job;
    const TileSet* stored = job.tiles_for(job.b, job.packed_b);
    if (job.packed_b)
      return is_byte(job.b.type) ? Prospect::impossible : likely_if(stored != &job.kernels->tiles);
    if (!stored || !job.b.has_contiguous_rows() || job.scatter_b) return Prospect::likely;
    // A copy can pay only if several strips read it, and if B is not as good as packed already.
    const double room =
        double(job.k) * Loops::room_for(bytes_of(1, job.n, job.b.type), job.b.row_stride);
    const bool stays_in_l1 =
        stored == &job.kernels->tiles && 2 * room <= double(in.model.caches.l1d);
    const bool is_gemv = plan.route == Route::gemv && job.m <= job.n;
    return likely_if(job.m > stored->rows[stored->vectors] && !stays_in_l1 && !is_gemv);
  }

  bool arrange(const PlanInputs& in, Plan& plan) const override {
    const Job& job = in.job;
    Schedule& s = plan.schedule;
    s.pack_rhs = true;
    if (!choose_lhs_and_tile(in, plan)) return false;
    const bool is_one_panel = job.n <= s.tile_cols && job.k <= plan.arithmetic.kc;
    block_for_caches(in, plan.route == Route::direct || is_one_panel, plan);
    // Few rows gain nothing from a wide block of a B whose columns are read whole anyway.
    const bool lies_along_k =
        job.packed_b || magnitude(job.b.col_stride) > magnitude(job.b.row_stride);
    const bool has_few_rows = job.m <= min(job.n, in.knobs.rhs_pack_threshold);
    if (lies_along_k && has_few_rows && plan.route != Route::direct && !in.knobs.nc_reg_panels)
      s.nc = block_cols(job, s, in.model.caches.l2 / 8);
    bound_blocks(in, plan);
    choose_prefetches(in, 0, plan);
    return true;
  }

  bool counts(const Plan& plan) const override { return plan.schedule.pack_rhs; }

  void count(const Loops& l, Work& work) const override {
    count_tiles(l, {}, work);
    l.count_rhs_packing(work);
    const double copied = l.s.shared_rhs ? l.k * l.n * l.rhs_size : l.rhs_block;
    count_panels(l, l.model.source(copied + l.rhs_block), work);
  }
};

constexpr PackedRhs packed_rhs;

}  // namespace

constinit const Strategy* const strategy::packed = &packed_rhs;

}  // namespace gemmkit
