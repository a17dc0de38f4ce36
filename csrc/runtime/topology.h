// Which cores lie near each other, and which are fast. No system call is made here, so any host can
// test every system's reader.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/host.h"
#include "core/machine.h"

namespace gemmkit::runtime {

// One hardware thread, as the system describes it.
struct LogicalCpu {
  int id = 0;
  int core = 0;    // These two are any numbers that those with the same core,
  int cache = -1;  // or the same last cache, have in common.
  int node = 0;
  double speed = 1;  // In any unit, above 0.
};

// The speed of a core over one of the next class up, where the system only ranks them. An
// efficiency core has half to three quarters of the vector units, and a slower clock.
inline constexpr double slower_class_speed = 0.5;

// Cores of one class with the same last cache and NUMA node.
struct CoreGroup {
  std::vector<int> cpus;  // With all their hardware threads.
  int cores = 0;
  int cache = -1;
  int node = 0;
  int core_class = 0;  // 0 is the fastest.
  double speed = 1;    // Over that of class 0.

  bool operator==(const CoreGroup&) const = default;
};

class Topology {
 public:
  Topology() = default;
  explicit Topology(std::vector<LogicalCpu> cpus);

  // By class, and within a class by node.
  const std::vector<CoreGroup>& groups() const { return groups_; }
  const std::vector<int>& cpus() const { return cpus_; }
  int group_of(int cpu) const;  // -1 for a CPU that is not here.

  // The groups of the first `quota` cores. A quota names no cores, so only the counts are cut.
  std::vector<CoreGroup> groups_within(int quota) const;
  Cores cores_within(int quota) const;

  bool operator==(const Topology&) const = default;

 private:
  std::vector<CoreGroup> groups_;
  std::vector<int> cpus_;
  std::vector<int> group_by_cpu_;
};

// Linux's account of these CPUs, from a function that gives a file's text or "". One that it does
// not list is a core of its own.
using FileReader = FunctionRef<std::string, const std::string&>;
std::vector<LogicalCpu> sysfs_cpus(FileReader text_of, const std::vector<int>& ids);

// macOS's account, from a function that gives a sysctl's value or 0. It does not number its CPUs.
std::vector<LogicalCpu> sysctl_cpus(FunctionRef<Index, const char*> value_of);

// Windows's account: all records of GetLogicalProcessorInformationEx. A CPU's id is 64 times its
// processor group, plus its number there.
std::vector<LogicalCpu> windows_cpus(std::span<const Byte> records);

// Where the fields of those records lie, on 64 bits. os_windows.cpp checks this against the SDK.
namespace windows_record {
enum Relation : uint32_t { core = 0, node = 1, cache = 2 };
inline constexpr uint32_t instruction_cache = 1;
inline constexpr size_t size = 4;
inline constexpr size_t core_class = 9;
inline constexpr size_t node_number = 8;
inline constexpr size_t cache_level = 8;
inline constexpr size_t cache_type = 16;
inline constexpr size_t masks = 32;  // Of a core or a node. A 16-bit count comes just before them.
inline constexpr size_t cache_masks = 40;
inline constexpr size_t mask_bytes = 16;
inline constexpr size_t group_in_mask = 8;
}  // namespace windows_record

}  // namespace gemmkit::runtime
