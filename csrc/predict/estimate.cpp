#include "predict/model.h"

namespace gemmkit::predict {
namespace {

double packing_cycles(double instructions, const Transfer& transfer, const Costs& c) {
  return overlap(instructions, transfer.near + transfer.far, c.pack_exposed);
}

// The cycles of a transfer that are not overlapped. Only the pass that first needs the data, which
// is `part` of all passes, can overlap it, apart from what is prefetched.
double stall_cycles(double transfer, double part, double busy, double exposed, const Costs& c) {
  const double cover = c.first_pass_cover * part * busy;
  return exposed * (1 - part) * (overlap(cover, transfer, c.far_exposed) - cover);
}

double first_pass_exposed(const Loops& l) {
  const Costs& c = l.costs;
  const bool prefetches = l.s.rhs_lookahead;
  if (l.dots || l.s.transposes_rhs)
    return prefetches ? c.prefetched_columns_exposed : c.columns_exposed;
  if (l.job.packed_b || l.s.pack_rhs)
    return prefetches ? c.prefetched_panel_exposed : c.panel_exposed;
  return prefetches ? c.prefetched_rows_exposed : c.rows_exposed;
}

double kernel_cycles(const Loops& l, const Traffic& t) {
  const Costs& c = l.costs;
  const Schedule& s = l.s;
  const double busy = summing_cycles(l, t.lhs.near, t.rhs.near) + output_cycles(l) + t.output.near;
  const double lhs_exposed =
      s.sweep_down ? (s.prefetch_lhs ? c.prefetched_lhs_column_exposed : c.lhs_column_exposed)
                   : (s.prefetch_lhs ? c.prefetched_lhs_exposed : c.lhs_exposed);
  const double lhs =
      stall_cycles(t.lhs.far, min(1.0, l.col_blocks / l.col_tiles), busy, lhs_exposed, c);
  const double rhs =
      stall_cycles(t.rhs.far, l.row_tasks / l.row_tiles, busy, first_pass_exposed(l), c);
  const double output =
      t.output.far * (s.prefetch_c ? c.prefetched_output_exposed : c.output_exposed);
  const double stalls = lhs + rhs + output;
  return stalls +
         overlap(busy, max(0.0, t.lhs.far + t.rhs.far + t.output.far - stalls), c.far_exposed);
}

// The time that all workers' traffic takes at the memory's total bandwidth.
double memory_cycles(const Loops& l, const Traffic& t) {
  const double bytes = t.lhs.memory_bytes + t.rhs.memory_bytes + t.output.memory_bytes +
                       t.packing_lhs.memory_bytes + t.packing_rhs.memory_bytes;
  return l.products * bytes * l.hardware.ghz / l.hardware.total_memory_gbps;
}

double product_cycles(const Loops& l, const Traffic& t) {
  if (l.s.across) {
    const Knobs knobs = default_knobs();
    const PlanOverrides none;
    const PlanInputs inputs{l.job, {}, *l.hardware.machine.profile, knobs, none};
    return overlap(across_cycles(inputs, l.job.inner), t.lhs.far + t.rhs.far + t.output.far,
                   l.costs.far_exposed);
  }
  if (runs_as_pairs(l.job, l.plan))
    return overlap(pair_cycles(l), t.lhs.near + t.lhs.far + t.rhs.near + t.rhs.far,
                   l.costs.far_exposed);
  return driver_cycles(l) + kernel_cycles(l, t) +
         packing_cycles(lhs_packing_cycles(l), t.packing_lhs, l.costs) +
         packing_cycles(rhs_packing_cycles(l), t.packing_rhs, l.costs);
}

// How often the workers start together and wait for each other.
double rounds_of(const Loops& l) {
  if (l.s.split_k_slots) return l.products * parts_of(Index(l.chunks), l.s.split_k_slots);
  return l.s.shared_lhs ? l.row_tasks * l.depth_blocks : 1;
}

// The part of all the work that falls to the worker who finishes last.
double busiest_share(const Loops& l) {
  const Schedule& s = l.s;
  const double tasks =
      s.split_k_slots ? l.chunks * l.row_tasks * l.col_tasks : double(l.plan.tasks);
  const double worker_tasks = parts_of(Index(tasks), Index(l.workers));
  double largest = 1 / tasks;
  if (s.split_k_slots)
    largest = double(l.plan.arithmetic.kc) / l.k * double(s.mc) / l.m * double(s.task_cols) / l.n;
  else if (!s.shared_lhs)
    largest = double(s.mc) / l.m * double(s.task_cols) / l.n * double(s.task_products) / l.products;
  const double others = tasks > 1 ? max(0.0, 1 - largest) / (tasks - 1) : 0;
  const double last = max(1 / l.workers, largest + (worker_tasks - 1) * others);
  return (1 + l.costs.shared_slowdown) * last + l.costs.last_task_wait * largest;
}

double handoffs_of(const Loops& l) {
  const Costs& c = l.costs;
  // Workers wake each other in a tree.
  double levels = 0;
  for (double reached = 1; reached < l.workers; reached *= 2) ++levels;
  const double rounds = rounds_of(l),
               barriers =
                   l.s.split_k_slots || l.s.shared_lhs || l.s.shared_rhs || l.s.symmetric ? 2 : 1;
  // Where two tasks meet within a run of C, they share a line.
  const bool by_rows = l.job.c.has_contiguous_rows();
  const double seams = by_rows ? (l.col_tasks > 1) * l.m * l.col_tasks + l.row_tasks - 1
                               : (l.row_tasks > 1) * l.n * l.row_tasks + l.col_tasks - 1;
  const double tasks = l.row_tasks * l.col_tasks;
  const double shared_lines = l.s.split_k_slots ? 0
                                                : min(seams * min(1.0, l.workers / tasks),
                                                      l.m * l.n * l.c_size / cache_line);
  const double moved_lines =
      l.s.split_k_slots ? l.products * l.chunks * l.m * l.n * l.sum_size / cache_line : 0;
  return rounds * barriers * c.handoffs * (1 + levels) / 2 +
         (rounds * double(l.plan.tasks) * c.task_handoffs + shared_lines * c.seam_handoffs +
          moved_lines * c.moved_line_handoffs) /
             l.workers;
}

}  // namespace

double estimate_seconds(const Job& job, const Plan& plan, const Hardware& hardware,
                        const Costs& costs) {
  const double call = costs.call + (plan.skips_driver && job.products == 1 ? 0 : costs.job) +
                      (job.epilogue ? costs.epilogue : 0);
  if (plan.route == Route::scale)
    return 1e-9 * (call / hardware.ghz +
                   job.products * bytes_of(job.m, job.n, job.c.type) / hardware.memory_gbps);
  const Loops loops(job, plan, hardware, costs);
  const Traffic traffic = traffic_of(loops);
  double work = loops.products * product_cycles(loops, traffic) + double(plan.tasks) * costs.task;
  double waiting_ns = 0;
  if (loops.workers > 1) {
    work =
        overlap(work * busiest_share(loops), memory_cycles(loops, traffic), costs.memory_exposed);
    waiting_ns = handoffs_of(loops) * hardware.handoff_ns;
  }
  return 1e-9 * ((call + work) / hardware.ghz + waiting_ns);
}

}  // namespace gemmkit::predict
