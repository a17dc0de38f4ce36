// For weights that quantise A: workers quantise a block of its rows together, and it stays in L2
// while the panels of codes pass over it. See route/quantized.cpp.
#include "plan/tasks.h"
#include "problem/packed_layout.h"

namespace gemmkit {
namespace {

const CodeTiles& tiles_of(const Job& job) { return job.table->codes->of(job.packed_b->bits); }

class Codes final : public Strategy {
 public:
  Prospect prospect(const PlanInputs& in, const Plan& plan) const override {
    return plan.arithmetic.quantizes_lhs && !in.job.transposed ? Prospect::likely
                                                               : Prospect::impossible;
  }

  bool arrange(const PlanInputs& in, Plan& plan) const override {
    const Job& job = in.job;
    const PlanOverrides& forced = in.forced;
    const CodeTiles& tiles = tiles_of(job);
    Schedule& s = plan.schedule;
    s.pack_lhs = s.shared_lhs = s.sweep_down = true;
    s.depth_step = job.k;
    s.tile_rows = static_cast<int>(min<Index>(job.m, forced_or(forced.tile_rows, tiles.rows)));
    s.tile_cols = static_cast<int>(job.packed_b->panel_width);
    if (s.tile_rows < 1 || s.tile_rows > tiles.rows || forced_or(forced.pack_lhs, 1) != 1 ||
        forced_or(forced.tile_cols, s.tile_cols) != s.tile_cols)
      return false;
    const Index row_bytes = quantized_lhs_bytes(*job.packed_b, tiles, job.k);
    const Index fitting = in.model.caches.l2 / 2 / row_bytes;
    const Index rows = max<Index>(min(forced_or(forced.mc, fitting), 16 * fitting), s.tile_rows);
    s.mc = ceil_div(job.m, ceil_div(job.m, rows));
    s.nc = s.task_cols = clamp<Index>(forced_or(forced.nc, job.n), 1, job.n);
    return true;
  }

  bool counts(const Plan& plan) const override { return plan.arithmetic.quantizes_lhs; }

  void count(const Loops& l, Work& work) const override {
    const Constants& c = l.c;
    const Packed& weights = *l.job.packed_b;
    const FamilyKernels& int8 = *l.job.table->families[static_cast<int>(Family::int8)];
    const double blocks = parts_of(l.job.m, l.s.mc),
                 strips = blocks * parts_of(l.s.mc, l.s.tile_rows);
    const double rows = l.m / strips, vectors = l.s.tile_cols / l.lanes;
    // A step takes four k. Each group ends with a conversion, a scale and any offset.
    const double scaling = (3.0 + weights.has_offsets) * 4 / double(weights.group);
    const double each_sum = 2 * int8.cycles * 4 / int8.group + scaling;
    work.run(
        {strips * l.col_tiles * l.k / 4, vectors * (rows * each_sum + c.decode), vectors, rows});
    work.packing_cycles += l.m * l.k / l.lanes * c.activation / 4;
    work.bookkeeping_cycles +=
        strips * l.col_tiles * (c.launch + c.finish_call) + l.m * l.vectors * l.finishing_cycles();
    work.read({l.home, l.m * l.k * l.a_size, 0, 0});
    work.read({l.home, blocks * l.row_tasks * double(weights.bytes)});
    work.read({l.model.source(l.rows * l.k), l.col_tiles * l.m * l.k});
    work.read({l.home, l.m * l.n * l.c_size});
    work.sharing.meetings = 2 * blocks * work.products;
    work.sharing.largest_task = parts_of(l.s.task_cols, l.s.tile_cols) / l.col_tiles / l.row_tasks;
    work.sharing.tasks = double(l.plan.tasks);
  }

  void cut(const PlanInputs& in, const Plan& whole, int workers, Offer offer) const override {
    const Job& job = in.job;
    Plan plan = whole;
    Schedule& s = plan.schedule;
    const Index panels = ceil_div(job.n, s.tile_cols), strips = ceil_div(s.mc, s.tile_rows);
    const double bytes = double(job.packed_b->bytes);
    s.alternates = strips == 1 && gains_by_alternating(in, bytes, workers);
    Index wanted = max(most_tasks(in, whole, workers), ceil_div(job.n, s.task_cols));
    if (s.alternates) wanted = max(wanted, tasks_for_alternating(in, bytes, workers));
    s.col_tasks = min(panels, wanted);
    s.row_tasks = min(strips, ceil_div(workers, s.col_tasks));
    s.nc = s.task_cols = min(job.n, ceil_div(panels, s.col_tasks) * s.tile_cols);
    plan.tasks = s.row_tasks * s.col_tasks;
    s.workers = static_cast<int>(min<Index>(workers, plan.tasks));
    s.groups = strips > 1 ? groups_of(in, s.workers) : 1;  // One strip is not worth a copy each.
    offer(plan);
  }

  void lay_out_scratch(const Job& job, Plan& plan) const override {
    const Schedule& s = plan.schedule;
    ScratchLayout& layout = plan.scratch;
    layout.lhs_row = quantized_lhs_bytes(*job.packed_b, tiles_of(job), job.k);
    layout.shared_bytes = round_up(s.mc * layout.lhs_row, cache_line);
    layout.lhs = s.tile_rows * round_up(4 * s.tile_cols, cache_line);
    layout.worker_bytes = layout.lhs + round_up(4 * quantized_lhs_piece(*job.packed_b), cache_line);
  }
};

constexpr Codes quantized_activations;

}  // namespace

constinit const Strategy* const strategy::codes = &quantized_activations;

}  // namespace gemmkit
