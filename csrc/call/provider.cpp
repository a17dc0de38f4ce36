// Where a Call gets its Plans. In order: this thread's cache, its overrides, the tuning table,
// online tuning, and the planner's own choice.
#include "call/call.h"
#include "tuning/online.h"
#include "tuning/table.h"

namespace gemmkit::runtime {

Status Call::make_plan(const Problem& problem, Plan& plan) {
  const CachedPlan* cached = find_cached_plan(problem);
  if (!cached) return make_new_plan(problem, plan);
  plan = cached->plan;
  return Status::ok;
}

Status Call::make_new_plan(const Problem& problem, Plan& plan) {
  // Taken first: if a setting changes meanwhile, the Plan is kept under a stamp that never returns.
  const PlanContext context = resources_ ? context_of(problem) : PlanContext{};
  const Settings snapshot = settings();
  const PlanOverrides* overrides = tuning::plan_overrides();
  const Status status = gemmkit::make_plan(problem, machine(), snapshot, plan, overrides);
  if (status != Status::ok) return status;
  const bool is_final = overrides || tune(problem, snapshot, plan);
  CachedPlan* kept =
      is_final && resources_ ? resources_->plans.keep(problem, context, plan) : nullptr;
  // Opening a log changes the stamp.
  if (kept && !is_long(plan) && !tuning::current_state().log)
    record_launches(problem, plan, machine(), kept->launches);
  return outcome(status);
}

// Replaces the planner's own choice with a tuned one. False while a trial is still to come.
bool Call::tune(const Problem& problem, const Settings& settings, Plan& plan) {
  using tuning::Trial;
  const tuning::TuningState& state = tuning::current_state();
  tuning::Online* online = options_.has_fixed_scratch ? nullptr : state.online;
  if (!state.table && !online) return true;
  const auto shape = tuning::shape_of(problem, machine(), settings.threads, settings.strict);
  if (!shape) return true;
  if (const auto tuned =
          state.table ? state.table->plan(*shape, problem, settings) : std::nullopt) {
    plan = *tuned;
    return true;
  }
  if (!online) return true;
  if (online->next_trial(*shape) == Trial::now) {
    begin_long_work();
    online->try_plans(*shape, problem, settings, [this](const Problem& trial, const Plan& rival) {
      return execute_unlogged(trial, rival) == Status::ok && !interrupt_.check();
    });
  }
  const bool is_decided = online->next_trial(*shape) == Trial::never;
  online->improve(*shape, problem, settings, plan);
  return is_decided;
}

}  // namespace gemmkit::runtime
