#include "engine/engine.h"

#include "generated/run.h"
#include "route/routes.h"
#include "route/sweep.h"

namespace gemmkit {
namespace {

constexpr PlanOverrides no_overrides;

// One worker of another executor, on its own.
class Alone final : public Executor {
 public:
  Alone(CancelSource& outer, int worker) : outer_(outer), worker_(worker) {}

  void run(int, Index tasks, Task task, const void* context) override {
    for (Index index = 0; index < tasks && (index == 0 || !wants_stop(0)); ++index)
      task(context, index, 0);
  }
  bool wants_stop(int) override { return outer_.wants_stop(worker_); }

 private:
  CancelSource& outer_;
  const int worker_;
};

Status plan_for(Job& job, const Machine& machine, const Settings& settings, Plan& plan,
                const PlanOverrides& forced = no_overrides) {
  if (!job.kernels) return Status::unsupported_types;
  return plan_job(job, machine, settings, forced, plan) ? Status::ok : Status::impossible_plan;
}

}  // namespace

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

// What the direct route would do, without making a Job: that takes as long as a 16 x 16 product.
void execute_without_driver(const Problem& p, const Plan& plan, const Machine& machine) {
  const FamilyKernels& kernels = *table_of(machine, plan.arithmetic.strict)
                                      ->families[static_cast<int>(plan.arithmetic.family)];
  if (plan.generated) return run_generated_without_driver(p, plan, kernels);
  const Output output{p.beta.is_zero() ? Matrix{} : p.c, p.c, p.alpha, p.beta, 0, nullptr, nullptr};
  Sweep sweep(p, kernels, plan.schedule.transposes_rhs ? kernels.transposing : kernels.tiles,
              plan.schedule.tile_cols);
  sweep.read_in_place(p);
  if (plan.schedule.fixed_size) sweep.fixed = kernels.fixed_kernel(p.k, p.n);
  sweep.all(p.a.data, p.b, {{0, p.m}, {0, p.n}}, output);
}

Status make_plan(const Problem& problem, const Machine& machine, const Settings& settings,
                 Plan& plan, const PlanOverrides* forced) {
  Job job(problem, machine, settings.strict);
  return plan_for(job, machine, settings, plan, forced ? *forced : no_overrides);
}

Status execute(const Problem& problem, const Plan& plan, const Machine& machine, Scratch& scratch,
               Executor& executor) {
  if (plan.skips_driver && problem.stack_rank == 0)
    return execute_without_driver(problem, plan, machine), Status::ok;
  Job job(problem, machine, plan.arithmetic.strict);
  if (!job.kernels) return Status::unsupported_types;
  adopt(job, plan);
  if (!plan.schedule.symmetric || job.a.data == job.b.data)
    return execute_job(job, plan, scratch, executor);
  Plan whole = plan;
  whole.schedule.symmetric = false;
  return execute_job(job, whole, scratch, executor);
}

Status multiply(const Problem& problem, const Machine& machine, const Settings& settings,
                Scratch& scratch, Executor& executor) {
  Job job(problem, machine, settings.strict);
  Plan plan;
  const Status status = plan_for(job, machine, settings, plan);
  return status == Status::ok ? execute_job(job, plan, scratch, executor) : status;
}

// A product too large for one worker's share is threaded inside; the others are a task each.
Status multiply_each(const Problem* problems, Index count, const Machine& machine,
                     const Settings& settings, Scratch& scratch, Executor& executor,
                     PlanSource* source) {
  const auto work_of = [](const Problem& p) {
    double work = double(p.m) * double(p.n) * double(p.k + 8) + 2000;
    for (int axis = 0; axis < p.stack_rank; ++axis) work *= double(p.stack[axis].size);
    return work;
  };
  double total = 0;
  for (Index i = 0; i < count; ++i) total += work_of(problems[i]);
  const Knobs& knobs = settings.knobs;
  const int workers = total < double(knobs.parallel_threshold)
                          ? 1
                          : static_cast<int>(clamp(total / double(knobs.par_mnk_per_worker), 1.0,
                                                   double(settings.threads)));
  const auto is_large = [&](Index i) {
    return workers > 1 &&
           work_of(problems[i]) > max(total / (4 * workers), double(knobs.parallel_threshold));
  };
  Settings alone = settings;
  alone.threads = 1;
  const auto with_plan = [&](Index i, auto use) {
    Job job(problems[i], machine, settings.strict);
    Plan plan;
    const Settings& own = is_large(i) ? settings : alone;
    const Status status =
        source ? source->provide(i, own, plan) : plan_for(job, machine, own, plan);
    if (status != Status::ok) return status;
    if (source) adopt(job, plan);
    use(job, plan);
    return status;
  };

  // Everything that can fail comes before the first write.
  Index each = 0, largest = 0;
  for (Index i = 0; i < count; ++i) {
    Index& most = is_large(i) ? largest : each;
    const Status status =
        with_plan(i, [&](const Job&, const Plan& plan) { most = max(most, plan.scratch_bytes()); });
    if (status != Status::ok) return status;
  }
  const Index bytes = max(largest, workers * each);
  Byte* memory = bytes > 0 ? scratch.reserve(bytes) : nullptr;
  if (bytes > 0 && !memory)
    return workers > 1 ? multiply_each(problems, count, machine, alone, scratch, executor, source)
                       : Status::out_of_memory;

  for (Index i = 0; i < count; ++i)
    if (is_large(i) && !executor.wants_stop(0))
      with_plan(i, [&](const Job& job, const Plan& plan) { run_job(job, plan, memory, executor); });
  const Index tasks = min<Index>(count, 64 * workers);
  if (tasks == 0) return Status::ok;
  for_each_task(executor, workers, tasks, [&](Index task, int worker) {
    Alone serial(executor, worker);
    CancelPoller poller(serial);
    const Span some = part_of(count, 1, tasks, task);
    for (Index i = some.begin; i < some.end; ++i)
      if (!is_large(i) && !poller.stops_before(Index(min(work_of(problems[i]), 1e18))))
        with_plan(i, [&](const Job& job, const Plan& plan) {
          run_job(job, plan, memory + worker * each, serial);
        });
  });
  return Status::ok;
}

}  // namespace gemmkit
