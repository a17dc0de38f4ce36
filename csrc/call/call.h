// The one way into the engine for Python, NumPy's loops and the C library.
#pragma once

#include <utility>

#include "call/plan_cache.h"
#include "composite/host.h"
#include "engine/engine.h"
#include "runtime/float_env.h"
#include "runtime/machine.h"
#include "runtime/memory.h"
#include "runtime/pool.h"
#include "runtime/settings.h"
#include "tuning/state.h"

namespace gemmkit::runtime {

// A caller that holds a lock, such as Python's GIL, or that can be interrupted.
class Caller {
 public:
  // Called at most once, on the caller's thread, before work of more than a few microseconds. A
  // poll that it gives the Interrupt may start another Call.
  virtual void begin_long_work(Interrupt& interrupt) = 0;

 protected:
  ~Caller() = default;
};

// In place of a count: the threads for a product that gemmkit takes over from a BLAS.
inline constexpr int as_blas = -2;

struct CallOptions {
  int threads = unset;           // Or as_blas, or 1 to max_threads.
  int strict = unset;            // Or 0 or 1.
  Scratch* workspace = nullptr;  // Null: this thread's own. Acquire a Workspace first.
  Caller* caller = nullptr;
  // The caller sizes its workspace by the Plan, which online tuning must then leave alone.
  bool has_fixed_scratch = false;
  Executor* executor = nullptr;  // Null: the pool.
};

// What a thread keeps from one Call to the next.
class ThreadResources {
 public:
  // Null for a Call inside another, during the thread's exit, or short of memory.
  static ThreadResources* borrow() {
    ThreadResources* mine = mine_ ? mine_ : make();
    return mine && !std::exchange(mine->is_lent_, true) ? mine : nullptr;
  }
  static ThreadResources* peek() { return mine_; }
  void give_back() { is_lent_ = false; }

  const Machine machine = runtime::machine();  // A copy that takes no call to find.
  ThreadSettings& settings = thread_settings;  // Finding a thread's variable takes a call too.
  PlanCache plans;
  Buffer scratch, composite_scratch;

 private:
  static ThreadResources* make();

  // A plain pointer, so that reading it needs no guard.
  static inline constinit thread_local ThreadResources* mine_ = nullptr;
  bool is_lent_ = false;
};

// The settings, memory and workers of one call. It lives on the stack of one thread, throws
// nothing and needs no GIL. All but `multiply` require that `machine_error()` be null. It sets up
// and undoes strict mode's rounding, and notes each product in the log of shapes.
class Call final : Scratch, Executor {
 public:
  explicit Call(const CallOptions& options = {}) : options_(options) {}
  Call(const Call&) = delete;
  ~Call() {
    if (resources_) resources_->give_back();
  }

  Settings settings() const;

  GEMMKIT_INLINE Status multiply(const Problem& problem) {
    CachedPlan* cached = find_cached_plan(problem);
    if (!cached) return plan_and_execute(problem);
    if (cached->launches.count == 0) return execute(problem, cached->plan);
    cached->replay(problem.a.data, problem.b.data, problem.c.data, problem.alpha, problem.beta);
    return Status::ok;
  }

  // After `multiply`: lets `find_tiny` find a tiny problem by the arguments that it was made of.
  void alias(const RawKey& raw, const Problem& problem) {
    CachedPlan* cached = find_cached_plan(problem);
    if (cached && cached->launches.count > 0) resources_->plans.alias(raw, *cached);
  }
  GEMMKIT_INLINE static CachedPlan* find_tiny(const RawKey& raw) {
    ThreadResources* mine = ThreadResources::peek();
    return mine ? mine->plans.find(raw, mine->settings.refreshed().stamp) : nullptr;
  }

  Status multiply_each(const Problem* problems, Index count);
  // Runs an operation of composite/. One that calls `multiply` must not be given a workspace.
  Status compose(FunctionRef<Status, const CompositeHost&> operation);

  // Tells the Caller now, whatever the length of the work.
  void begin_long_work();
  // Any thread may raise it, to stop the work.
  Interrupt& interrupt() { return interrupt_; }

  // The two halves of `multiply`. The first may time some Plans, but never touches C.
  Status make_plan(const Problem& problem, Plan& plan);
  Status execute(const Problem& problem, const Plan& plan);

 private:
  // The provider of Plans: provider.cpp.
  GEMMKIT_INLINE PlanContext context_of(const Problem& problem) const {
    return {resources_->settings.refreshed().stamp, options_.threads, options_.strict,
            problem.a.data == problem.b.data, options_.has_fixed_scratch};
  }
  GEMMKIT_INLINE CachedPlan* find_cached_plan(const Problem& problem) const {
    return resources_ ? resources_->plans.find(problem, context_of(problem)) : nullptr;
  }
  Status make_new_plan(const Problem& problem, Plan& plan);
  bool tune(const Problem& problem, const Settings& settings, Plan& plan);

  Status plan_and_execute(const Problem& problem);
  GEMMKIT_INLINE Status execute_unlogged(const Problem& problem, const Plan& plan) {
    const StrictRounding rounding(plan.arithmetic.strict);
    return outcome(gemmkit::execute(problem, plan, resources_ ? resources_->machine : machine(),
                                    scratch(), *this));
  }
  Status outcome(Status status) const { return interrupt_.raised() ? Status::interrupted : status; }

  // About 5 microseconds of float32 multiply-adds.
  static constexpr double long_work = 320'000;
  static bool is_long(const Plan& plan) {
    if ((plan.m | plan.n | plan.k) < 32 && plan.stack == 1) return false;
    // The margins stand for reading and writing the operands, which is all that thin products do.
    return (plan.m + 4.0) * (plan.n + 4.0) * (plan.k + 4.0) * double(plan.stack) > long_work;
  }

  Scratch& scratch() { return options_.workspace ? *options_.workspace : *this; }
  Byte* reserve(Index bytes) override;
  void run(int workers, Index tasks, Task task, const void* context) override;
  bool reverse_next_pass() override;
  bool finds_cached(const Series (&series)[2], Index count) override;
  bool wants_stop(int worker) override {
    return worker == 0 ? interrupt_.check() : interrupt_.raised();
  }

  CallOptions options_;
  ThreadResources* const resources_ = ThreadResources::borrow();
  Buffer own_scratch_;  // For want of the thread's.
  Interrupt interrupt_;
  RegionHints hints_;
};

}  // namespace gemmkit::runtime
