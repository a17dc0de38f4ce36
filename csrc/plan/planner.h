// From a Job to a Plan, in steps that each have a file: the route and the arithmetic (planner.cpp),
// the packing and the tile (access.cpp), the blocks (blocking.cpp), the prefetches (prefetch.cpp),
// and the workers' tasks and scratch (partition.cpp). Their fitted numbers are in cpu_numbers.h.
#pragma once

#include "core/knobs.h"
#include "plan/cpu_profile.h"
#include "problem/job.h"

namespace gemmkit {

struct PlanInputs {
  const Job& job;  // Transposed as the schedule says.
  Caches caches;   // Within sane bounds.
  const CpuProfile& cpu;
  const Knobs& knobs;
  const PlanOverrides& forced;
  Cores cores{};
};

inline Index forced_or(Index forced, Index chosen) {
  return forced == PlanOverrides::unset ? chosen : forced;
}

// Rounded down, but not by the last bit of a share such as 1/3.
inline Index share_of(Index bytes, double share) { return Index(double(bytes) * share + 1e-6); }

inline double bytes_of(Index rows, Index cols, DType type) {
  return double(rows) * double(cols) * double(size_of(type));
}

// Of A, B and C, in one product of the stack.
inline double operand_bytes(const Job& job) {
  return bytes_of(job.m, job.k, job.a.type) + bytes_of(job.k, job.n, job.b.type) +
         bytes_of(job.m, job.n, job.c.type);
}

// Of a product with a C of `m` x `n`. Such an A comes from memory, and should be read in its order.
inline bool is_tall_and_far(const PlanInputs& in, Index m, Index n) {
  return m > n && operand_bytes(in.job) > in.cpu.strided_lhs_l3 * double(in.caches.l3);
}

// Also does `adopt`. False if no Plan has the forced choices.
bool plan_job(Job& job, const Machine& machine, const Settings& settings,
              const PlanOverrides& forced, Plan& plan);

// Gives a fresh Job the family and the orientation of its Plan.
inline void adopt(Job& job, const Plan& plan) {
  if (plan.arithmetic.as_real) job.view_as_real();
  job.use(plan.arithmetic.family);
  if (plan.schedule.transposed) job.transpose();
}

// The bytes of each of the four buffers of a Plan that runs `across`: A, B, sums and totals.
inline constexpr Index across_bytes = 8192;
inline constexpr Index max_across_side = 8;

bool choose_access(const PlanInputs& inputs, Plan& plan);
// Leaves `mc` and `task_cols` as upper bounds.
void choose_blocks(const PlanInputs& inputs, Plan& plan);
void choose_prefetch(const PlanInputs& inputs, Plan& plan);
void partition(const PlanInputs& inputs, int threads, Plan& plan);
// In place of all those steps.
void plan_quantized(const PlanInputs& inputs, const Settings& settings, Plan& plan);

// A deeper block passes over C less often, but narrows the block of B that L2 holds.
inline Index best_depth(const PlanInputs& in, Index size) {
  const Index bytes =
      clamp<Index>(share_of(in.caches.l2, size < 8 ? in.cpu.kc_l2 : in.cpu.wide_kc_l2),
                   in.cpu.min_kc_bytes, in.cpu.max_kc_bytes);
  return round_down(min<Index>(bytes / size, in.cpu.max_kc), 64);
}

inline Index best_depth(const PlanInputs& in) {
  return best_depth(in, size_of(in.job.kernels->lhs));
}

// Equal chunks, so that no thin last one costs a whole pass over C.
inline Index balanced(Index k, Index limit) {
  return k <= limit ? k : min(limit, round_up(ceil_div(k, ceil_div(k, limit)), 32));
}

inline bool keeps_partial_sums(const Plan& plan) {
  return plan.schedule.depth_step < plan.arithmetic.kc;
}

// Whether sums wait in scratch from one chunk to the next, because C cannot hold them.
inline bool stages(const Job& job, const Plan& plan) {
  return job.k > plan.arithmetic.kc && !job.has_plain_output();
}

// Whether the tiles can run on the operands as they are, with nothing to prepare or keep.
inline bool runs_direct(const Job& job, const Plan& plan) {
  const Schedule& s = plan.schedule;
  return plan.route == Route::direct && !s.across && plan.arithmetic.form == Form::chain &&
         s.sweep_down && !s.pack_lhs && !s.pack_rhs && !job.packed_b && !job.epilogue &&
         job.c_part == Triangle::all && job.k <= min(plan.arithmetic.kc, s.depth_step);
}

// Whether inner products can run side by side: those of a stack, or the chunks of a single one.
inline bool runs_as_pairs(const Job& job, const Plan& plan) {
  const Schedule& s = plan.schedule;
  return job.m == 1 && job.n == 1 && plan.arithmetic.form == Form::dot && !s.pack_lhs &&
         !s.pack_rhs && !job.epilogue && job.tiles(s).dot_pairs && !stages(job, plan);
}

inline bool needs_zero_point_row_sums(const Job& job) {
  return job.zero_points().rhs_shift != 0 || job.has_own_zero_points();
}
inline bool needs_zero_point_col_sums(const Job& job) {
  return job.zero_points().lhs_shift != 0 || job.has_own_zero_points();
}

// Of the sums of one chunk on the deep-K route.
inline Index chunk_row_bytes(const Job& job) {
  return round_up(job.n * size_of(job.kernels->accumulator), cache_line);
}

// Rough costs in cycles, from which the planner picks among ways to compute a product: cost.cpp.

// For a power of two: planning a small product has no time for a division.
inline Index count_of(Index x, int unit) { return (x + unit - 1) >> __builtin_ctz(unit); }

// Rows that are a multiple of a large power of two apart would share a few sets of the cache.
inline Index odd_lines(Index bytes) { return (count_of(bytes, cache_line) | 1) * cache_line; }

// Of packing `rows` x `cols` elements so that the rows become contiguous.
double packing_cycles(const PlanInputs& in, const Matrix& source, Index rows, Index cols);

// Of one product in either form, as it stands or transposed. Dots must exist for the family.
double chain_cycles(const PlanInputs& in, bool transposed);
double dot_cycles(const PlanInputs& in, bool transposed);

// Of one product, if `count` like it lie these bytes apart and run across the lanes.
double across_cycles(const PlanInputs& in, const StackAxis& next);

// Whether transposing tiles beat packing, for a B that they can read.
bool transposing_wins(const PlanInputs& in);

}  // namespace gemmkit
