// When the pool should leave its workers alone.
#pragma once

#include "core/types.h"
#include "runtime/spin.h"

namespace gemmkit::runtime {

// On a busy machine a worker is often preempted in the middle of a task, and the caller then waits
// a whole time slice for a product of microseconds. Even a worker that only waits for a CPU costs
// the caller some of its share. This keeps both kinds of stall to a small part of the time: once
// they exceed it, short regions run on the caller alone until the excess is paid off.
class StallBudget {
 public:
  bool is_spent(Nanoseconds time) const { return time < paid_off_at_; }

  static constexpr Nanoseconds min_stall = 500 * microsecond;

  void note_waiting_caller(Nanoseconds stall, Nanoseconds end) { charge(stall, end, one_part_in); }
  // At worst the caller has half of a CPU in place of two thirds, which is a quarter less.
  void note_displaced_worker(Nanoseconds stall, Nanoseconds end) {
    charge(stall, end, one_part_in / 4);
  }

 private:
  // Each nanosecond of the stall takes `price` to pay off.
  void charge(Nanoseconds stall, Nanoseconds end, int price) {
    if (stall < min_stall) return;
    stall = min(stall, largest_charge);
    // A stall as soon as the workers are back shows that the machine is still busy.
    const bool is_relapse = end >= paid_off_at_ && end - paid_off_at_ < 4 * stall;
    if (end >= paid_off_at_) severity_ = is_relapse ? min(2 * severity_, max_severity) : 1;
    const Nanoseconds rate = price * severity_;
    paid_off_at_ = max(paid_off_at_, end - free_stalls * one_part_in) + stall * rate;
    paid_off_at_ = min(paid_off_at_, end + largest_charge * one_part_in * severity_);
  }

  static constexpr Nanoseconds free_stalls = 10 * millisecond, largest_charge = 8 * millisecond;
  static constexpr int one_part_in = 12, max_severity = 4;
  int severity_ = 1;
  Nanoseconds paid_off_at_ = 0;
};

}  // namespace gemmkit::runtime
