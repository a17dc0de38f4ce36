// The Plans that are worth considering for one Problem, and the best of them by the cost model.
// Nothing is run, and no operand is read.
#pragma once

#include "core/host.h"
#include "plan/planner.h"
#include "predict/hardware.h"

namespace gemmkit::predict {

// Ranking takes 26 bytes of the stack for each, and a thread may have only 64 KiB.
inline constexpr Index max_candidates = 768;

struct Space {
  PlanOverrides fixed;    // Every candidate forces these fields to these values.
  uint32_t routes = ~0u;  // One bit for each Route.
  // Keeps the Plans that give the bits of the Plan that this gives; null keeps all. For the
  // default Plan's bits, point it at a PlanOverrides that forces nothing.
  const PlanOverrides* same_bits_as = nullptr;
};

// Each `name=value` word fixes a field of PlanOverrides, but "route=" may list several, with
// commas. False for an unknown name, a name given twice or a bad value.
bool read_space(const char* text, Space& space);

// Whether two Plans of one Problem give the same result, whatever their schedules.
bool same_bits(const Plan& one, const Plan& other);

// `make_plan` gives the Plan for these forced choices.
using Visit = FunctionRef<void, const PlanOverrides&, const Plan&>;

// Visits each distinct Plan once, at most `max_candidates` of them. The first forces only
// `space.fixed`, unless the space excludes that Plan. The Problem's types must have a kernel.
void for_each_candidate(const Problem& problem, const Machine& machine, const Settings& settings,
                        const Space& space, Visit visit);

struct Candidate {
  PlanOverrides forced;  // make_plan turns it into `plan`.
  Plan plan;
};

// Calls take(place, candidate) for up to `capacity`, in any order, and returns how many: 0 if the
// space is empty or the types have no kernel. Place 0 is the fastest.
Index rank(const Problem& problem, const Machine& machine, const Settings& settings,
           const Space& space, Index capacity, FunctionRef<void, Index, const Candidate&> take);

}  // namespace gemmkit::predict
