#include "predict/shortlist.h"

namespace gemmkit::predict {
namespace {

// For each faster Plan with the same loops and as many tasks, and for each with as wide a tile.
constexpr double penalty_for_tasks = 0.025, penalty_for_tile = 0.005;

}  // namespace

void Shortlist::add(const Plan& plan, double seconds) {
  const Schedule& s = plan.schedule;
  const int loop_key = s.workers << 4 | (plan.arithmetic.form == Form::dot) << 3 |
                       s.transposed << 2 | s.pack_rhs << 1 | s.streams_rhs;
  estimates_[count_++] = {
      seconds, 0, uint32_t(loop_key), uint32_t(plan.tasks) % 512, uint32_t(s.tile_cols) % 128,
      true};
}

void Shortlist::keep(Index most) {
  if (count_ <= most) return;
  Estimate* const end = estimates_ + count_;
  // Of two equal estimates the earlier stays ahead, and so the planner's own choice.
  const auto is_ahead = [](const Estimate* one, const Estimate* other) {
    return one->seconds < other->seconds || (one->seconds == other->seconds && one < other);
  };
  for (Estimate* entry = estimates_; entry < end; ++entry) {
    double penalty = 1;
    for (const Estimate* other = estimates_; other < end; ++other)
      if (other->loop_key == entry->loop_key && is_ahead(other, entry))
        penalty += penalty_for_tasks * (other->tasks == entry->tasks) +
                   penalty_for_tile * (other->tile_cols == entry->tile_cols);
    entry->penalized = float(entry->seconds * penalty), entry->is_kept = false;
  }
  for (Index place = 0; place < most; ++place) {
    Estimate* best = nullptr;
    for (Estimate* entry = estimates_; entry < end; ++entry)
      if (!entry->is_kept && (!best || entry->penalized < best->penalized ||
                              (entry->penalized == best->penalized && is_ahead(entry, best))))
        best = entry;
    best->is_kept = true;
  }
}

}  // namespace gemmkit::predict
