#include "runtime/topology.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "mock_machines.h"
#include "runtime/machine.h"
#include "runtime/os.h"
#include "runtime/seating.h"

namespace gemmkit::runtime {
namespace {

using std::to_string;

// Such as "8n0c0 8n0c1": each group's cores, node and class.
std::string outline(const std::vector<CoreGroup>& groups) {
  std::string text;
  for (const CoreGroup& group : groups)
    text += (text.empty() ? "" : " ") + to_string(group.cores) + "n" + to_string(group.node) + "c" +
            to_string(group.core_class);
  return text;
}
std::string outline(const std::vector<LogicalCpu>& cpus) {
  return outline(Topology(cpus).groups());
}

std::vector<int> counts(const Topology& topology, int quota = max_threads) {
  const Cores cores = topology.cores_within(quota);
  return {cores.count, cores.per_group, cores.slow, int(100 * cores.slow_speed + 0.5)};
}

// The ids of the CPUs that have each value of a field.
std::map<int, std::vector<int>> sets_by(const mock::Chip& chip, int LogicalCpu::* field) {
  std::map<int, std::vector<int>> sets;
  for (const LogicalCpu& cpu : chip.cpus()) sets[cpu.*field].push_back(cpu.id);
  for (auto& [value, ids] : sets) std::ranges::sort(ids);
  return sets;
}

// As the kernel writes a list, such as "0-7,96-103".
std::string cpu_list(const std::vector<int>& ids) {
  std::string text;
  for (size_t first = 0, last = 0; first < ids.size(); first = ++last) {
    while (last + 1 < ids.size() && ids[last + 1] == ids[last] + 1) ++last;
    text += (first ? "," : "") + to_string(ids[first]);
    if (last > first) text += "-" + to_string(ids[last]);
  }
  return text;
}

struct MockSysfs {
  void write(const std::string& path, const std::string& text) { files[path] = text + '\n'; }
  void write_cpu(int id, const std::string& file, const std::string& text) {
    write("/sys/devices/system/cpu/cpu" + to_string(id) + "/" + file, text);
  }

  void describe(const mock::Chip& chip) {
    const auto cores = sets_by(chip, &LogicalCpu::core);
    const auto caches = sets_by(chip, &LogicalCpu::cache);
    const auto nodes = sets_by(chip, &LogicalCpu::node);
    std::vector<int> atoms;
    for (const LogicalCpu& cpu : chip.cpus()) {
      write_cpu(cpu.id, "topology/thread_siblings_list", cpu_list(cores.at(cpu.core)));
      write_cpu(cpu.id, "cache/index0/level", "2");
      write_cpu(cpu.id, "cache/index0/shared_cpu_list", cpu_list(cores.at(cpu.core)));
      write_cpu(cpu.id, "cache/index1/level", "3");
      write_cpu(cpu.id, "cache/index1/shared_cpu_list", cpu_list(caches.at(cpu.cache)));
      write_cpu(cpu.id, "cpufreq/cpuinfo_max_freq",
                to_string(1000 * chip.cluster_of(cpu).megahertz));
      if (chip.cluster_of(cpu).is_atom) atoms.push_back(cpu.id);
      all.push_back(cpu.id);
    }
    std::ranges::sort(all);
    if (!atoms.empty()) write("/sys/devices/cpu_atom/cpus", cpu_list(atoms));
    write("/sys/devices/system/node/online", "0-" + to_string(nodes.size() - 1));
    for (const auto& [node, ids] : nodes)
      write("/sys/devices/system/node/node" + to_string(node) + "/cpulist", cpu_list(ids));
  }

  Topology read(const std::vector<int>& mask) {
    return Topology(sysfs_cpus([&](const std::string& path) { return files[path]; }, mask));
  }
  Topology read() { return read(all); }

