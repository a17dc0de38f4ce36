// The cheapest way to run a product on one worker. It settles the arithmetic, and so the bits.
#pragma once

#include "plan/strategy.h"

namespace gemmkit {

// `plan` comes with the sizes, the family and the modes. The Job, which `in` refers to, adopts the
// result. Null if no Plan has the forced choices.
const Strategy* choose_strategy(Job& job, const PlanInputs& in, Plan& plan);

const Strategy& strategy_of(const Plan& plan);

}  // namespace gemmkit
