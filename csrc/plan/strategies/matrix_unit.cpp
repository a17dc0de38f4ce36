// The backend's matrix unit sums the chunks in place of its tiles: route/matrix_unit.cpp.
#include "plan/blocks.h"
#include "problem/unit_layout.h"

namespace gemmkit {
namespace {

// Only the units of fast cores are used.
struct Units {
  explicit Units(const PlanInputs& in) {
    const Cores& all = in.model.cores;
    const int fast = max(all.count - all.slow, 1), given = in.job.matrix_unit->cores_per_unit;
    cores = min(given ? given : all.per_group ? all.per_group : fast, fast);
    count = ceil_div(fast, cores);
  }

  Index count, cores;  // The cores of each.
};

class OnMatrixUnit final : public Strategy {
 public:
  Prospect prospect(const PlanInputs& in, const Plan& plan) const override {
    constexpr Index deepest_chunk = 8192;  // It bounds the scratch.
    const Job& job = in.job;
    const PlanOverrides& forced = in.forced;
    if (!UnitTile::exists_for(job) || plan.arithmetic.form != Form::chain ||
        min(plan.arithmetic.kc, job.k) > deepest_chunk || forced.workers > Units(in).count)
      return Prospect::impossible;
    // The other choices are about the ordinary tiles and their blocks.
    const PlanOverrides allowed{.route = forced.route,
                                .form = forced.form,
                                .kc = forced.kc,
                                .transposed = forced.transposed,
                                .workers = forced.workers};
    if (forced != allowed) return Prospect::impossible;
    return likely_if(min(job.m, job.n) >= UnitTile(job).lines);
  }

  bool arrange(const PlanInputs& in, Plan& plan) const override {
    constexpr Index staged_rows = 512, largest_rhs_bytes = 8 << 20;
    const Job& job = in.job;
    const UnitTile tile(job);
    Schedule& s = plan.schedule;
    s.on_matrix_unit = s.pack_lhs = s.pack_rhs = true;
    s.tile_rows = static_cast<int>(tile.rows);
    s.tile_cols = static_cast<int>(tile.cols);
    s.depth_step = plan.arithmetic.kc;
    // A is packed again for each block of B. That block can fill the caches of all the unit's
    // cores, since only one of them works.
    const Index bytes = min(Units(in).cores * rhs_block_bytes(in.model.caches), largest_rhs_bytes);
    s.nc = min(block_cols(job, s, bytes), max_unit_block_tiles * tile.cols);
    if (stages(job, plan)) {
      s.row_tasks = ceil_div(job.m, staged_rows);
      s.col_tasks = ceil_div(job.n, s.nc);
    }
    fit_blocks_to_grid(job, ceil_div(job.m, tile.rows), ceil_div(job.n, tile.cols), s);
    if (s.row_tasks * s.col_tasks == 1) return true;
    s.task_products = 1;
    plan.tasks = s.row_tasks * s.col_tasks * job.products;
    return true;
  }

  bool counts(const Plan& plan) const override { return plan.schedule.on_matrix_unit; }

  // The unit's rate includes its reading of the panels. The core waits for it, and it for the core.
  void count(const Loops& l, Work& work) const override {
    const Constants& c = l.c;
    const Job& job = l.job;
    const UnitTile tile(job);
    const double parts = l.kernels.parts, tiles = l.row_tiles * l.col_tiles * l.computed;
    const double rows = l.row_tiles * double(tile.rows), cols = l.col_tiles * double(tile.cols);
    const double step = parts * parts * double(tile.rows * tile.cols);
    const double runs = l.row_tiles * max(l.col_blocks, l.col_tiles / max_unit_run_tiles);
    work.bookkeeping_cycles +=
        tiles * l.k * step / tile.tiles.multiply_adds_per_cycle +
        l.chunks * runs * (job.matrix_unit->call_cycles + c.block + c.finish_call);

    l.count_rhs_packing(work);
    const Matrix lhs = job.packed_a
                           ? Matrix{nullptr, 0, size_of(job.kernels->lhs), job.kernels->lhs}
                           : job.a.transposed();
    work.packing_cycles +=
        l.col_blocks * l.packing_cycles(lhs, l.k, l.m, parts_of(job.m, tile.lines), false);
    work.read({l.lhs_source(), l.col_blocks * l.m * l.k * l.a_size, 0, 0});
    // Every packed vector is read again for its exponents.
    work.packing_cycles += (l.col_blocks * rows + l.row_tasks * cols) * l.k / l.lanes * c.copy;

    const double vectors = l.m * l.vectors * l.computed;
    work.packing_cycles +=
        vectors * (l.finishing_cycles() + (l.chunks * parts - 1) * c.finish_vector);
    work.read({{.l2 = 1}, l.chunks * vectors * parts * l.model.vector_bytes, 0, 0});
    l.count_output(1, l.width, work);
  }

  // Of the usual cuts, those in which each task packs its own operands and sums all of k.
  void cut(const PlanInputs& in, const Plan& whole, int workers, Offer offer) const override {
    const Units units(in);
    Plan unshared = whole;
    unshared.schedule.pack_lhs = false;  // Or workers would pack it together.
    offer_cuts(in, unshared, static_cast<int>(min<Index>(workers, units.count)), [&](Plan& plan) {
      Schedule& s = plan.schedule;
      if (s.split_k_slots) return false;
      s.pack_lhs = true;
      s.shared_rhs = s.alternates = false;
      s.groups = 1;
      s.one_per_group = s.workers > 1 && units.cores > 1;
      return offer(plan);
    });
  }

  void lay_out_scratch(const Job& job, Plan& plan) const override {
    plan.scratch.worker_bytes = UnitLayout(job, plan).bytes;
  }
};

constexpr OnMatrixUnit on_matrix_unit;

}  // namespace

constinit const Strategy* const strategy::matrix_unit = &on_matrix_unit;

}  // namespace gemmkit
