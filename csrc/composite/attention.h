// out = softmax(scale * Q * K^T + mask) * V, for each head. docs/numerics.md defines its bits.
#pragma once

#include "composite/host.h"

namespace gemmkit {

// One axis of the heads, with each operand's stride along it in bytes.
struct HeadAxis {
  Index size = 1;
  Index q = 0, k = 0, v = 0, mask = 0, out = 0;
};

// Q is queries x depth, K is keys x depth, V is keys x width and the mask queries x keys. They are
// float32 or of a half type, and the mask may be bool or absent. `out` overlaps nothing.
struct AttentionProblem {
  Index queries, keys, depth, width;
  Matrix q, k, v, mask, out;
  float scale;
  Index diagonal;         // Query i sees no key after i + diagonal. `keys` or more hides none.
  const HeadAxis* heads;  // Outermost first. Heads that share K and V are best innermost.
  int rank;
};

Status attend(const AttentionProblem& problem, const CompositeHost& host);

}  // namespace gemmkit
