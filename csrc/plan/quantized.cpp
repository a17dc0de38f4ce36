// The Plan for weights that quantise A. Its arithmetic leaves nothing to choose.
#include "plan/planner.h"
#include "problem/packed_layout.h"

namespace gemmkit {

void plan_quantized(const PlanInputs& in, const Settings& settings, Plan& plan) {
  const Job& job = in.job;
  const Packed& packed = *job.packed_b;
  const CodeTiles& tiles = job.table->codes->of(packed.bits);
  Schedule& s = plan.schedule;
  ScratchLayout& layout = plan.scratch;
  plan.route = job.m <= tiles.rows ? Route::gemv : Route::blocked;
  plan.arithmetic.quantizes_lhs = s.pack_lhs = s.shared_lhs = s.sweep_down = true;
  plan.arithmetic.kc = s.depth_step = job.k;
  s.tile_rows = static_cast<int>(min<Index>(job.m, tiles.rows));
  s.nc = s.tile_cols = static_cast<int>(packed.panel_width);

  // A block of A stays in L2 while the panels pass over it.
  layout.lhs_row = quantized_lhs_bytes(packed, tiles, job.k);
  const Index rows =
      max<Index>(share_of(in.caches.l2, in.cpu.swept_block_l2) / layout.lhs_row, s.tile_rows);
  s.mc = ceil_div(job.m, ceil_div(job.m, rows));
  layout.shared_bytes = round_up(s.mc * layout.lhs_row, cache_line);
  layout.lhs = s.tile_rows * round_up(4 * s.tile_cols, cache_line);
  layout.worker_bytes = layout.lhs + round_up(4 * quantized_lhs_piece(packed), cache_line);

  // A byte of the weights takes as long to read as this much work, and a product of bytes a third.
  const double byte_work = in.cpu.work_per_cycle / in.cpu.far_bytes_per_cycle;
  const double work =
      max(bytes_of(s.mc, job.n, DType::i8) * double(job.k) / 3, byte_work * double(packed.bytes));
  const Index panels = ceil_div(job.n, s.tile_cols), strips = ceil_div(s.mc, s.tile_rows);
  const Index workers =
      clamp<Index>(forced_or(in.forced.workers, useful_workers(settings, work)), 1, max_threads);
  const double share = double(packed.bytes) / double(workers * in.caches.l2);
  s.alternates = share > in.cpu.alternate_min_l2 && share < in.cpu.alternate_max_l2 && strips == 1;
  const Index wanted = workers * in.knobs.packed_oversample * (s.alternates ? 4 : 1);
  s.col_tasks = min(panels, wanted);
  s.row_tasks = min(strips, ceil_div(workers, s.col_tasks));
  s.task_cols = min(job.n, ceil_div(panels, s.col_tasks) * s.tile_cols);
  plan.tasks = s.row_tasks * s.col_tasks;
  s.workers = static_cast<int>(min(workers, plan.tasks));
  s.is_brief = s.workers > 1 && work < in.cpu.wake_cycles * in.cpu.work_per_cycle;
}

}  // namespace gemmkit
