// How the threads of a parallel region take their tasks, and how its caller knows that they are
// done.
#pragma once

#include <atomic>

#include "core/knobs.h"
#include "runtime/os.h"
#include "runtime/seating.h"
#include "runtime/spin.h"

namespace gemmkit::runtime {

// Two cache lines, since CPUs fetch them in pairs.
inline constexpr size_t unshared = 2 * cache_line;

// So many consecutive workers share a Gate. A cache line changes hands about ten times in a
// microsecond, so one for all would hold up a large machine at both ends of every region.
inline constexpr int team_size = 16, max_teams = max_threads / team_size;

class alignas(unshared) TaskRange {
 public:
  static constexpr Index max_tasks = UINT32_MAX, none = -1;

  void assign(uint64_t begin, uint64_t end) {
    bounds_.store(end << 32 | begin, std::memory_order_relaxed);
  }

  Index take(bool from_front) {
    uint64_t bounds = bounds_.load(std::memory_order_relaxed);
    for (;;) {
      const uint32_t begin = static_cast<uint32_t>(bounds), end = bounds >> 32;
      if (begin == end) return none;
      const uint64_t rest = from_front ? bounds + 1 : bounds - (uint64_t{1} << 32);
      if (bounds_.compare_exchange_weak(bounds, rest, std::memory_order_relaxed))
        return from_front ? begin : end - 1;
    }
  }

 private:
  std::atomic<uint64_t> bounds_{0};
};

// The tasks of a region, in `count` ranges.
class TaskRanges {
 public:
  void deal(Index tasks, int count) {
    for (int range = 0; range < count; ++range)
      ranges_[range].assign(ceil_div(tasks * range, count), ceil_div(tasks * (range + 1), count));
    if (count > team_size)
      for (int team = 0; team * team_size < count; ++team)
        is_drained_[team].store(false, std::memory_order_relaxed);
  }

  void discard(int count) {
    for (int range = 0; range < count; ++range) ranges_[range].assign(0, 0);
  }

  // Gives `run` the worker's own tasks, then those left in its group, and then any that are left.
  // False as soon as `run` is.
  template <class Run>
  bool drain(int count, int worker, Seat seat, const Run& run) {
    if (worker >= count) seat = {};  // It has no range.
    const int start = worker % count;
    const int end = min(seat.end, count);
    const int spans[][2] = {{start, end}, {seat.first, start}, {end, count}, {0, seat.first}};
    for (const auto& span : spans)
      for (int range = span[0]; range < span[1]; range = (range / team_size + 1) * team_size)
        if (!drain_within_team(count, worker, range, span[1], run)) return false;
    return true;
  }

 private:
  // Whoever finds a whole team's ranges empty says so, or every worker would read every range.
  template <class Run>
  bool drain_within_team(int count, int worker, int begin, int end, const Run& run) {
    const int team = begin / team_size;
    const int team_end = min((team + 1) * team_size, count);
    const bool has_teams = count > team_size;
    if (has_teams && is_drained_[team].load(std::memory_order_relaxed)) return true;
    for (int range = begin; range < min(end, team_end); ++range)
      for (Index task; (task = ranges_[range].take(range == worker)) != TaskRange::none;)
        if (!run(task)) return false;
    if (has_teams && begin % team_size == 0 && end >= team_end &&
        !is_drained_[team].load(std::memory_order_relaxed))
      is_drained_[team].store(true, std::memory_order_relaxed);
    return true;
  }

  alignas(unshared) std::atomic<bool> is_drained_[max_teams]{};
  TaskRange ranges_[max_threads];
};

// Counts a team's workers inside the region. Entering is one addition, undone if the gate was
// closed: a compare-and-swap would take quadratic time when 64 workers arrive together.
class Gate {
 public:
  void open() {
    const uint32_t before = word_.fetch_add(is_open, std::memory_order_release);
    GEMMKIT_ASSERT(!(before & (is_open | caller_sleeps)));
  }

  bool enter() {
    if (word_.fetch_add(1, std::memory_order_acquire) & is_open) return true;
    leave();
    return false;
  }
  void leave() {
    const uint32_t before = word_.fetch_sub(1, std::memory_order_release);
    GEMMKIT_ASSERT(before % caller_sleeps > 0);
    if (before == (caller_sleeps | 1)) os::wake(word_);
  }

  // True if nobody is inside.
  bool close() {
    const uint32_t before = word_.fetch_sub(is_open, std::memory_order_acquire);
    GEMMKIT_ASSERT(before & is_open);
    return before == is_open;
  }

  // False if somebody is still inside after one sleep, of at most `limit`.
  bool wait_until_empty(Nanoseconds since, Nanoseconds limit) {
    constexpr Nanoseconds spin = 1 * millisecond, polite_after = 100 * microsecond;
    const auto empty = [&] { return word_.load(std::memory_order_acquire) == 0; };
    if (spin_until(empty, since + polite_after, since + spin)) return true;
    const uint32_t word = word_.fetch_add(caller_sleeps) + caller_sleeps;
    GEMMKIT_ASSERT(!(word & is_open));
    if (word != caller_sleeps) os::wait(word_, word, limit);
    return word_.fetch_sub(caller_sleeps) == caller_sleeps;
  }

 private:
  static constexpr uint32_t is_open = 1u << 31, caller_sleeps = 1u << 30;
  std::atomic<uint32_t> word_{0};
};

}  // namespace gemmkit::runtime
