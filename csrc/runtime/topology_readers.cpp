// From each system's own account of its CPUs to a list of LogicalCpu.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "runtime/text.h"
#include "runtime/topology.h"

namespace gemmkit::runtime {
namespace {

// Opening a file takes microseconds and a server has thousands of these, so what a core or a cache
// says of its other CPUs is not read again.
class SysfsReader {
 public:
  explicit SysfsReader(FileReader text_of) : text_of_(text_of) {}

  std::vector<LogicalCpu> read(const std::vector<int>& ids) {
    for (const int node : list_in("/sys/devices/system/node/online"))
      for (const int cpu :
           list_in("/sys/devices/system/node/node" + std::to_string(node) + "/cpulist"))
        nodes_[cpu] = node;
    std::vector<LogicalCpu> cpus;
    for (const int id : ids) cpus.push_back({id, core_of(id), cache_of(id), nodes_[id]});
    const std::vector<int> atoms = list_in("/sys/devices/cpu_atom/cpus");
    if (!atoms.empty() || !rate_by_capacity(cpus)) rate_by_clock(cpus, atoms);
    return cpus;
  }

 private:
  // Such as "0-3,8". Empty if the file is missing or malformed.
  std::vector<int> list_in(const std::string& path) const {
    constexpr Index highest = 1 << 16;
    const std::string text = text_of_(path);
    std::vector<int> members;
    for (const std::string_view range : split(text, ',')) {
      const auto ends = split(range, '-');
      const auto first = parse_integer(ends.front());
      const auto last = parse_integer(ends.back());
      if (!first || !last || *last > highest) return {};
      for (Index member = *first; member <= *last; ++member) members.push_back(int(member));
    }
    return members;
  }

  Index number_in(const std::string& path) const {
    return max<Index>(parse_integer(text_of_(path)).value_or(0), 0);
  }

  static std::string folder_of(int cpu) {
    return "/sys/devices/system/cpu/cpu" + std::to_string(cpu);
  }

  // Names the CPUs of a list after the first of them.
  void name_all(const std::string& path, std::map<int, int>& names) const {
    const std::vector<int> members = list_in(path);
    for (const int member : members) names.emplace(member, members.front());
  }

  int core_of(int cpu) {
    if (!cores_.contains(cpu)) name_all(folder_of(cpu) + "/topology/thread_siblings_list", cores_);
    return cores_.emplace(cpu, cpu).first->second;
  }

  int cache_of(int cpu) {
    if (caches_.contains(cpu)) return caches_[cpu];
    std::string last;
    Index last_level = 0;
    for (char index = '0'; index <= '9'; ++index) {
      const std::string folder = folder_of(cpu) + "/cache/index" + index;
      const Index level = number_in(folder + "/level");
      if (level == 0) break;
      if (level > last_level) last = folder;
      last_level = max(last_level, level);
    }
    if (last_level > 0) name_all(last + "/shared_cpu_list", caches_);
    return caches_.emplace(cpu, -1).first->second;
  }

  // The scheduler's own rating, on Arm. False if it tells no cores apart.
  bool rate_by_capacity(std::vector<LogicalCpu>& cpus) const {
    std::map<int, Index> capacities;
    for (const LogicalCpu& cpu : cpus) {
      Index& capacity = capacities[cpu.core];
      if (capacity == 0) capacity = number_in(folder_of(cpu.id) + "/cpu_capacity");
      if (capacity == 0) return false;
    }
    bool differ = false;
    for (LogicalCpu& cpu : cpus) {
      cpu.speed = double(capacities[cpu.core]);
      differ |= cpu.speed != cpus.front().speed;
    }
    return differ;
  }

  // AMD's dense cores differ only in their clock. Intel's Atom cores also have half the vector
  // width. One core speaks for its like under the same cache, since some drivers report the rank
  // of a favoured core as a higher clock.
  void rate_by_clock(std::vector<LogicalCpu>& cpus, const std::vector<int>& atoms) const {
    const auto kind_of = [&](const LogicalCpu& cpu) {
      return std::pair(cpu.cache, std::ranges::count(atoms, cpu.id) > 0);
    };
    std::map<std::pair<int, bool>, Index> clocks;
    bool are_known = true;
    for (const LogicalCpu& cpu : cpus) {
      const auto [clock, is_new] = clocks.emplace(kind_of(cpu), 0);
      if (is_new) clock->second = number_in(folder_of(cpu.id) + "/cpufreq/cpuinfo_max_freq");
      are_known &= clock->second > 0;
    }
    for (LogicalCpu& cpu : cpus) {
      const auto kind = kind_of(cpu);
      cpu.speed = (are_known ? double(clocks[kind]) : 1) * (kind.second ? 0.5 : 1);
    }
  }

