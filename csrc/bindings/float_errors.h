// Floating-point exceptions of a product, as np.errstate sees them.
#pragma once

#include "core/problem.h"
#include "runtime/float_env.h"

namespace gemmkit::bindings {

// Drops the flags that C does not bear out: a padded lane computes infinity times zero, but its
// NaN is never stored. Needs no GIL.
runtime::FloatFlags genuine_flags(const Problem& problem, runtime::FloatFlags flags);

// Warns, raises or keeps quiet as np.errstate says. False with an exception set.
bool report_float_errors(runtime::FloatFlags flags);

}  // namespace gemmkit::bindings
