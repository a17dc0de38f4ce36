// Runs linalg/ in a Call.
#pragma once

#include "call/call.h"
#include "linalg/linalg.h"

namespace gemmkit::runtime {

// An operation that `is_spectral` must have a shape that `fits_lanes`. The Call has no workspace.
LinalgOutcome run_linalg(Call& call, const LinalgProblem& problem);

}  // namespace gemmkit::runtime
