// The route and the depth of a chunk, which follow from the shape. Neither sees the workers.
#pragma once

#include "plan/strategy.h"

namespace gemmkit {

// The kind of shape, by the knobs' limits; or the forced route. `scale` if that cannot be taken.
Route choose_route(const PlanInputs& in);

// For the Plan's route and form. In the chain form it is the same on every route but deep-K, in
// either orientation, and so are the bits.
Index choose_kc(const PlanInputs& in, const Plan& plan);

}  // namespace gemmkit
