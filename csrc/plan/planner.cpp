#include "plan/planner.h"

#include "plan/scheme.h"

namespace gemmkit {
namespace {

constexpr Index kib = 1024;
// Every depth of a chunk or block is a multiple of this, and so of any family's group.
constexpr Index depth_unit = 8;
constexpr Index deepest_chunk = 1 << 20;

// A virtual machine may report anything.
Caches bounded(const Caches& caches) {
  return {clamp(caches.l1d, 16 * kib, 128 * kib), clamp(caches.l2, 128 * kib, 4096 * kib),
          clamp(caches.l3, 2048 * kib, 32768 * kib), caches.cpus};
}

bool is_packed(const Job& job) { return job.packed_a || job.packed_b; }

// The dot instruction halves the sums, but it needs B packed unless its columns are contiguous.
bool takes_bf16_pairs(const Job& job, const CpuProfile& cpu, const Settings& settings) {
  if (job.a.type != DType::bf16 || job.b.type != DType::bf16 ||
      job.kernels->accumulator != DType::f32 ||
      !job.table->families[static_cast<int>(Family::bf16_dot)] || settings.strict ||
      is_packed(job) || job.is_scattered() || job.k < cpu.bf16_dot_min_k)
    return false;
  return min(job.m, job.n) >= cpu.bf16_dot_min_side ||
         (job.a.has_contiguous_rows() && job.b.has_contiguous_cols() && job.k % 2 == 0);
}

// Exact sums have the same bits in any order.
bool has_fixed_order(const Job& job, const Plan& plan) {
  return plan.arithmetic.strict && !job.kernels->is_exact;
}

// Chooses the form and the orientation. Neither may depend on the number of workers.
bool choose_form(const PlanInputs& in, Plan& plan) {
  const Job& job = in.job;
  const PlanOverrides& forced = in.forced;
  const bool only_chains =
      forced.route == Index(Route::blocked) || forced.route == Index(Route::small_k);
  const bool dot_transposed = forced_or(forced.transposed, job.m > job.n);
  const bool has_dots =
      job.kernels->tiles.dot_rows > 0 && !has_fixed_order(job, plan) && !is_packed(job) &&
      !only_chains && !job.has_own_zero_points() &&
      (!job.shifts_rhs_in_place() || job.dots_read(dot_transposed ? job.a.transposed() : job.b));
  const double as_given = chain_cycles(in, false), other = chain_cycles(in, true);
  const bool dots_win = has_dots && dot_cycles(in, job.m > job.n) < min(as_given, other);
  const Index form = forced_or(forced.form, dots_win);
  plan.arithmetic.form = Form(form);
  plan.schedule.transposed =
      form == Index(Form::dot) ? dot_transposed : forced_or(forced.transposed, other < as_given);
  return form == Index(Form::chain) || (form == Index(Form::dot) && has_dots);
}

Index deep_chunk(const PlanInputs& in) {
  const Job& job = in.job;
  const Index bytes = job.m * size_of(job.a.type) + job.n * size_of(job.b.type);
  const Index shared_out = Index(max(job.k / in.cpu.deep_min_chunks, in.cpu.deep_min_kc));
  const Index depth = min(in.knobs.deep_kc_bytes / bytes, shared_out);
  return clamp(round_down(depth, 64), Index{64}, deepest_chunk);
}

bool allows_deep_k(const PlanInputs& in) {
  const Index side = in.knobs.small_mn_dim;
  return !is_packed(in.job) && in.job.m * in.job.n <= side * side && in.job.k >= 2 * deep_chunk(in);
}

bool has_long_sum(const PlanInputs& in, Form form) {
  const Job& job = in.job;
  const CpuProfile& cpu = in.cpu;
  const double wide = double(max(job.m, job.n));
  if (job.k < cpu.deep_k_per_side * wide || operand_bytes(job) < cpu.deep_min_bytes) return false;
  // Dots can share out their columns as well, so they need more work, and long chunks, for this to
  // pay.
  return form == Form::chain ||
         (2 * deep_chunk(in) >= cpu.deep_min_kc &&
          operand_bytes(job) >= cpu.deep_dot_col_bytes * max<double>(wide, dot_cols));
}

// GEMV with a row-major B beyond L2. Splitting n would give each worker less than a page of every
// row, and the hardware prefetcher restarts at each one, so k is split instead.
bool prefers_split_k_gemv(const PlanInputs& in, const Plan& plan) {
  const Job& job = in.job;
  const bool transposed = plan.schedule.transposed;
  const Index rows = transposed ? job.n : job.m, cols = transposed ? job.m : job.n;
  const Matrix b = transposed ? job.a.transposed() : job.b;
  if (job.k < in.cpu.split_gemv_min_k || plan.arithmetic.form != Form::chain ||
      !b.has_contiguous_rows())
    return false;
  const TileSet* set = job.tiles_for(b, nullptr);
  const Index row_bytes = cols * size_of(b.type);
  return set && rows <= min(set->stream_rows, held_stream_rows) &&
         row_bytes > in.cpu.stream_min_row_bytes && row_bytes <= in.cpu.split_gemv_max_row_bytes &&
         bytes_of(job.k, cols, b.type) > double(in.caches.l2);
}

// Here the job is still as it was given, and the plan has only its form and orientation.
Route choose_route(const PlanInputs& in, const Plan& plan) {
  const Job& job = in.job;
  const Knobs& knobs = in.knobs;
  const Form form = plan.arithmetic.form;
  const Index thin = min(job.m, job.n);
  if ((has_long_sum(in, form) || prefers_split_k_gemv(in, plan)) && allows_deep_k(in))
    return Route::deep_k;
  if (operand_bytes(job) <= double(knobs.direct_bytes)) return Route::direct;
  if (job.k <= knobs.small_k_threshold && form == Form::chain) return Route::small_k;
  if (thin <= knobs.gemv_threshold) return Route::gemv;
  if (thin <= knobs.rhs_pack_threshold || form == Form::dot) return Route::skinny;
  return Route::blocked;
}

// The limits keep scratch bounded on a route that the planner would not have taken.
bool can_take(const Job& job, Index route) {
  switch (route) {
    case Index(Route::direct):
      return operand_bytes(job) <= 16384 * kib;
    case Index(Route::small_k):
      return job.k <= 256;
    case Index(Route::skinny):
      return min(job.m, job.n) <= 1024;
    case Index(Route::gemv):
      return min(job.m, job.n) <= 64;
    case Index(Route::deep_k):
      return job.m * job.n <= kib * kib && !is_packed(job);
    default:
      return route == Index(Route::blocked);
  }
}

// In the chain form it is the same on every route but deep-K, and so are the bits.
Index choose_kc(const PlanInputs& in, const Plan& plan) {
  const Job& job = in.job;
  if (has_fixed_order(job, plan)) return strict_kc;
  if (in.forced.kc != PlanOverrides::unset) return clamp(in.forced.kc, Index{1}, deepest_chunk);
  if (plan.route == Route::deep_k) return deep_chunk(in);
  if (in.knobs.kc > 0) return in.knobs.kc;
  const Index size = size_of(job.kernels->lhs);
  if (plan.arithmetic.form == Form::dot) {  // The rows of A stay in L1.
    // One chain would wait for each multiply-add, so a lone sum is cut into chunks side by side.
    // An odd number of vectors keeps them out of each other's sets in L1.
    constexpr Index min_vectors = 16, max_vectors = 4096;
    const Index vectors = min(job.k / dot_cols / job.kernels->lanes, max_vectors);
    if (job.m * job.n * job.products == 1 && job.tiles_for(job.b, nullptr) == &job.kernels->tiles &&
        vectors >= min_vectors)
      return ((vectors - 1) | 1) * job.kernels->lanes;
    const Index rows = min<Index>(min(job.m, job.n), job.kernels->tiles.dot_rows);
    return balanced(job.k,
                    round_down(share_of(in.caches.l1d, in.cpu.resident_l1) / (rows * size), 64));
  }
  return balanced(job.k, best_depth(in));
}

bool is_own_transpose(const Job& job) {
  return job.a.data == job.b.data && job.m == job.n && job.a.type == job.b.type &&
         job.a.row_stride == job.b.col_stride && job.a.col_stride == job.b.row_stride &&
         job.inner.a == job.inner.b && job.stack_rank == 0 && !is_packed(job) &&
         !job.is_scattered() && job.conj_a == job.conj_b && job.a_zero_point == job.b_zero_point;
}

// Any route gives a symmetric result here; this is whether it pays to compute only half.
bool halves_work(const Job& job, const CpuProfile& cpu, const Plan& plan) {
  return job.c_part == Triangle::all && is_own_transpose(job) &&
         job.m >= cpu.symmetric_min_vectors * job.kernels->lanes && job.k >= cpu.symmetric_min_k &&
         job.beta.is_zero() && !job.epilogue && job.has_plain_output() &&
         job.kernels->lhs == job.kernels->accumulator && plan.arithmetic.form == Form::chain;
}

// Whether to give each lane a product of the stack, or a chunk of a sum whose order is fixed. A
// tile that is narrower than a vector leaves lanes idle, and one with few sums waits for each in
// turn.
bool runs_across(const PlanInputs& in, Plan& plan) {
  const Job& job = in.job;
  const FamilyKernels& plain = *job.table->families[static_cast<int>(job.plain_family())];
  if (max(job.m, job.n) > max_across_side || !plain.runs_across || job.epilogue || is_packed(job) ||
      job.is_scattered() || job.c_part != Triangle::all || job.a_zero_point || job.b_zero_point ||
      !in.forced.is_about_workers_alone())
    return false;
  const bool by_chunks = job.inner.size < plain.lanes;
  if (by_chunks && !(has_fixed_order(job, plan) && job.k >= plain.lanes * strict_kc / 2))
    return false;
  const StackAxis chunks{0, strict_kc * job.a.col_stride, strict_kc * job.b.row_stride};
  double usual = min(chain_cycles(in, false), chain_cycles(in, true));
  if (job.kernels->tiles.dot_rows > 0 && !has_fixed_order(job, plan))
    usual = min(usual, dot_cycles(in, job.m > job.n));
  if (across_cycles(in, by_chunks ? chunks : job.inner) >= usual) return false;
  plan.route = by_chunks ? Route::deep_k : Route::direct;
  return true;
}

// It takes the chain form, whose bits do not depend on how the products are arranged.
void plan_across(const PlanInputs& in, Job& job, Plan& plan) {
  job.use(plan.arithmetic.family = job.plain_family());
  Schedule& s = plan.schedule;
  s.across = true;
  s.depth_step = plan.arithmetic.kc = choose_kc(in, plan);
  s.mc = s.tile_rows = static_cast<int>(job.m);
  s.nc = s.task_cols = s.tile_cols = static_cast<int>(job.n);
}

// What the routes rely on, whatever was forced or tuned.
void assert_runnable(const Job& job, const Plan& plan) {
  const Schedule& s = plan.schedule;
  const Index kc = plan.arithmetic.kc, group = job.kernels->group;
  const bool dots = plan.arithmetic.form == Form::dot;
  GEMMKIT_ASSERT(!has_fixed_order(job, plan) || (!dots && kc == strict_kc));
  GEMMKIT_ASSERT(kc > 0 && kc % group == 0 && s.depth_step > 0 && s.depth_step % group == 0);
  GEMMKIT_ASSERT(s.depth_step < kc || s.depth_step % kc == 0);
  GEMMKIT_ASSERT(0 < s.tile_rows && s.tile_rows <= s.mc);
  GEMMKIT_ASSERT(s.tile_rows <= (s.streams_rhs ? max_stream_rows : max_tile_rows));
  GEMMKIT_ASSERT(dots || count_of(s.tile_cols, job.kernels->lanes) <= job.tiles(s).max_vectors);
  GEMMKIT_ASSERT(s.mc <= job.m && 0 < s.nc && s.nc <= s.task_cols && s.task_cols <= job.n);
  GEMMKIT_ASSERT(s.row_tasks >= ceil_div(job.m, s.mc) &&
                 s.col_tasks >= ceil_div(job.n, s.task_cols));
  GEMMKIT_ASSERT(0 < s.workers && s.workers <= min<Index>(plan.tasks, max_threads));
  GEMMKIT_ASSERT(s.pack_rhs + s.transposes_rhs + s.streams_rhs <= 1 && s.shared_lhs <= s.pack_lhs);
  GEMMKIT_ASSERT((plan.scratch.worker_bytes | plan.scratch.shared_bytes) % cache_line == 0);
}

}  // namespace

bool plan_job(Job& job, const Machine& machine, const Settings& settings,
              const PlanOverrides& forced, Plan& plan) {
  plan = Plan{};
  plan.m = job.m, plan.n = job.n, plan.k = job.k, plan.stack = job.products;
  plan.arithmetic.family = job.family;
  plan.arithmetic.strict = settings.strict;
  if (!job.has_sum()) {
    plan.schedule.transposed =
        job.c.has_contiguous_cols() && (job.n == 1 || !job.c.has_contiguous_rows());
    adopt(job, plan);
    return true;
  }

  const PlanInputs inputs{
      job,          bounded(machine.caches.or_typical()), *machine.profile, settings.knobs, forced,
      machine.cores};
  if (job.packed_b && job.packed_b->quantizes_lhs) {
    plan_quantized(inputs, settings, plan);
    return forced.is_about_workers_alone();
  }
  // Strict mode's definition has the products with a real operand's imaginary part, which is zero.
  if (!settings.strict && job.has_real_view() && forced.is_about_workers_alone()) {
    job.view_as_real();
    plan.arithmetic.as_real = true, plan.arithmetic.family = job.family;
  }
  if (runs_across(inputs, plan)) {
    plan_across(inputs, job, plan);
    partition(inputs, settings.threads, plan);
    return true;
  }
  if (takes_bf16_pairs(job, inputs.cpu, settings))
    job.use(plan.arithmetic.family = Family::bf16_dot);
  if (!choose_form(inputs, plan)) return false;
  if (forced.route != PlanOverrides::unset && !can_take(job, forced.route)) return false;
  plan.route =
      forced.route != PlanOverrides::unset ? Route(forced.route) : choose_route(inputs, plan);
  if (plan.schedule.transposed) job.transpose();

  const Index kc = choose_kc(inputs, plan);
  plan.arithmetic.kc = job.kernels->group > 1 ? round_up(kc, depth_unit) : kc;
  plan.schedule.symmetric = halves_work(job, inputs.cpu, plan);
  if (!choose_access(inputs, plan)) return false;
  choose_blocks(inputs, plan);
  choose_prefetch(inputs, plan);
  partition(inputs, settings.threads, plan);
  choose_scheme(inputs, plan);
  plan.skips_driver = runs_direct(job, plan) && plan.tasks == 1 && !job.transposed &&
                      !plan.arithmetic.as_real && !plan.schedule.symmetric &&
                      job.b.type == job.kernels->rhs && job.has_plain_output();
  assert_runnable(job, plan);
  return true;
}

}  // namespace gemmkit
