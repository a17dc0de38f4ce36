// Picks a few candidates to time. The model's errors are alike on similar Plans, so one that
// resembles a faster candidate is penalised in favour of a different one that is nearly as fast.
#pragma once

#include "predict/candidates.h"

namespace gemmkit::predict {

// Candidates are numbered in the order in which they are added. The fastest is always kept.
class Shortlist {
 public:
  void add(const Plan& plan, double seconds);
  void keep(Index most);

  bool has(Index candidate) const { return estimates_[candidate].is_kept; }
  double seconds(Index candidate) const { return estimates_[candidate].seconds; }

 private:
  struct Estimate {
    double seconds;
    float penalized;
    uint32_t loop_key : 15, tasks : 9, tile_cols : 7;  // Only ever compared for equality.
    bool is_kept : 1;
  };

  Estimate estimates_[max_candidates];
  Index count_ = 0;
};

}  // namespace gemmkit::predict
