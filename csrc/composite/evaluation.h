// Runs a Network. Both functions stop at the first product that fails.
#pragma once

#include "composite/host.h"
#include "composite/network.h"

namespace gemmkit {

// One product after another. `memory` has network.bytes(), from a cache line on.
Status evaluate(const Network& network, const NamedTensor& result, Byte* memory,
                FunctionRef<Status, const Problem&> multiply);

// For a Network that `has_parts`. Each worker computes whole parts, in the host's scratch.
Status evaluate_parts(const Network& network, const NamedTensor& result, const CompositeHost& host);

}  // namespace gemmkit
