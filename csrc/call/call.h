// The hosted entry to the engine, which the Python bindings and the C API share.
#pragma once

#include "engine/engine.h"
#include "runtime/float_env.h"
#include "runtime/machine.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/settings.h"
#include "tuning/aids.h"

namespace gemmkit::runtime {

struct CallOptions {
  int threads = unset;           // Or 1 to max_threads.
  int strict = unset;            // Or 0 or 1.
  Scratch* workspace = nullptr;  // Null: this thread's own. Acquire a Workspace first.
  // Asked on the calling thread, about ten times a second, whether to give up.
  // It may start another Call.
  Interrupt::Poll poll = nullptr;
  void* poll_context = nullptr;
  // The caller sizes its workspace by the Plan, which online tuning must then leave alone.
  bool has_fixed_scratch = false;
};

// One snapshot of the settings, with the memory and the workers to use them. It lives on the stack
// of one thread, throws nothing, needs no GIL, and requires that `machine_error()` be null.
class Call final : Scratch, Executor {
 public:
  explicit Call(const CallOptions& options = {})
      : settings_(current_settings()),
        machine_(machine()),
        scratch_(options.workspace ? options.workspace : this),
        interrupt_(options.poll, options.poll_context),
        aids_(tuning::current_aids()),
        online_(aids_ && !options.has_fixed_scratch ? aids_->online : nullptr) {
    if (options.threads != unset) settings_.threads = options.threads;
    if (options.strict != unset) settings_.strict = options.strict;
  }
  Call(const Call&) = delete;
  ~Call() {
    if (lender_) *lender_ = static_cast<Buffer&&>(buffer_);
  }

  const Settings& settings() const { return settings_; }

  // If so, the status was `ok` but C is unspecified.
  bool interrupted() const { return interrupt_.raised(); }

  // As in engine/engine.h, with the tuning table, the log and online tuning, of which `make_plan`
  // only takes the winners. Strict mode's rounding is set up and undone here.
  Status make_plan(const Problem& problem, Plan& plan,
                   const PlanOverrides* forced = nullptr) const {
    if (aids_ && !forced) return make_tuned_plan(problem, settings_, plan);
    return gemmkit::make_plan(problem, machine_, settings_, plan, forced);
  }
  Status execute(const Problem& problem, const Plan& plan) {
    return aids_ && aids_->log ? execute_and_log(problem, plan) : execute_unlogged(problem, plan);
  }
  Status multiply(const Problem& problem) {
    if (aids_) return multiply_with_aids(problem);
    const StrictRounding rounding(settings_.strict);
    return gemmkit::multiply(problem, machine_, settings_, *scratch_, *this);
  }
  Status multiply_each(const Problem* problems, Index count) {
    const StrictRounding rounding(settings_.strict);
    if (aids_) return multiply_each_with_aids(problems, count);
    return gemmkit::multiply_each(problems, count, machine_, settings_, *scratch_, *this);
  }

  // Unless it is `never`, online tuning may yet change the Problem's Plan.
  tuning::Trial next_trial(const Problem& problem) const;
  // Holds that trial if it is due, as `multiply` does by itself. C is not touched.
  void tune_online(const Problem& problem) { tune_online(problem, settings_); }

 private:
  class BatchPlans;

  Status execute_unlogged(const Problem& problem, const Plan& plan) {
    const StrictRounding rounding(plan.arithmetic.strict);
    return gemmkit::execute(problem, plan, machine_, *scratch_, *this);
  }

  // These, and the two above, are in aided_call.cpp.
  bool plan_with_aids(const Problem& problem, Job& job, const Settings& settings, Plan& plan) const;
  Status make_tuned_plan(const Problem& problem, const Settings& settings, Plan& plan) const;
  Status execute_and_log(const Problem& problem, const Plan& plan);
  Status multiply_with_aids(const Problem& problem);
  Status multiply_each_with_aids(const Problem* problems, Index count);
  void tune_online(const Problem& problem, const Settings& settings);

  Byte* reserve(Index bytes) override;
  void run(int workers, Index tasks, Task task, const void* context) override;
  bool reverse_next_pass() override;
  bool wants_stop(int worker) override {
    return worker == 0 ? interrupt_.check() : interrupt_.raised();
  }

  Settings settings_;
  const Machine& machine_;
  Scratch* scratch_;
  Interrupt interrupt_;
  const tuning::Aids* aids_;
  tuning::Online* online_;
  // The thread's buffer moves here while in use, so that a nested Call cannot take it too.
  Buffer buffer_;
  Buffer* lender_ = nullptr;
};

}  // namespace gemmkit::runtime
