// A small C and a deep k. Workers sum several chunks side by side, and the sums are then added
// to C in the order of k: the very operations of one worker, so the bits are the same.
#include "route/routes.h"
#include "route/triangle.h"

namespace gemmkit {

void run_deep_k(const Job& job, const Plan& plan, const Subproblem& product, Byte* scratch,
                Executor& executor) {
  const Schedule& s = plan.schedule;
  const DType type = job.kernels->accumulator;
  const Index kc = plan.arithmetic.kc, chunks = ceil_div(job.k, kc),
              row_bytes = chunk_row_bytes(job);
  const auto sums_of = [&](Index slot) {
    return Matrix{scratch + slot * job.m * row_bytes, row_bytes, size_of(type), type};
  };
  Epilogue epilogue;
  const Output whole = product.output_from(0, 0, epilogue);
  const Matrix partial = job.has_plain_output() ? whole.to : sums_of(s.split_k_slots);

  for (Index first = 0; first < chunks; first += s.split_k_slots) {
    if (first > 0 && executor.wants_stop(0)) return;
    const Index count = min(s.split_k_slots, chunks - first);
    const auto chunk_of = [&](Index slot) {
      Subproblem chunk = product;
      chunk.depth = {(first + slot) * kc, min(job.k, (first + slot + 1) * kc)};
      chunk.output = scaled_copy(sums_of(slot));
      return chunk;
    };
    const Index grid = s.row_tasks * s.col_tasks;
    // One chunk of an inner product is a single chain of sums, so a task runs several side by side.
    const bool has_pairs = !s.across && runs_as_pairs(job, plan);
    const Index together = clamp<Index>(count / s.workers, 1, dot_cols);
    const Index tasks = s.across    ? min(plan.tasks, count_of(count, job.kernels->lanes))
                        : has_pairs ? ceil_div(count, together)
                                    : count * grid;
    for_each_task(executor, s, tasks, [&](Index task, int worker) {
      CancelPoller poller(executor, worker);
      if (has_pairs) {
        const Span slots = part_of(count, together, tasks, task);
        const Span depth{(first + slots.begin) * kc, min(job.k, (first + slots.end) * kc)};
        return sum_chunks_as_pairs(job, plan, product, depth, sums_of(slots.begin), poller);
      }
      Byte* const own = worker_scratch(plan, scratch, worker);
      if (!s.across) {
        const Subproblem chunk = chunk_of(task / grid);
        return run_blocked(job, plan, chunk, region_of(job, s, task % grid), chunk.depth, own,
                           poller);
      }
      // The chunks are a stack, but for a short last one.
      const Span slots = part_of(count, job.kernels->lanes, tasks, task);
      const Index end = min(slots.end, job.k / kc - first);
      StackAxis next{end - slots.begin, kc * job.a.col_stride, kc * job.b.row_stride,
                     job.m * row_bytes};
      run_across(job, plan, chunk_of(slots.begin), next, own, poller);
      next.size = slots.end - end;
      if (next.size) run_across(job, plan, chunk_of(end), next, own, poller);
    });

    const Index bands =
        clamp<Index>(count * job.m * row_bytes / 32768, 1, min<Index>(job.m, s.workers));
    for_each_task(executor, s.workers, bands, [&](Index band, int) {
      const Span rows = part_of(job.m, 1, bands, band);
      for (Index slot = 0; slot < count; ++slot) {
        const Output output =
            chunk_output(job, whole, partial, first + slot == 0, first + slot == chunks - 1);
        finish_part(*job.kernels, job.computed_part(s), 0,
                    {sums_of(slot).at(rows.begin, 0), row_bytes, rows.begin, 0, rows.size(), job.n},
                    output);
      }
    });
  }
}

}  // namespace gemmkit