  const FileReader text_of_;
  std::map<int, int> cores_, caches_, nodes_;  // By CPU.
};

// One SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX.
struct WindowsRecord {
  std::span<const Byte> bytes;

  // 0 beyond the end.
  template <class T>
  T at(size_t offset) const {
    T value = 0;
    if (offset + sizeof value <= bytes.size()) std::memcpy(&value, &bytes[offset], sizeof value);
    return value;
  }

  std::vector<int> cpus(size_t masks) const {
    // Windows 10 leaves the count at 0 for a cache or a node, and gives one mask.
    const int count = max<int>(at<uint16_t>(masks - sizeof(uint16_t)), 1);
    std::vector<int> ids;
    for (int index = 0; index < count; ++index) {
      const size_t mask = masks + index * windows_record::mask_bytes;
      const int group = at<uint16_t>(mask + windows_record::group_in_mask);
      for (int bit = 0; bit < 64; ++bit)
        if (at<uint64_t>(mask) >> bit & 1) ids.push_back(64 * group + bit);
    }
    return ids;
  }
};

}  // namespace

std::vector<LogicalCpu> sysfs_cpus(FileReader text_of, const std::vector<int>& ids) {
  return SysfsReader(text_of).read(ids);
}

std::vector<LogicalCpu> sysctl_cpus(FunctionRef<Index, const char*> value_of) {
  std::vector<LogicalCpu> cpus;
  // Level 0 is the fastest. macOS 11 has no levels.
  const Index levels = value_of("hw.nperflevels");
  for (Index level = 0; level < max<Index>(levels, 1); ++level) {
    const std::string prefix = levels > 0 ? "hw.perflevel" + std::to_string(level) + "." : "hw.";
    const auto count = [&](const char* name) { return int(value_of((prefix + name).c_str())); };
    const int threads = count("logicalcpu");
    const int per_core = max(threads / max(count("physicalcpu"), 1), 1);
    const int listed = max(count("cpusperl3"), count("cpusperl2"));
    const int per_cache = listed > 0 ? listed : threads;
    const int first = static_cast<int>(cpus.size());
    for (int index = 0; index < threads; ++index)
      cpus.push_back({.id = first + index,
                      .core = first + index / per_core,
                      .cache = first + index / per_cache,
                      .speed = std::pow(slower_class_speed, double(level))});
  }
  return cpus;
}

std::vector<LogicalCpu> windows_cpus(std::span<const Byte> records) {
  namespace field = windows_record;
  std::vector<LogicalCpu> cpus;
  std::map<int, int> nodes, caches, cache_levels;  // By CPU.
  while (!records.empty()) {
    const size_t size = WindowsRecord{records}.at<uint32_t>(field::size);
    if (size == 0 || size > records.size()) break;
    const WindowsRecord record{records.first(size)};
    records = records.subspan(size);
    const uint32_t relation = record.at<uint32_t>(0);
    if (relation == field::core) {
      // A higher class is faster.
      const double speed = std::pow(slower_class_speed, -record.at<uint8_t>(field::core_class));
      const std::vector<int> ids = record.cpus(field::masks);
      for (const int id : ids) cpus.push_back({.id = id, .core = ids.front(), .speed = speed});
    } else if (relation == field::node) {
      for (const int id : record.cpus(field::masks))
        nodes[id] = static_cast<int>(record.at<uint32_t>(field::node_number));
    } else if (relation == field::cache &&
               record.at<uint32_t>(field::cache_type) != field::instruction_cache) {
      const int level = record.at<uint8_t>(field::cache_level);
      int first = -1;
      for (const int id : record.cpus(field::cache_masks)) {
        // A thread's affinity cannot span processor groups, so a cache that does counts as several.
        if (first < 0 || id / 64 != first / 64) first = id;
        if (level <= cache_levels[id]) continue;
        cache_levels[id] = level;
        caches[id] = first;
      }
    }
  }
  for (LogicalCpu& cpu : cpus) {
    cpu.node = nodes[cpu.id];
    cpu.cache = caches.emplace(cpu.id, -1).first->second;
  }
  return cpus;
}

}  // namespace gemmkit::runtime
