#include "plan/arithmetic.h"

#include "plan/blocks.h"

namespace gemmkit {
namespace {

constexpr Index deepest_chunk = 1 << 20;

// Long enough that its sums cost little to add, and short enough that several can be shared out.
Index deep_chunk(const PlanInputs& in) {
  const Job& job = in.job;
  const Index bytes = job.m * size_of(job.a.type) + job.n * size_of(job.b.type);
  const Index depth = min(in.knobs.deep_kc_bytes / bytes, max<Index>(job.k / 8, 1024));
  return clamp(depth & -64, Index{64}, deepest_chunk);
}

bool is_deep(const PlanInputs& in) {
  const Job& job = in.job;
  const Index side = in.knobs.small_mn_dim;
  return job.k / 16 >= max(job.m, job.n) && job.m * job.n <= side * side && !job.packed_a &&
         !job.packed_b && job.k >= 2 * deep_chunk(in);
}

// The limits keep scratch bounded on a route that the planner would not have taken.
bool can_take(const Job& job, Index route) {
  switch (route) {
    case Index(Route::direct):
      return operand_bytes(job) <= 1 << 24;
    case Index(Route::small_k):
      return job.k <= 256;
    case Index(Route::skinny):
      return min(job.m, job.n) <= 1024;
    case Index(Route::gemv):
      return min(job.m, job.n) <= 64;
    case Index(Route::deep_k):
      return job.m * job.n <= 1 << 20 && !job.packed_a && !job.packed_b;
    default:
      return route == Index(Route::blocked);
  }
}

// The rows of A stay in L1.
Index chunk_of_dots(const PlanInputs& in) {
  const Job& job = in.job;
  const Index rows = clamp<Index>(job.kernels->tiles.dot_rows, 1, min(job.m, job.n));
  return balanced(job.k, (in.model.caches.l1d * 2 / 3 / (rows * size_of(job.kernels->lhs))) & -64);
}

// One chain would wait for each multiply-add, so a lone inner product is cut into chunks that run
// side by side. An odd number of vectors keeps them out of each other's sets in L1.
Index chunk_of_inner_product(const Job& job) {
  constexpr Index min_vectors = 16, max_vectors = 4096;
  const Index vectors = min(job.k / dot_cols / job.kernels->lanes, max_vectors);
  const bool is_lone = job.m * job.n * job.products == 1 && job.b.type == job.kernels->rhs &&
                       !job.shifts_rhs_in_place();
  return is_lone && vectors >= min_vectors ? ((vectors - 1) | 1) * job.kernels->lanes : 0;
}

Index unrounded_kc(const PlanInputs& in, const Plan& plan) {
  const Job& job = in.job;
  const bool has_dots = plan.arithmetic.form == Form::dot;
  if (in.forced.kc != PlanOverrides::unset) return clamp(in.forced.kc, Index{1}, deepest_chunk);
  if (in.knobs.kc > 0 && plan.route != Route::deep_k) return in.knobs.kc;
  if (const Index chunk = has_dots ? chunk_of_inner_product(job) : 0) return chunk;
  // Dots read their long side only once, so it need not fit a chunk's bytes, and they need long
  // runs.
  if (plan.route == Route::deep_k)
    return max(deep_chunk(in), has_dots ? min(chunk_of_dots(in), (job.k / 8) & -64) : 0);
  return has_dots ? chunk_of_dots(in) : balanced(job.k, best_depth(in.model.caches, *job.kernels));
}

}  // namespace

Route choose_route(const PlanInputs& in) {
  const Job& job = in.job;
  const Knobs& knobs = in.knobs;
  if (in.forced.route != PlanOverrides::unset)
    return can_take(job, in.forced.route) ? Route(in.forced.route) : Route::scale;
  const Index thin = min(job.m, job.n);
  if (is_deep(in)) return Route::deep_k;
  if (operand_bytes(job) <= double(knobs.direct_bytes)) return Route::direct;
  if (job.k <= knobs.small_k_threshold) return Route::small_k;
  if (thin <= knobs.gemv_threshold) return Route::gemv;
  return thin <= knobs.rhs_pack_threshold ? Route::skinny : Route::blocked;
}

Index choose_kc(const PlanInputs& in, const Plan& plan) {
  constexpr Index depth_unit = 8;  // A multiple of every family's group.
  if (plan.arithmetic.quantizes_lhs) return in.job.k;
  if (has_fixed_order(in.job, plan)) return strict_kc;
  const Index kc = unrounded_kc(in, plan);
  return in.job.kernels->group > 1 ? round_up(kc, depth_unit) : kc;
}

}  // namespace gemmkit