  std::map<std::string, std::string> files;
  std::vector<int> all;
};

TEST_CASE_FIXTURE(MockSysfs,
                  "Linux: an EPYC 9654 with four nodes, whole, masked and under a quota") {
  describe(mock::epyc_9654(4));
  CHECK(outline(read().groups()) ==
        "8n0c0 8n0c0 8n0c0 8n1c0 8n1c0 8n1c0 8n2c0 8n2c0 8n2c0 8n3c0 8n3c0 8n3c0");
  CHECK(cpu_list(read().groups()[1].cpus) == "8-15,104-111");
  CHECK(read().group_of(104) == 1);
  CHECK(read().group_of(192) == -1);
  CHECK(counts(read()) == std::vector{96, 8, 0, 100});
  CHECK(counts(read(), 20) == std::vector{20, 8, 0, 100});
  CHECK(counts(read(), 6) == std::vector{6, 0, 0, 100});
  CHECK(outline(read().groups_within(20)) == "8n0c0 8n0c0 4n0c0");
  CHECK(outline(read({6, 7, 24, 25, 26, 102}).groups()) == "2n0c0 3n1c0");
  CHECK(outline(read({0, 8, 16}).groups()) == "3n0c0");
}

TEST_CASE_FIXTURE(MockSysfs, "Linux: two Xeons") {
  describe(mock::two_xeons);
  CHECK(outline(read().groups()) == "56n0c0 56n1c0");
  CHECK(counts(read()) == std::vector{112, 56, 0, 100});
}

TEST_CASE_FIXTURE(MockSysfs, "Linux: sub-NUMA clustering cuts one L3 in two") {
  describe({"", {{4, 2, 0, 0, 3800}, {4, 2, 0, 1, 3800}}});
  CHECK(counts(read()) == std::vector{8, 4, 0, 100});
}

TEST_CASE_FIXTURE(MockSysfs, "Linux: Alder Lake has two classes under one L3") {
  describe(mock::alder_lake);
  CHECK(outline(read().groups()) == "8n0c0 8n0c1");
  CHECK(cpu_list(read().groups()[1].cpus) == "16-23");
  CHECK(counts(read()) == std::vector{16, 0, 8, 38});
  CHECK(counts(read(), 8) == std::vector{8, 0, 0, 100});
  CHECK(outline(read({16, 17, 18}).groups()) == "3n0c0");
  write_cpu(0, "cpufreq/cpuinfo_max_freq", "");
  CHECK(counts(read()) == std::vector{16, 0, 8, 50});
}

TEST_CASE_FIXTURE(MockSysfs,
                  "Linux: Strix Point's dense cores have a slower clock and their own L3") {
  describe(mock::strix_point);
  for (const int id : all) write_cpu(id, "cpu_capacity", "1024");
  CHECK(outline(read().groups()) == "4n0c0 8n0c1");
  CHECK(counts(read()) == std::vector{12, 8, 8, 65});
}

TEST_CASE_FIXTURE(MockSysfs, "Linux: a favoured core or die is no class of its own") {
  describe({"", {{8, 2, 0, 0, 5250}, {8, 2, 1, 0, 5750}}});
  write_cpu(3, "cpufreq/cpuinfo_max_freq", "8000000");
  CHECK(outline(read().groups()) == "8n0c0 8n0c0");
}

TEST_CASE_FIXTURE(MockSysfs, "Linux: Graviton 4, and Arm cores that differ in capacity") {
  describe(mock::graviton4);
  CHECK(counts(read()) == std::vector{96, 0, 0, 100});
  for (const int id : all) write_cpu(id, "cpu_capacity", id < 4 ? "256" : "1024");
  CHECK(outline(read().groups()) == "92n0c0 4n0c1");
  CHECK(counts(read()) == std::vector{96, 0, 4, 25});
}

TEST_CASE_FIXTURE(MockSysfs, "Linux: a virtual machine that says little, or nonsense") {
  CHECK(outline(read({0, 1, 5}).groups()) == "3n0c0");
  describe({"", {{1, 2, 0, 0, 0}, {1, 2, 1, 0, 0}, {1, 2, 2, 0, 0}}});
  CHECK(outline(read().groups()) == "3n0c0");
  for (const char* text : {"", "-", "3-1", "0-99999999999", "x", ",,"}) {
    write_cpu(0, "cache/index1/shared_cpu_list", text);
    write("/sys/devices/system/node/online", text);
    CHECK(outline(read().groups()) == "3n0c0");
  }
}

std::vector<LogicalCpu> mac(std::map<std::string, Index> values) {
  return sysctl_cpus([&](const char* name) { return values[name]; });
}

std::vector<LogicalCpu> apple_silicon(int fast, int fast_per_l2, int slow) {
  return mac({{"hw.nperflevels", 2},
              {"hw.perflevel0.physicalcpu", fast},
              {"hw.perflevel0.logicalcpu", fast},
              {"hw.perflevel0.cpusperl2", fast_per_l2},
              {"hw.perflevel1.physicalcpu", slow},
              {"hw.perflevel1.logicalcpu", slow},
              {"hw.perflevel1.cpusperl2", slow}});
}

TEST_CASE("macOS: an M4, an M4 Pro, and Intel Macs") {
  CHECK(outline(apple_silicon(4, 4, 6)) == "4n0c0 6n0c1");
  CHECK(counts(Topology(apple_silicon(4, 4, 6))) == std::vector{10, 6, 6, 50});
  CHECK(outline(apple_silicon(10, 5, 4)) == "5n0c0 5n0c0 4n0c1");
  CHECK(outline(mac({{"hw.physicalcpu", 6}, {"hw.logicalcpu", 12}})) == "6n0c0");
  CHECK(outline(mac({{"hw.nperflevels", 1},
                     {"hw.perflevel0.physicalcpu", 8},
                     {"hw.perflevel0.logicalcpu", 16},
                     {"hw.perflevel0.cpusperl2", 2},
                     {"hw.perflevel0.cpusperl3", 16}})) == "8n0c0");
  CHECK(mac({}).empty());
}

// The records of winnt.h, each with room for four masks.
struct GroupAffinity {
  uint64_t mask;
  uint16_t group, reserved[3];
};
struct CoreRecord {
  uint32_t relation = 0, size = sizeof *this;
  uint8_t flags = 0, efficiency_class, reserved[20]{};
  uint16_t count = 0;
  GroupAffinity masks[4]{};
};
struct NodeRecord {
  uint32_t relation = 1, size = sizeof *this, number;
  uint8_t reserved[18]{};
  uint16_t count = 0;
  GroupAffinity masks[4]{};
};
struct CacheRecord {
  uint32_t relation = 2, size = sizeof *this;
  uint8_t level, ways = 8;
  uint16_t line = 64;
  uint32_t bytes = 0, type = 0;
  uint8_t reserved[18]{};
  uint16_t count = 0;
  GroupAffinity masks[4]{};
};

// Windows numbers a core's threads together, and fills processor groups of equal size.
std::vector<Byte> windows_records(mock::Chip chip, int group_size, bool has_counts = true) {
  chip.has_adjacent_threads = true;
  std::vector<Byte> bytes;
  const auto add = [&](auto record, const std::vector<int>& ids) {
    for (const int id : ids) {
      const int index = id / group_size - ids.front() / group_size;
      record.masks[index].mask |= uint64_t{1} << id % group_size;
      record.masks[index].group = uint16_t(id / group_size);
      record.count = uint16_t(has_counts ? index + 1 : 0);
    }
    bytes.resize(bytes.size() + sizeof record);
    std::memcpy(&bytes[bytes.size() - sizeof record], &record, sizeof record);
  };
  const std::vector<LogicalCpu> cpus = chip.cpus();
  const double slowest = std::ranges::min(cpus, {}, &LogicalCpu::speed).speed;
  for (const auto& [cache, ids] : sets_by(chip, &LogicalCpu::cache))
    add(CacheRecord{.level = 3}, ids);
  for (const auto& [core, ids] : sets_by(chip, &LogicalCpu::core)) {
    add(CoreRecord{.efficiency_class = cpus[ids.front()].speed > slowest}, ids);
    add(CacheRecord{.level = 2}, ids);
  }
  for (const auto& [node, ids] : sets_by(chip, &LogicalCpu::node))
    add(NodeRecord{.number = uint32_t(node)}, ids);
  return bytes;
}

TEST_CASE("Windows: hybrid laptops, and servers with several processor groups") {
  CHECK(counts(Topology(windows_cpus(windows_records(mock::alder_lake, 64, false)))) ==
        std::vector{16, 0, 8, 50});
  CHECK(outline(windows_cpus(windows_records(mock::strix_point, 64))) == "4n0c0 8n0c1");
  const Topology epyc(windows_cpus(windows_records(mock::epyc_9654(), 64)));
  CHECK(counts(epyc) == std::vector{96, 8, 0, 100});
  CHECK(cpu_list(epyc.groups()[4].cpus) == "64-79");
  const Topology xeons(windows_cpus(windows_records(mock::two_xeons, 56)));
  CHECK(outline(xeons.groups()) == "28n0c0 28n0c0 28n1c0 28n1c0");
  CHECK(cpu_list(xeons.groups()[3].cpus) == "192-247");

  const std::vector<Byte> whole = windows_records(mock::m4, 64);
  for (size_t size = 0; size < whole.size(); size += 7)
    CHECK(windows_cpus(std::vector(whole.begin(), whole.begin() + size)).size() <= 10);
}

TEST_CASE("this machine's groups hold each of its CPUs") {
  const Topology topology = current_topology();
  CHECK(std::ssize(topology.cpus()) == os::allowed_cpus());
  for (const int cpu : topology.cpus()) CHECK(topology.group_of(cpu) >= 0);
  CHECK(machine().cores.count == usable_cores());
}

// The groups of every `step`-th worker.
std::vector<int> groups_of(const mock::Chip& chip, Seating seating, int count, int step) {
  const Topology topology(chip.cpus());
  std::vector<int> groups;
  for (int index = 0; index < count; ++index)
    groups.push_back(seating.seat_of(index * step, topology).group);
  return groups;
}

TEST_CASE("workers fill the caller's group, then its node, then the rest, and slow cores last") {
  CHECK(groups_of(mock::epyc_9654(4), {.home = 4}, 14, 8) ==
        std::vector{4, 5, 3, 6, 7, 8, 9, 10, 11, 0, 1, 2, 4, 5});
  CHECK(groups_of(mock::m4, {}, 11, 1) == std::vector{0, 0, 0, 0, 1, 1, 1, 1, 1, 1, -1});
  CHECK(groups_of(mock::alder_lake, {}, 4, 8) == std::vector{0, 1, 0, -1});
  CHECK(groups_of(mock::two_xeons, {.home = 1, .one_per_group = true}, 3, 1) ==
        std::vector{1, 0, -1});
}

TEST_CASE("nobody is confined on one group, on a busy machine, or to one core") {
  CHECK(groups_of(mock::graviton4, {}, 2, 1) == std::vector{-1, -1});
  CHECK(groups_of(mock::two_xeons, {.is_loose = true}, 2, 1) == std::vector{-1, -1});
  CHECK(groups_of({"", {{2, 1, 0, 0, 3000}, {1, 1, 0, 0, 1000}}}, {}, 3, 1) ==
        std::vector{0, 0, -1});
}

TEST_CASE("every group has as many workers as it has CPUs, and neighbours have adjacent numbers") {
  for (const mock::Chip& chip : mock::chips()) {
    const Topology topology(chip.cpus());
    const std::vector<CoreGroup>& groups = topology.groups();
    if (groups.size() == 1) continue;
    for (int16_t home = 0; home < std::ssize(groups) && groups[home].core_class == 0; ++home) {
      const Seating seating{home};
      std::vector<size_t> seated(groups.size());
      int faults = 0;
      for (int worker = 0; worker < std::ssize(topology.cpus()); ++worker) {
        const Seat seat = seating.seat_of(worker, topology);
        ++seated.at(seat.group);
        faults += worker < seat.first || worker >= seat.end;
        faults += seating.seat_of(seat.first, topology).group != seat.group;
      }
      for (size_t group = 0; group < groups.size(); ++group)
        faults += seated[group] != groups[group].cpus.size();
      CHECK_MESSAGE(faults == 0, doctest::String(chip.name));
    }
  }
}

}  // namespace
}  // namespace gemmkit::runtime
