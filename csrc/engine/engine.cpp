#include "engine/engine.h"

#include "generated/run.h"
#include "plan/planner.h"
#include "route/routes.h"
#include "route/sweep.h"

namespace gemmkit {
namespace {

constexpr PlanOverrides no_overrides;

Status execute_job(const Job& job, const Plan& plan, Scratch& scratch, Executor& executor) {
  const Index bytes = plan.scratch_bytes();
  Byte* memory = bytes > 0 ? scratch.reserve(bytes) : nullptr;
  if (memory || bytes == 0) {
    run_job(job, plan, memory, executor);
    return Status::ok;
  }
  if (plan.schedule.workers == 1) return Status::out_of_memory;
  Plan frugal = plan;
  frugal.schedule.workers = 1;
  return execute_job(job, frugal, scratch, executor);
}

}  // namespace

// What the direct route would do, without making a Job: that takes as long as a 16 x 16 product.
void execute_without_driver(const Problem& p, const Plan& plan, const Machine& machine,
                            Launches* record) {
  const KernelTable& table = *table_of(machine, plan.arithmetic.strict);
  const FamilyKernels& kernels = *table.families[static_cast<int>(plan.arithmetic.family)];
  if (plan.generated) return run_generated_without_driver(p, plan, kernels);
  const Output output{p.beta.is_zero() ? Matrix{} : p.c, p.c, p.alpha, p.beta, 0, nullptr, nullptr};
  Sweep sweep(p, kernels, plan.schedule.transposes_rhs ? kernels.transposing : kernels.tiles,
              plan.schedule.tile_cols);
  sweep.read_in_place(p);
  sweep.record = record;
  if (plan.schedule.fixed_size) sweep.fixed = kernels.fixed[p.k][p.n == 1];
  if (sweep.fixed && p.m == p.k)
    return sweep.through_stack(sweep.fixed, p.a.data, p.b.data, 0, 0, p.n, {}, output);
  sweep.all(p.a.data, p.b, {{0, p.m}, {0, p.n}}, output);
}

void record_launches(const Problem& p, const Plan& plan, const Machine& machine,
                     Launches& launches) {
  launches.count = 0;
  if (!plan.skips_driver || plan.generated || p.stack_rank > 0) return;
  execute_without_driver(p, plan, machine, &launches);
  if (launches.count > Launches::capacity) launches.count = 0;
  launches.output = {p.c, p.c, {}, {}, 0, nullptr, nullptr};
  for (Launches::Launch* one = launches.all; one < launches.all + launches.count; ++one) {
    one->a = one->run.a - p.a.data;
    one->b = one->run.b - p.b.data;
  }
}

Status make_plan(const Problem& problem, const Machine& machine, const Settings& settings,
                 Plan& plan, const PlanOverrides* forced) {
  Job job(problem, machine, settings.strict);
  if (!job.kernels) return Status::unsupported_types;
  const bool is_possible = plan_job(job, machine, settings, forced ? *forced : no_overrides, plan);
  return is_possible ? Status::ok : Status::impossible_plan;
}

Status execute_with_driver(const Problem& problem, const Plan& plan, const Machine& machine,
                           Scratch& scratch, Executor& executor) {
  Job job(problem, machine, plan.arithmetic.strict);
  GEMMKIT_ASSERT(job.kernels && job.k == plan.k && job.products == plan.stack);
  adopt(job, plan);
  if (!plan.schedule.symmetric || job.a.data == job.b.data)
    return execute_job(job, plan, scratch, executor);
  Plan whole = plan;
  whole.schedule.symmetric = false;
  return execute_job(job, whole, scratch, executor);
}

}  // namespace gemmkit
