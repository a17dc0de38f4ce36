// From a Job to a Plan. Each strategy that applies counts its work, the cost model prices it, and
// the cheapest is cut into tasks.
#pragma once

#include "core/knobs.h"
#include "plan/cost.h"
#include "plan/properties.h"

namespace gemmkit {

// Also does `adopt`. False if no Plan has the forced choices.
bool plan_job(Job& job, const Machine& machine, const Settings& settings,
              const PlanOverrides& forced, Plan& plan,
              const Constants& constants = fitted_constants);

// What `Plan::seconds` holds. The Job has adopted the Plan.
double estimate_seconds(const Job& job, const Plan& plan, const CostModel& model);

}  // namespace gemmkit
