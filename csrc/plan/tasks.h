// How a Plan is cut into tasks, as far as strategies with cuts of their own need it.
#pragma once

#include "plan/strategy.h"

namespace gemmkit {

inline Index oversample(const PlanInputs& in) {
  const bool is_packed = in.job.packed_a || in.job.packed_b;
  return is_packed ? in.knobs.packed_oversample : in.knobs.parallel_oversample;
}

// Of one product, in float32 multiply-adds.
inline double work_of_sums(const Job& job) {
  const FamilyKernels& kernels = *job.kernels;
  return bytes_of(job.m, job.n, kernels.accumulator) * double(job.k) * kernels.cycles /
         (2 * kernels.group);
}

inline int groups_of(const PlanInputs& in, Index workers) {
  const int per_group = in.model.cores.per_group;
  return per_group > 0 && workers > per_group ? static_cast<int>(ceil_div(workers, per_group)) : 1;
}

// Whether it would be over before a sleeping worker could help.
inline bool is_brief(const PlanInputs& in, const Plan& whole) {
  return whole.seconds < 1e-9 * in.model.cpu.wake_ns;
}

// Enough that a worker that falls behind holds nobody up, if each is still long beside a hand-off.
inline Index most_tasks(const PlanInputs& in, const Plan& whole, int workers) {
  constexpr double handoffs_per_task = 16;
  if (workers == 1) return 1;
  const double slowest = in.model.slow_workers(workers) ? in.model.cores.slow_speed : 1;
  const double wanted = double(oversample(in)) / slowest;
  if (in.knobs.parallel_threshold == 0) return workers * Index(wanted);
  const double shortest = 1e-9 * handoffs_per_task * in.model.cpu.handoff_ns;
  return workers * Index(clamp(whole.seconds / (workers * shortest), 1.0, wanted));
}

// Tasks stay under a quarter of a second, so that an interrupt is noticed.
inline Index least_tasks(const Plan& whole) { return Index(min(4 * whole.seconds, 1e15)) + 1; }

// Whether the part of these bytes that a worker's L2 keeps for the next call is worth having.
inline bool gains_by_alternating(const PlanInputs& in, double bytes, int workers) {
  const double caches = bytes / double(workers * in.model.caches.l2);
  return 0.75 < caches && caches < 8;
}

// The next call begins with this call's last tasks, all of which must still be in L2.
inline Index tasks_for_alternating(const PlanInputs& in, double bytes, int workers) {
  return round_up(Index(4 * bytes) / in.model.caches.l2, workers);
}

// The chunks whose sums are held at once, where workers share out the chunks.
Index slots_for_chunks(const PlanInputs& in, const Plan& plan, int workers);

inline Index bytes_of_slots(const Job& job, const Schedule& s) {
  return s.split_k_slots ? (s.split_k_slots + 1) * job.m * chunk_row_bytes(job) : 0;
}

}  // namespace gemmkit
