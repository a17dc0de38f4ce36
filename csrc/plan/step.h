// What the steps that fill in a Schedule have in common.
#pragma once

#include "plan/planner.h"

namespace gemmkit {

// However they are forced or tuned, a block holds no more elements than this.
inline constexpr Index largest_block = 1 << 22;

class PlanStep {
 public:
  PlanStep(const PlanInputs& inputs, Plan& plan) : in_(inputs), plan_(plan) {}

 protected:
  // B is large, and too few rows of A meet it to pay for a packed block.
  bool has_few_rows() const {
    return (plan_.route == Route::gemv || plan_.route == Route::skinny) && job_.m <= job_.n;
  }

  bool has_few_tiles() const { return job_.n <= cpu_.few_tiles * s_.tile_cols; }

  // A column of tiles takes a few lines from each row of B, in an order that memory serves slowly.
  // A shallow pass over all columns reads whole rows, and prefetches stay one pass ahead.
  bool reads_in_passes() const {
    return rhs_bytes() > cpu_.passes_l3 * l3() &&
           (has_few_rows() || plan_.route == Route::deep_k) && !dots_ && !s_.pack_rhs &&
           !job_.packed_b && job_.b.has_contiguous_rows() && !s_.streams_rhs && !s_.symmetric &&
           bytes_of(1, job_.n, job_.b.type) > cpu_.near_panel_row_bytes;
  }

  double l1() const { return double(in_.caches.l1d); }
  double l2() const { return double(in_.caches.l2); }
  double l3() const { return double(in_.caches.l3); }
  // What the hardware delivers as fast as the tiles take it, in any order.
  double fast_cache() const {
    return double(share_of(in_.caches.l2, cpu_.fast_l2) + share_of(in_.caches.l3, cpu_.fast_l3));
  }

  // `period` is a power of two.
  static bool aliases(Index stride, double period) { return (stride & (Index(period) - 1)) == 0; }

  double rhs_bytes() const { return bytes_of(job_.k, job_.n, job_.b.type); }
  // Of one operand, over the whole stack.
  double stack_bytes(Index rows, Index cols, DType type) const {
    return double(job_.products) * bytes_of(rows, cols, type);
  }

  Index rhs_size() const { return size_of(kernels_.rhs); }
  Index sum_size() const { return size_of(kernels_.accumulator); }

  const PlanInputs& in_;
  Plan& plan_;
  const CpuProfile& cpu_ = in_.cpu;
  const Job& job_ = in_.job;
  const FamilyKernels& kernels_ = *job_.kernels;
  Schedule& s_ = plan_.schedule;
  const Index kc_ = plan_.arithmetic.kc;
  const bool dots_ = plan_.arithmetic.form == Form::dot;
};

}  // namespace gemmkit
