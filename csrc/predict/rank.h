// The best Plans of a Problem by the time model. Nothing is run, and no operand is read.
#pragma once

#include "predict/candidates.h"
#include "predict/estimate.h"
#include "predict/shortlist.h"

namespace gemmkit::predict {

// Fills `best` with up to `capacity` items, fastest first, and returns how many: 0 if the space is
// empty or the types have no kernel. fill(item, forced, plan) writes all of one but its `seconds`.
template <class Item, class Fill>
Index rank(const Problem& problem, const Hardware& hardware, const Settings& settings,
           const Space& space, Item* best, Index capacity, Fill fill) {
  if (capacity <= 0 || !Job(problem, hardware.machine, settings.strict).kernels) return 0;
  const auto enumerate = [&](auto visit) {
    for_each_candidate(
        problem, hardware.machine, settings, space,
        [](void* context, const PlanOverrides& forced, const Job& job, const Plan& plan) {
          (*static_cast<decltype(visit)*>(context))(forced, job, plan);
        },
        &visit);
  };
  // Planning twice spares the memory to hold every Plan.
  Shortlist shortlist;
  enumerate([&](const PlanOverrides&, const Job& job, const Plan& plan) {
    shortlist.add(plan, estimate_seconds(job, plan, hardware));
  });
  shortlist.keep(capacity);
  Index count = 0, next = 0;
  enumerate([&](const PlanOverrides& forced, const Job&, const Plan& plan) {
    const Index candidate = next++;
    if (!shortlist.has(candidate)) return;
    const double seconds = shortlist.seconds(candidate);
    Index place = count++;
    for (; place > 0 && seconds < best[place - 1].seconds; --place) best[place] = best[place - 1];
    fill(best[place], forced, plan);
    best[place].seconds = seconds;
  });
  return count;
}

struct Candidate {
  PlanOverrides forced;  // make_plan turns it into `plan`.
  Plan plan;
  double seconds = 0;
};

// The default Plan is in every space that allows it, but may not be among the best.
inline Index rank(const Problem& problem, const Hardware& hardware, const Settings& settings,
                  const Space& space, Candidate* best, Index capacity) {
  return rank(problem, hardware, settings, space, best, capacity,
              [](Candidate& slot, const PlanOverrides& forced, const Plan& plan) {
                slot = {forced, plan};
              });
}

}  // namespace gemmkit::predict
