#include "predict/rank.h"

namespace gemmkit::predict {

Index rank(const Problem& problem, const Hardware& hardware, const Settings& settings,
           const Space& space, Candidate* best, Index capacity) {
  return rank(problem, hardware, settings, space, best, capacity,
              [](Candidate& slot, const PlanOverrides& forced, const Plan& plan) {
                slot.forced = forced, slot.plan = plan;
              });
}

}  // namespace gemmkit::predict
