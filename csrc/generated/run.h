// The tasks of a Plan that has a generated kernel: its regions, products and chunks.
#pragma once

#include "core/host.h"
#include "generated/abi.h"
#include "route/subproblem.h"

namespace gemmkit {

// `count` products from `at` on.
void run_generated(const Job& job, const Plan& plan, const StackAxis& at, Index count,
                   const Region& region, Byte* scratch, CancelPoller& poller);

// A Plan that `skips_driver` keeps its scratch on the stack.
inline constexpr Index stack_scratch_bytes = 8192;
void run_generated_without_driver(const Problem& problem, const Plan& plan,
                                  const FamilyKernels& kernels);

}  // namespace gemmkit
