#include "predict/rank.h"

namespace gemmkit::predict {
namespace {

// The model's errors are alike on similar Plans, so one that resembles a faster candidate gives way
// to a different one that is nearly as fast. These are for each faster Plan with the same loops and
// as many tasks, and for each with as wide a tile.
constexpr double penalty_for_tasks = 0.025, penalty_for_tile = 0.005;

struct Estimate {
  double seconds;
  float penalized;
  uint32_t loop_key : 15, tasks : 9, tile_cols : 7;  // Only ever compared for equality.
  bool is_kept : 1;
};

Estimate estimate_of(const Plan& plan) {
  const Schedule& s = plan.schedule;
  const uint32_t loop_key = s.workers << 4 | (plan.arithmetic.form == Form::dot) << 3 |
                            s.transposed << 2 | s.pack_rhs << 1 | s.streams_rhs;
  return {plan.seconds, 0, loop_key, uint32_t(plan.tasks) % 512, uint32_t(s.tile_cols) % 128, true};
}

// Of two equal estimates the earlier stays ahead, and so the planner's own choice.
bool is_ahead(const Estimate* one, const Estimate* other) {
  return one->seconds < other->seconds || (one->seconds == other->seconds && one < other);
}

// The fastest is always kept.
void keep_best(Estimate* begin, Estimate* end, Index count) {
  for (Estimate* entry = begin; entry < end; ++entry) {
    double penalty = 1;
    for (const Estimate* other = begin; other < end; ++other)
      if (other->loop_key == entry->loop_key && is_ahead(other, entry))
        penalty += penalty_for_tasks * (other->tasks == entry->tasks) +
                   penalty_for_tile * (other->tile_cols == entry->tile_cols);
    entry->penalized = float(entry->seconds * penalty);
    entry->is_kept = false;
  }
  for (; count > 0; --count) {
    Estimate* best = nullptr;
    for (Estimate* entry = begin; entry < end; ++entry)
      if (!entry->is_kept && (!best || entry->penalized < best->penalized ||
                              (entry->penalized == best->penalized && is_ahead(entry, best))))
        best = entry;
    best->is_kept = true;
  }
}

}  // namespace

// Planning twice spares the memory to hold every Plan.
Index rank(const Problem& problem, const Machine& machine, const Settings& settings,
           const Space& space, Index capacity, FunctionRef<void, Index, const Candidate&> take) {
  if (capacity <= 0 || !Job(problem, machine, settings.strict).kernels) return 0;
  Estimate all[max_candidates], *end = all, *next = all;
  const auto estimate = [&](const PlanOverrides&, const Plan& plan) { *end++ = estimate_of(plan); };
  const auto report = [&](const PlanOverrides& forced, const Plan& plan) {
    const Estimate* own = next++;
    if (!own->is_kept) return;
    Index place = 0;
    for (const Estimate* other = all; other < end; ++other)
      place += other->is_kept && is_ahead(other, own);
    take(place, {forced, plan});
  };
  for_each_candidate(problem, machine, settings, space, estimate);
  if (end - all > capacity) keep_best(all, end, capacity);
  for_each_candidate(problem, machine, settings, space, report);
  return min<Index>(end - all, capacity);
}

}  // namespace gemmkit::predict
