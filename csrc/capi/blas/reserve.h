// BLAS cannot report that memory is short, so its entries then work in static memory, in turns.
#pragma once

#include "composite/host.h"

namespace gemmkit::capi::blas {

// On one thread, with the same bits. `strict` is as in CallOptions.
Status multiply_in_reserve(const Problem& problem, int strict);

// Runs an operation on a host whose scratch and products fall back on that memory.
Status compose_with_reserve(FunctionRef<Status, const CompositeHost&> operation,
                            const CompositeHost& host);

}  // namespace gemmkit::capi::blas
