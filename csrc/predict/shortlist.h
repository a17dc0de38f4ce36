// Which candidates make a list of a few. The model errs alike on Plans that are alike, so a search
// gains less from another variant of a listed Plan than from a different one that is nearly as
// fast.
#pragma once

#include "predict/candidates.h"

namespace gemmkit::predict {

// Candidates are numbered in the order in which they are added. The fastest is always kept.
class Shortlist {
 public:
  void add(const Plan& plan, double seconds);
  void keep(Index most);

  bool has(Index candidate) const { return entries_[candidate].is_kept; }
  double seconds(Index candidate) const { return entries_[candidate].seconds; }

 private:
  struct Entry {
    double seconds;
    float with_doubt;
    uint32_t stem : 15, tasks : 9, tile_cols : 7;  // Only ever compared for equality.
    bool is_kept : 1;
  };

  Entry entries_[max_candidates];
  Index count_ = 0;
};

}  // namespace gemmkit::predict
