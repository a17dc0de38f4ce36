// Planning decisions that tuners and tests take out of the planner's hands.
#pragma once

#include "bindings/python.h"

#include "core/plan.h"

namespace gemmkit::bindings {

// What this thread forces now, or null. The caller holds the GIL.
const PlanOverrides* forced_choices();

// Sets the exception for Status::impossible_plan.
void refuse_forced_choices();

}  // namespace gemmkit::bindings
