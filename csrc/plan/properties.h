// What follows from a Job and its Plan, for the planner and the routes alike.
#pragma once

#include "problem/job.h"

namespace gemmkit {

// For a power of two: a small product has no time for a division.
inline Index count_of(Index x, int unit) { return (x + unit - 1) >> __builtin_ctz(unit); }

// Rows that are a multiple of a large power of two apart would share a few sets of the cache.
inline Index odd_lines(Index bytes) { return (count_of(bytes, cache_line) | 1) * cache_line; }

inline double bytes_of(Index rows, Index cols, DType type) {
  return double(rows) * double(cols) * double(size_of(type));
}

// Of A, B and C, in one product of the stack.
inline double operand_bytes(const Job& job) {
  return bytes_of(job.m, job.k, job.a.type) + bytes_of(job.k, job.n, job.b.type) +
         bytes_of(job.m, job.n, job.c.type);
}

// Gives a fresh Job the family and the orientation of its Plan.
inline void adopt(Job& job, const Plan& plan) {
  if (plan.arithmetic.as_real) job.view_as_real();
  job.use(plan.arithmetic.family);
  if (plan.schedule.transposed) job.transpose();
}

// Exact sums have the same bits in any order.
inline bool has_fixed_order(const Job& job, const Plan& plan) {
  return plan.arithmetic.strict && !job.kernels->is_exact;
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
         !s.pack_rhs && !job.epilogue && !job.shifts_rhs_in_place() && !stages(job, plan);
}

inline bool needs_zero_point_row_sums(const Job& job) {
  return job.kernels->takes_zero_points &&
         (job.zero_points().rhs_shift != 0 || job.has_own_zero_points());
}
inline bool needs_zero_point_col_sums(const Job& job) {
  return job.kernels->takes_zero_points &&
         (job.zero_points().lhs_shift != 0 || job.has_own_zero_points());
}

// Of the sums of one chunk, where workers share out the chunks.
inline Index chunk_row_bytes(const Job& job) {
  return round_up(job.n * size_of(job.kernels->accumulator), cache_line);
}

// The bytes of each of the four buffers of a Plan that runs `across`: A, B, sums and totals.
inline constexpr Index across_bytes = 8192;
inline constexpr Index max_across_side = 8;

}  // namespace gemmkit
