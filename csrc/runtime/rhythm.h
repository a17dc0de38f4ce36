// When a program will want the workers again, judged by its last pauses. Most call in a cycle.
#pragma once

#include <algorithm>

#include "runtime/spin.h"

namespace gemmkit::runtime {

class Rhythm {
 public:
  // Counted from the end of a parallel region. It is empty if nothing can be told.
  struct Window {
    Nanoseconds from = 0, until = 0;
  };

  // What all the workers together may spend on waiting awake within one window.
  static constexpr Nanoseconds budget = 3500 * microsecond;

  void note_pause(Nanoseconds pause) {
    pauses_[next_++ % kept] = pause;
    Nanoseconds sorted[kept];
    std::partial_sort_copy(pauses_, pauses_ + kept, sorted, sorted + kept);
    window_ = {};
    // The most pauses that one window can hold, if they are a majority.
    for (int count = kept; count > kept / 2 && !window_.until; --count) {
      for (int first = 0; first + count <= kept && !window_.until; ++first) {
        const Nanoseconds shortest = sorted[first], longest = sorted[first + count - 1];
        const Nanoseconds margin = lateness + std::min(longest / 8, budget / 8);
        if (shortest > 0 && longest - shortest + 2 * margin <= budget)
          window_ = {std::max<Nanoseconds>(shortest - margin, 0), longest + margin};
      }
    }
  }

  Window window() const { return window_; }

 private:
  static constexpr int kept = 5;
  static constexpr Nanoseconds lateness = 200 * microsecond;  // Of a timer.
  Nanoseconds pauses_[kept] = {};
  unsigned next_ = 0;
  Window window_;
};

}  // namespace gemmkit::runtime
