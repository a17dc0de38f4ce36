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

// After any status but `ok`, C is untouched.
enum class Status : uint8_t { ok, unsupported_types, impossible_plan, out_of_memory };

// A pure function of its arguments. Of the operands' addresses it sees only whether B is A's own
// transpose. `impossible_plan` comes only from `forced`.
Status make_plan(const Problem& problem, const Machine& machine, const Settings& settings,
                 Plan& plan, const PlanOverrides* forced = nullptr);

// `plan` must come from a Problem that differs from this one at most in its addresses and in the
// values of its scalars, with alpha zero in both or neither, and beta too. Short of memory, it
// runs on one worker, with the same bits.
Status execute(const Problem& problem, const Plan& plan, const Machine& machine, Scratch& scratch,
               Executor& executor);

// `execute` for the very Job that `plan_job` has just made the Plan of.
struct Job;
Status execute_job(const Job& job, const Plan& plan, Scratch& scratch, Executor& executor);

// `execute` for a Plan that `skips_driver` and a Problem without a stack: it needs no host.
void execute_without_driver(const Problem& problem, const Plan& plan, const Machine& machine);

// make_plan, then execute.
Status multiply(const Problem& problem, const Machine& machine, const Settings& settings,
                Scratch& scratch, Executor& executor);

// Stands in for `make_plan`. Each product is asked for on the calling thread before any scratch is
// reserved, and then again on any worker, which must get the same Plan for the same settings.
class PlanSource {
 public:
  virtual Status provide(Index product, const Settings& settings, Plan& plan) = 0;

 protected:
  ~PlanSource() = default;
};

// Independent products, each with the bits that `multiply` gives it, shared out among the workers.
Status multiply_each(const Problem* problems, Index count, const Machine& machine,
                     const Settings& settings, Scratch& scratch, Executor& executor,
                     PlanSource* source = nullptr);

}  // namespace gemmkit
