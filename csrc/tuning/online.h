// Online tuning: the first call of a shape times a few Plans that all give the default Plan's bits.
#pragma once

#include <optional>

#include "core/host.h"
#include "core/knobs.h"
#include "core/plan.h"
#include "runtime/spin.h"
#include "tuning/shape_map.h"

namespace gemmkit::tuning {

// When online tuning will try a shape. `later`: another thread is timing, or trials have had their
// share of the time.
enum class Trial { never, later, now };

class Online {
 public:
  // Executes a Plan. False if it failed or was interrupted.
  using Run = FunctionRef<bool, const Problem&, const Plan&>;

  using Clock = runtime::Nanoseconds (*)();

  explicit Online(Clock clock = runtime::now) : now_(clock) {}

  Trial next_trial(const Shape& shape) const;

  // Reads the inputs of the Problem, and neither reads nor writes its C.
  void try_plans(const Shape& shape, const Problem& problem, const Settings& settings,
                 const Run& run) noexcept;

  // Replaces the default Plan with the winner's, if there is one and it gives the same bits.
  void improve(const Shape& shape, const Problem& problem, const Settings& settings,
               Plan& plan) const;

  struct Totals {
    Index trials, wins;
    runtime::Nanoseconds time;
  };
  Totals totals() const { return {verdicts_.size(), wins_, spent_}; }

  // The thread that was timing is not there.
  void restart_in_child() { is_timing_ = false; }

 private:
  ShapeMap<std::optional<PlanOverrides>> verdicts_{2048};
  const Clock now_;
  const runtime::Nanoseconds start_ = now_();
  std::atomic<runtime::Nanoseconds> spent_{0};
  std::atomic<Index> wins_{0};
  std::atomic<bool> is_timing_{false};
};

}  // namespace gemmkit::tuning
