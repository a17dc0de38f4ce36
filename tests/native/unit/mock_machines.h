// Machines that users have, from their makers' specifications. None of this was recorded on one.
#pragma once

#include <vector>

#include "runtime/topology.h"

namespace gemmkit::runtime::mock {

// Added to a mock's CPU numbers, it keeps real threads from moving to them.
inline constexpr int beyond_any_mask = 1 << 13;

// Cores of one design under one last cache.
struct Cluster {
  int cores, threads_per_core;
  int cache, node;
  int megahertz;
  bool is_atom = false;
};

struct Chip {
  const char* name;
  std::vector<Cluster> clusters;
  // Otherwise the second threads of all cores are numbered after the first ones.
  bool has_adjacent_threads = false;

  std::vector<LogicalCpu> cpus() const {
    int all_cores = 0;
    for (const Cluster& cluster : clusters) all_cores += cluster.cores;
    std::vector<LogicalCpu> all;
    int core = 0;
    for (const Cluster& cluster : clusters)
      for (const int end = core + cluster.cores; core < end; ++core)
        for (int thread = 0; thread < cluster.threads_per_core; ++thread)
          all.push_back({has_adjacent_threads ? int(all.size()) : core + thread * all_cores, core,
                         cluster.cache, cluster.node,
                         cluster.megahertz * (cluster.is_atom ? 0.5 : 1)});
    return all;
  }

  const Cluster& cluster_of(const LogicalCpu& cpu) const {
    const Cluster* cluster = clusters.data();
    for (int core = cpu.core; core >= cluster->cores; ++cluster) core -= cluster->cores;
    return *cluster;
  }
};

inline Chip epyc_9654(int nodes = 1) {
  Chip chip{"EPYC 9654", {}};
  for (int die = 0; die < 12; ++die) chip.clusters.push_back({8, 2, die, die * nodes / 12, 3700});
  return chip;
}
inline const Chip two_xeons{"two Xeon 8480+", {{56, 2, 0, 0, 3800}, {56, 2, 1, 1, 3800}}};
inline const Chip alder_lake{
    "Core i9-12900K", {{8, 2, 0, 0, 5100}, {8, 1, 0, 0, 3900, true}}, true};
inline const Chip strix_point{"Ryzen AI 9 HX 370", {{4, 2, 0, 0, 5100}, {8, 2, 1, 0, 3300}}};
inline const Chip m4{"M4", {{6, 1, 0, 0, 2900}, {4, 1, 1, 0, 4400}}};
inline const Chip graviton4{"Graviton 4", {{96, 1, 0, 0, 2800}}};

inline std::vector<Chip> chips() {
  return {epyc_9654(), two_xeons, alder_lake, strix_point, m4, graviton4};
}

}  // namespace gemmkit::runtime::mock
