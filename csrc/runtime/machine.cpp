#include "runtime/machine.h"

#include <cstdio>
#include <cstdlib>

#include "runtime/once.h"
#include "runtime/os.h"
#include "runtime/text.h"

#if defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace gemmkit::runtime {
namespace {

std::string reported_name() {
#if defined(__x86_64__)
  const CpuidLeaf brand[4] = {this_cpuid(0x80000002), this_cpuid(0x80000003),
                              this_cpuid(0x80000004)};
  const CpuModel cpu = detect_model();
  return reinterpret_cast<const char*>(brand) + (" family " + std::to_string(cpu.family)) +
         " model " + std::to_string(cpu.model);
#elif defined(__APPLE__)
  char brand[128] = {};
  size_t size = sizeof brand - 1;
  sysctlbyname("machdep.cpu.brand_string", brand, &size, nullptr, 0);
  return brand;
#else
  std::ifstream file("/proc/cpuinfo");
  std::string name;
  for (std::string line; std::getline(file, line) && !(line.empty() && !name.empty());)
    if (line.starts_with("CPU implementer") || line.starts_with("CPU part")) name += line.substr(3);
  return name;
#endif
}

struct ExaminedMachine {
  Machine machine;
  CpuFeatures features;
  std::string error;
  std::vector<CoreGroup> groups{};
};

struct StampedTopology {
  uint64_t stamp;
  Topology topology;
};

StampedTopology read_topology() {
  const uint64_t stamp = os::affinity_stamp();
  std::vector<LogicalCpu> cpus = os::describe_cpus();
  if (cpus.empty())
    for (int id = os::allowed_cpus() - 1; id >= 0; --id) cpus.push_back({.id = id, .core = id});
  return {stamp, Topology(std::move(cpus))};
}

std::string unknown_cpu_error(const std::string& name) {
  return "GEMMKIT_CPU_PROFILE='" + name +
         "' is no CPU that gemmkit knows. Use 'generic', or what info()['cpu_profile'] shows on a "
         "machine without this variable.";
}

ExaminedMachine examine_host() {
  const CpuFeatures features = detect_features();
#if defined(__aarch64__)
  const CpuModel model = arm_model_of(cpu_name());
#else
  const CpuModel model = detect_model();
#endif
  const BackendChoice choice =
      choose_backend({backends, static_cast<size_t>(backend_count)}, features,
                     std::getenv("GEMMKIT_REQUIRE_ISA"), slow_features(features, model.vendor));
  Caches caches = detect_caches();
  caches.cpus = usable_cpus();
  if (!choice.backend) return {{.caches = caches}, features, choice.error};
  const char* const given = std::getenv("GEMMKIT_CPU_PROFILE");
  const std::string name(trim(given ? given : ""));
  const Cpu* cpu = name.empty() ? &cpu_of(model) : cpu_named(name.c_str());
  if (!cpu) return {{.caches = caches}, features, unknown_cpu_error(name)};
  const Topology topology = current_topology();
  const Machine machine{choice.backend, caches, *cpu, topology.cores_within(caches.cpus)};
  return {machine, features, {}, topology.groups_within(caches.cpus)};
}

constinit Once<ExaminedMachine> host;
constinit Once<StampedTopology> first_topology;  // A large machine's takes milliseconds to read.

}  // namespace

BackendChoice choose_backend(std::span<const Backend> candidates, CpuFeatures features,
                             const char* required, CpuFeatures slow) {
  const std::string name(trim(required ? required : ""));
  const Backend *best = nullptr, *named = nullptr;
  std::string available;
  for (const Backend& backend : candidates) {
    if (upper_case(backend.name) == upper_case(name)) named = &backend;
    if (!supports(features, backend)) continue;
    (available += best ? ", " : "") += backend.name;
    if (!(backend.needs & slow)) best = &backend;
  }
  if (name.empty()) return {best, {}};
  if (named && supports(features, *named)) return {named, {}};
  const char* fault = named ? "is not supported by this CPU and operating system"
                            : "is not an ISA of this build of gemmkit";
  return {nullptr,
          "GEMMKIT_REQUIRE_ISA='" + name + "' " + fault + ". Available here: " + available + "."};
}

const Machine& machine() { return host.get(examine_host).machine; }

const char* machine_error() {
  const ExaminedMachine& examined = host.get(examine_host);
  return examined.machine.backend ? nullptr : examined.error.c_str();
}

CpuFeatures cpu_features() { return host.get(examine_host).features; }

int usable_cpus() {
  return static_cast<int>(min<Index>(os::allowed_cpus(), os::cgroup_cpu_limit("")));
}

int usable_cores() { return current_topology().cores_within(usable_cpus()).count; }

Topology current_topology() {
  const StampedTopology& first = first_topology.get(read_topology);
  return first.stamp == os::affinity_stamp() ? first.topology : read_topology().topology;
}

const std::vector<CoreGroup>& core_groups() { return host.get(examine_host).groups; }

std::string cpu_name() {
  std::string name = reported_name();
  for (char& c : name)
    if (c < ' ' || c > '~' || std::string_view(",;:#=|\"'").find(c) != name.npos) c = ' ';
  name = with_single_spaces(name);
  return name.empty() ? "unknown" : name;
}

CpuModel arm_model_of(const std::string& name) {
  enum Implementer : unsigned { arm = 0x41, apple = 0x61 };
  unsigned maker = name.starts_with("Apple") ? apple : Implementer{}, part = 0;
  std::sscanf(name.c_str(), "implementer %x part %x", &maker, &part);
  return {maker == arm ? Vendor::arm : maker == apple ? Vendor::apple : Vendor::other, 0, part};
}

}  // namespace gemmkit::runtime
