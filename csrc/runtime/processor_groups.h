// Windows divides CPUs into groups of at most 64. Before Windows 11 a new thread stays in its
// creator's group, unless it is moved. This file has no system call, so that any host can test it.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace gemmkit::runtime {

struct ProcessorGroups {
  std::array<uint64_t, 64> masks{};  // The active CPUs of each group.
  int home = 0;                      // The calling thread's group.
  uint64_t process_mask = 0;         // Within one group; 0 once the process has threads in several.

  // As by `start /affinity` or a job object. The process then stays in its group.
  bool is_confined() const { return process_mask && process_mask != masks[home]; }

  bool allows_all(int group, uint64_t mask) const {
    return !is_confined() || (group == home && !(mask & ~process_mask));
  }

  int cpus() const {
    if (is_confined()) return std::popcount(process_mask);
    int total = 0;
    for (const uint64_t mask : masks) total += std::popcount(mask);
    return total;
  }

  // Workers fill the home group first, where the caller is worker 0, and then each of the others.
  int group_of(int worker) const {
    int group = home;
    for (int rest = worker % cpus(); (rest -= std::popcount(masks[group])) >= 0;)
      group = (group + 1) % static_cast<int>(masks.size());
    return group;
  }
};

}  // namespace gemmkit::runtime
