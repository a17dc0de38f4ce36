// What the steps that fill in a Schedule have in common.
#pragma once

#include "plan/planner.h"

namespace gemmkit {

// However they are forced or tuned, a block holds no more elements than this.
inline constexpr Index largest_block = 1 << 22;

class PlanStep {
 public:
  PlanStep(const PlanInputs& inputs, Plan& plan)
      : in_(inputs),
        job_(inputs.job),
        kernels_(*job_.kernels),
        plan_(plan),
        s_(plan.schedule),
        kc_(plan.arithmetic.kc),
        dots_(plan.arithmetic.form == Form::dot) {}

 protected:
  // B is large, and too few rows of A meet it to pay for a packed block.
  bool has_few_rows() const {
    return (plan_.route == Route::gemv || plan_.route == Route::skinny) && job_.m <= job_.n;
  }

  // What the hardware delivers as fast as the tiles take it, in any order.
  double fast_cache_bytes() const {
    if (!in_.caches.has_near_l3) return double(in_.caches.l2);
    return double(in_.caches.l3 / (has_narrow_near_tiles() ? 3 : 2));
  }

  // A near L3 behind tiles that take only one line from each row of B, as AVX2's do on AMD. They
  // have too little to do for each line to hide the wait for it.
  bool has_narrow_near_tiles() const {
    return in_.caches.has_near_l3 &&
           kernels_.tiles.vectors * kernels_.lanes * size_of(kernels_.accumulator) <= cache_line;
  }

  // Of one operand, over the whole stack.
  double stack_bytes(Index rows, Index cols, DType type) const {
    return double(job_.products) * bytes_of(rows, cols, type);
  }

  Index rhs_size() const { return size_of(kernels_.rhs); }

  const PlanInputs& in_;
  const Job& job_;
  const FamilyKernels& kernels_;
  Plan& plan_;
  Schedule& s_;
  const Index kc_;
  const bool dots_;
};

}  // namespace gemmkit
