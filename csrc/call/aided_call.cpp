// The part of runtime::Call that only a process with a table, a log or online tuning reaches.
#include "call/call.h"
#include "plan/planner.h"
#include "tuning/log.h"
#include "tuning/online.h"
#include "tuning/table.h"

namespace gemmkit::runtime {
namespace {

using tuning::Shape;
using tuning::Trial;

constexpr PlanOverrides no_overrides;

// A product without a sum has nothing to tune.
std::optional<Shape> find_shape(const Problem& problem, int threads, bool strict) {
  const Job job(problem, machine(), strict);
  if (!job.kernels || !job.has_sum()) return std::nullopt;
  return tuning::shape_of(problem, job, threads, strict);
}

Trial trial_of(const std::optional<Shape>& shape, const tuning::Aids& aids) {
  if (!shape || (aids.table && aids.table->find(*shape))) return Trial::never;
  return aids.online->next_trial(*shape);
}

double work_of(const Plan& plan) {
  return (double(plan.m) + 4) * (double(plan.n) + 4) * (double(plan.k) + 4) * double(plan.stack);
}

}  // namespace

// The Job is fresh and has kernels. Returns whether it has adopted the Plan.
bool Call::plan_with_aids(const Problem& problem, Job& job, const Settings& settings,
                          Plan& plan) const {
  const tuning::Table* table = aids_->table && aids_->table->may_have(job) ? aids_->table : nullptr;
  if ((!table && !online_) || !job.has_sum())
    return plan_job(job, machine_, settings, no_overrides, plan);
  const Shape shape = tuning::shape_of(problem, job, settings.threads, settings.strict);
  if (const auto* tuned = table ? table->find(shape) : nullptr)
    return tuning::Table::plan(*tuned, shape, problem, settings, plan), false;
  plan_job(job, machine_, settings, no_overrides, plan);
  return !online_ || !online_->improve(shape, problem, settings, plan);
}

Status Call::make_tuned_plan(const Problem& problem, const Settings& settings, Plan& plan) const {
  Job job(problem, machine_, settings.strict);
  if (!job.kernels) return Status::unsupported_types;
  plan_with_aids(problem, job, settings, plan);
  return Status::ok;
}

Trial Call::next_trial(const Problem& problem) const {
  if (!online_) return Trial::never;
  return trial_of(find_shape(problem, settings_.threads, settings_.strict), *aids_);
}

void Call::tune_online(const Problem& problem, const Settings& settings) {
  if (!online_ || interrupted()) return;
  const std::optional<Shape> shape = find_shape(problem, settings.threads, settings.strict);
  if (trial_of(shape, *aids_) != Trial::now) return;
  online_->try_plans(*shape, problem, settings, [this](const Problem& trial, const Plan& plan) {
    return execute_unlogged(trial, plan) == Status::ok && !interrupt_.check();
  });
}

Status Call::execute_and_log(const Problem& problem, const Plan& plan) {
  const Nanoseconds start = now();
  const Status status = execute_unlogged(problem, plan);
  const Nanoseconds time = now() - start;
  if (status != Status::ok || interrupted()) return status;
  if (const auto shape = find_shape(problem, settings_.threads, plan.arithmetic.strict))
    aids_->log->note(*shape, time);
  return status;
}

Status Call::multiply_with_aids(const Problem& problem) {
  if (online_) tune_online(problem, settings_);
  if (interrupted()) return Status::ok;
  Job job(problem, machine_, settings_.strict);
  if (!job.kernels) return Status::unsupported_types;
  Plan plan;
  const bool has_adopted = plan_with_aids(problem, job, settings_, plan);
  if (!has_adopted || plan.skips_driver || aids_->log) return execute(problem, plan);
  const StrictRounding rounding(settings_.strict);
  return execute_job(job, plan, *scratch_, *this);
}

// Keeps each Plan: online tuning may find another between the engine's two questions.
class Call::BatchPlans final : public PlanSource {
 public:
  BatchPlans(Call& call, const Problem* problems, Index count)
      : call_(call), problems_(problems), slots_(count) {}

  Status provide(Index product, const Settings& settings, Plan& plan) override {
    Slot& slot = slots_[product];
    if (slot.threads != settings.threads) {
      call_.tune_online(problems_[product], settings);
      const Status status = call_.make_tuned_plan(problems_[product], settings, slot.plan);
      if (status != Status::ok) return status;
      slot.threads = settings.threads;
      if (product + 1 == std::ssize(slots_)) planned_at_ = now();
    }
    plan = slot.plan;
    return Status::ok;
  }

  // The products run side by side, so each is charged its share of the work.
  void log_to(tuning::Log& log) const {
    const double time = double(now() - planned_at_);
    double work = 1;
    for (const Slot& slot : slots_) work += work_of(slot.plan);
    for (size_t i = 0; i < slots_.size(); ++i) {
      const auto& [plan, threads] = slots_[i];
      if (const auto shape = find_shape(problems_[i], threads, plan.arithmetic.strict))
        log.note(*shape, Nanoseconds(time * work_of(plan) / work));
    }
  }

 private:
  struct Slot {
    Plan plan;
    int threads = 0;
  };

  Call& call_;
  const Problem* problems_;
  std::vector<Slot> slots_;
  Nanoseconds planned_at_ = 0;
};

Status Call::multiply_each_with_aids(const Problem* problems, Index count) try {
  BatchPlans plans(*this, problems, count);
  const Status status =
      gemmkit::multiply_each(problems, count, machine_, settings_, *scratch_, *this, &plans);
  if (aids_->log && status == Status::ok && !interrupted()) plans.log_to(*aids_->log);
  return status;
} catch (const std::bad_alloc&) {
  return Status::out_of_memory;
}

}  // namespace gemmkit::runtime
