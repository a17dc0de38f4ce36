// How many workers a product gets. The knobs set an upper limit, and the cost model chooses below
// it.
#pragma once

#include "plan/strategy.h"

namespace gemmkit {

// Replaces a Plan for one worker with the cheapest of its cuts for up to so many threads.
void share_out(const Strategy& strategy, const PlanInputs& in, int threads, Plan& plan);

}  // namespace gemmkit
