// The one entry that every caller shares. It validates nothing but types: see Problem's contract.
//
// In strict mode the host must run it in round-to-nearest with subnormals.
#pragma once

#include "core/host.h"
#include "core/knobs.h"
#include "core/machine.h"
#include "core/plan.h"
#include "core/problem.h"

namespace gemmkit {

// After `interrupted`, which only a hosted Call reports, C is unspecified. After any other failure
// it is untouched.
enum class Status : uint8_t { ok, unsupported_types, impossible_plan, out_of_memory, interrupted };

// A pure function of its arguments. Of the operands' addresses it sees only whether B is A's own
// transpose. `impossible_plan` comes only from `forced`.
Status make_plan(const Problem& problem, const Machine& machine, const Settings& settings,
                 Plan& plan, const PlanOverrides* forced = nullptr);

// The two cases of `execute`, which is inline so that a tiny product makes one call.
void execute_without_driver(const Problem& problem, const Plan& plan, const Machine& machine,
                            Launches* record = nullptr);
Status execute_with_driver(const Problem& problem, const Plan& plan, const Machine& machine,
                           Scratch& scratch, Executor& executor);

// `plan` must come from a Problem that this one matches (core/problem_key.h). Short of memory, it
// runs on one worker, with the same bits.
inline Status execute(const Problem& problem, const Plan& plan, const Machine& machine,
                      Scratch& scratch, Executor& executor) {
  if (!plan.skips_driver || problem.stack_rank > 0)
    return execute_with_driver(problem, plan, machine, scratch, executor);
  execute_without_driver(problem, plan, machine);
  return Status::ok;
}

// What `execute` would call, if that is a few kernels and nothing else. It touches no operand.
void record_launches(const Problem& problem, const Plan& plan, const Machine& machine,
                     Launches& launches);

// make_plan, then execute.
inline Status multiply(const Problem& problem, const Machine& machine, const Settings& settings,
                       Scratch& scratch, Executor& executor) {
  Plan plan;
  const Status status = make_plan(problem, machine, settings, plan);
  return status == Status::ok ? execute(problem, plan, machine, scratch, executor) : status;
}

// Independent products, shared out among the workers. One that is too large for a worker's share
// is threaded inside; the others run side by side.
class Batch {
 public:
  Batch(const Problem* problems, Index count, const Settings& settings);

  // Roughly in multiply-adds.
  double work() const { return work_; }
  double work_of(Index product) const;

  // The threads to plan a product for.
  int threads_for(Index product) const { return is_large(product) ? threads_ : 1; }

  // With one Plan for each product. Short of memory, it runs on one worker.
  Status execute(const Plan* plans, const Machine& machine, Scratch& scratch,
                 Executor& executor) const;

 private:
  bool is_large(Index product) const { return workers_ > 1 && work_of(product) > large_work_; }

  const Problem* problems_;
  const Index count_;
  const int threads_;
  int workers_ = 1;
  double work_ = 0, large_work_ = 0;
};

}  // namespace gemmkit
