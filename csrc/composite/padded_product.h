// A strict product whose bits do not change when zeros are put before its terms, as left padding
// does to the weights of attention. docs/torch.md has the definition.
#pragma once

#include "composite/host.h"

namespace gemmkit {

// `problem` has alpha 1, beta 0, at most one stack axis, and no epilogue but a bias for each
// column. Only B may be packed. Complex and quantised products run as they are.
Status multiply_past_padding(const Problem& problem, const CompositeHost& host);

}  // namespace gemmkit
