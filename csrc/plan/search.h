// The cheapest way to run a product on one worker. It settles the arithmetic, and so the bits.
#pragma once

#include "plan/strategy.h"

namespace gemmkit {

// `plan` comes with the sizes, the family and the modes. The Job, which `in` refers to, adopts the
// result. Null if no Plan has the forced choices.
const Strategy* choose_strategy(Job& job, const PlanInputs& in, Plan& plan);

// Replaces a Plan that `winner` has shared out, if a strategy with few workers is cheaper still.
// Returns the strategy of the result.
const Strategy* try_late_strategies(const Strategy* winner, const PlanInputs& in, int threads,
                                    Plan& plan);

const Strategy& strategy_of(const Plan& plan);

}  // namespace gemmkit
