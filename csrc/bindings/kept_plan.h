// The storage behind gemmkit.Plan.
#pragma once

#include "bindings/arguments.h"
#include "core/plan.h"
#include "core/problem_key.h"

namespace gemmkit::bindings {

struct KeptPlan {
  PyObject ob_base;
  vectorcallfunc vectorcall;
  PyObject* options;  // A dict that nobody else has. It keeps `defaults` alive.
  Rules rules;
  Arguments defaults;
  int threads;
  Plan plan;
  ProblemKey key;
};

inline PyTypeObject* kept_plan_type = nullptr;

}  // namespace gemmkit::bindings
