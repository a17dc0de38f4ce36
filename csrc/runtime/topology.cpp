#include "runtime/topology.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace gemmkit::runtime {
namespace {

// Cores of one design differ by up to a tenth in their highest clock.
constexpr double least_speed_in_class = 0.8;

// A cache that one core has to itself says nothing of what is near. Some virtual machines give
// every core an L3, and some Arm servers list none.
void forget_private_caches(std::vector<LogicalCpu>& cpus) {
  std::map<int, std::set<int>> sharers;
  for (const LogicalCpu& cpu : cpus) sharers[cpu.cache].insert(cpu.core);
  for (LogicalCpu& cpu : cpus)
    if (sharers[cpu.cache].size() == 1) cpu.cache = -1;
}

}  // namespace

Topology::Topology(std::vector<LogicalCpu> cpus) {
  forget_private_caches(cpus);
  std::ranges::sort(cpus, {}, [](const LogicalCpu& cpu) { return std::pair(-cpu.speed, cpu.id); });
  std::map<std::tuple<int, int, int>, CoreGroup> found;
  std::set<int> counted_cores;
  std::vector<double> class_speeds;
  for (const LogicalCpu& cpu : cpus) {
    if (class_speeds.empty() || cpu.speed < least_speed_in_class * class_speeds.back())
      class_speeds.push_back(cpu.speed);
    const int core_class = static_cast<int>(class_speeds.size()) - 1;
    CoreGroup& group = found[{core_class, cpu.node, cpu.cache}];
    group.cpus.push_back(cpu.id);
    group.cores += counted_cores.insert(cpu.core).second;
    group.cache = cpu.cache;
    group.node = cpu.node;
    group.core_class = core_class;
    group.speed = class_speeds.back() / class_speeds.front();
    cpus_.push_back(cpu.id);
  }
  std::ranges::sort(cpus_);
  group_by_cpu_.assign(cpus_.empty() ? 0 : cpus_.back() + 1, -1);
  for (auto& [key, group] : found) {
    std::ranges::sort(group.cpus);
    for (const int cpu : group.cpus) group_by_cpu_[cpu] = static_cast<int>(groups_.size());
    groups_.push_back(std::move(group));
  }
}

int Topology::group_of(int cpu) const {
  return cpu >= 0 && cpu < std::ssize(group_by_cpu_) ? group_by_cpu_[cpu] : -1;
}

std::vector<CoreGroup> Topology::groups_within(int quota) const {
  std::vector<CoreGroup> kept;
  for (CoreGroup group : groups_) {
    group.cores = min(group.cores, quota);
    quota -= group.cores;
    if (group.cores > 0) kept.push_back(std::move(group));
  }
  return kept;
}

Cores Topology::cores_within(int quota) const {
  Cores cores;
  double slow_speeds = 0;
  // Fast and slow cores under one cache can share a packed block.
  std::map<std::pair<int, int>, int> sharers;
  for (const CoreGroup& group : groups_within(quota)) {
    cores.count += group.cores;
    cores.per_group = max(cores.per_group, sharers[{group.node, group.cache}] += group.cores);
    if (group.core_class == 0) continue;
    cores.slow += group.cores;
    slow_speeds += group.cores * group.speed;
  }
  if (sharers.size() == 1) cores.per_group = 0;
  if (cores.slow > 0) cores.slow_speed = slow_speeds / cores.slow;
  return cores;
}

}  // namespace gemmkit::runtime
