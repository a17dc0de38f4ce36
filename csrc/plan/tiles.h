// What the strategies that run the tiles of kernel/tile.h have in common.
#pragma once

#include "plan/strategy.h"

namespace gemmkit {

// Whether A is packed, and the shape of the tile. The way to read B is set already.
bool choose_lhs_and_tile(const PlanInputs& in, Plan& plan);

// Blocks of B that stay in L2 while strips of A pass over them, or with `sweep_down` blocks of A
// that stay there while the panels of B pass.
void block_for_caches(const PlanInputs& in, bool sweep_down, Plan& plan);

// The prefetches of A and C, and of B if it is read from so far ahead.
void choose_prefetches(const PlanInputs& in, Index rhs_lookahead, Plan& plan);

// What a step does for each vector of B, beside loading it and multiplying by it.
struct RhsStep {
  double multiply_adds = 0, cycles = 0;
};

// All but the traffic of B.
void count_tiles(const Loops& loops, RhsStep rhs, Work& work);

// The traffic of a B that lies in panels, each of which is one run of memory.
void count_panels(const Loops& loops, const Levels& first_source, Work& work);

}  // namespace gemmkit
