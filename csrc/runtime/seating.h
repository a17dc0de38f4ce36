// In which group of cores each worker runs.
#pragma once

#include <algorithm>

#include "core/knobs.h"
#include "runtime/topology.h"

namespace gemmkit::runtime {

struct Seat {
  static constexpr int anywhere = -1;
  int group = anywhere;
  int first = 0, end = max_threads;  // The workers that sit together with this one.
};

// Workers fill one group after another, a worker to a core: the caller's group, the rest of its
// node, the other nodes, and last the slower classes. Beginning at the caller keeps small products
// under one cache, and keeps processes out of each other's way. Further workers go round again for
// the cores' other hardware threads.
struct alignas(4) Seating {
  int16_t home = 0;  // The first group, which is of class 0. Worker 0 counts as sitting there.
  bool one_per_group = false;
  bool is_loose = false;  // The system places the workers, since it knows which cores are free.

  bool operator==(const Seating&) const = default;

  Seat seat_of(int worker, const Topology& topology) const {
    const std::vector<CoreGroup>& groups = topology.groups();
    if (groups.size() <= 1 || is_loose) return {};
    int first = 0;
    for (int round = 0; round < (one_per_group ? 1 : 2); ++round)
      for (int place = 0; place < std::ssize(groups); ++place) {
        const int index = group_at(place, groups);
        const CoreGroup& group = groups[index];
        const int spare = max(static_cast<int>(group.cpus.size()) - group.cores, 0);
        const int end = first + (one_per_group ? 1 : round == 0 ? group.cores : spare);
        // A worker that is pinned to a core could not escape another program there.
        if (worker < end) return {group.cores > 1 ? index : Seat::anywhere, first, end};
        first = end;
      }
    return {};
  }

 private:
  int group_at(int place, const std::vector<CoreGroup>& groups) const {
    const auto position = [&](auto is_before) {
      return static_cast<int>(std::ranges::partition_point(groups, is_before) - groups.begin());
    };
    const int node = groups[home].node;
    const int fast = position([](const CoreGroup& g) { return g.core_class == 0; });
    const int begin = position([&](const CoreGroup& g) { return !g.core_class && g.node < node; });
    const int end = position([&](const CoreGroup& g) { return !g.core_class && g.node <= node; });
    if (place < end - begin) return begin + (home - begin + place) % (end - begin);
    return place < fast ? (begin + place) % fast : place;
  }
};

}  // namespace gemmkit::runtime
