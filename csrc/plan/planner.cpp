#include "plan/planner.h"

#include "plan/scheme.h"
#include "plan/search.h"
#include "plan/workers.h"

namespace gemmkit {
namespace {

// What the routes rely on, whatever was forced or tuned.
void assert_runnable(const Job& job, const Plan& plan) {
  const Schedule& s = plan.schedule;
  const Index kc = plan.arithmetic.kc, group = job.kernels->group;
  const bool dots = plan.arithmetic.form == Form::dot;
  GEMMKIT_ASSERT(0 < s.workers && s.workers <= min<Index>(plan.tasks, max_threads));
  GEMMKIT_ASSERT((plan.scratch.worker_bytes | plan.scratch.shared_bytes) % cache_line == 0);
  if (s.on_matrix_unit) return;  // Its tile may be larger than C. Its route has the assertions.
  GEMMKIT_ASSERT(0 < s.tile_rows && s.tile_rows <= s.mc);
  if (plan.arithmetic.quantizes_lhs || s.across) return;
  GEMMKIT_ASSERT(!has_fixed_order(job, plan) || (!dots && kc == strict_kc));
  GEMMKIT_ASSERT(kc > 0 && kc % group == 0 && s.depth_step > 0 && s.depth_step % group == 0);
  GEMMKIT_ASSERT(s.depth_step < kc || s.depth_step % kc == 0);
  GEMMKIT_ASSERT(s.tile_rows <= (s.streams_rhs ? max_stream_rows : max_tile_rows));
  GEMMKIT_ASSERT(dots || count_of(s.tile_cols, job.kernels->lanes) <= job.tiles(s).max_vectors);
  GEMMKIT_ASSERT(s.mc <= job.m && 0 < s.nc && s.nc <= s.task_cols && s.task_cols <= job.n);
  GEMMKIT_ASSERT(s.row_tasks >= ceil_div(job.m, s.mc) &&
                 s.col_tasks >= ceil_div(job.n, s.task_cols));
  GEMMKIT_ASSERT(s.pack_rhs + s.transposes_rhs + s.streams_rhs <= 1 && s.shared_lhs <= s.pack_lhs);
}

}  // namespace

double estimate_seconds(const Job& job, const Plan& plan, const CostModel& model) {
  if (plan.route != Route::scale) {
    const double plain = strategy_of(plan).seconds(job, plan, model);
    return plain * share_left_by_scheme(plan.arithmetic);
  }
  const double bytes = double(job.products) * bytes_of(job.m, job.n, job.c.type);
  Work work;
  work.serial_cycles = model.constants.call + model.constants.driver;
  work.read({model.home(bytes, bytes), bytes});
  return model.seconds(work);
}

bool plan_job(Job& job, const Machine& machine, const Settings& settings,
              const PlanOverrides& forced, Plan& plan, const Constants& constants) {
  const CostModel model(machine, constants);
  plan = {.m = job.m, .n = job.n, .k = job.k, .stack = job.products};
  plan.arithmetic.family = job.family;
  plan.arithmetic.strict = settings.strict;
  if (!job.has_sum()) {
    plan.schedule.transposed =
        job.c.has_contiguous_cols() && (job.n == 1 || !job.c.has_contiguous_rows());
    adopt(job, plan);
    plan.seconds = estimate_seconds(job, plan, model);
    return true;
  }
  plan.schedule.task_products = job.products;
  plan.arithmetic.quantizes_lhs = job.packed_b && job.packed_b->quantizes_lhs;
  // Strict mode's definition has the products with a real operand's imaginary part, which is zero.
  if (!settings.strict && job.has_real_view() && forced.is_about_workers_alone()) {
    job.view_as_real();
    plan.arithmetic.as_real = true;
    plan.arithmetic.family = job.family;
  }

  const PlanInputs in{job, model, settings.knobs, forced};
  const Strategy* strategy = choose_strategy(job, in, plan);
  if (!strategy) return false;
  share_out(*strategy, in, settings.threads, plan);
  strategy = try_late_strategies(strategy, in, settings.threads, plan);
  strategy->lay_out_scratch(job, plan);
  choose_scheme(in, plan);
  plan.skips_driver = runs_direct(job, plan) && plan.tasks == 1 && !job.transposed &&
                      !plan.arithmetic.as_real && !plan.schedule.symmetric &&
                      job.b.type == job.kernels->rhs && job.has_plain_output();
  assert_runnable(job, plan);
  return true;
}

}  // namespace gemmkit
