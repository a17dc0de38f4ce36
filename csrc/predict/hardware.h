// A processor as the time model sees it. It need not be the one that this code runs on.
#pragma once

#include "core/machine.h"

namespace gemmkit::predict {

// Rates are those of one core unless they say otherwise, and a vector is the backend's.
struct Hardware {
  Machine machine;
  int cores = 1;
  int cores_per_l3 = 1;  // That share one cache of `machine.caches.l3` bytes.
  double ghz = 0;
  double fma_per_cycle = 0, fma_latency = 0, loads_per_cycle = 0;
  double l2_gbps = 0, l3_gbps = 0, memory_gbps = 0;  // Of reading.
  double total_memory_gbps = 0;                      // Of all cores together.
  double handoff_ns = 0;  // To give work to a spinning thread and to learn that it is done.
};

// Every x86-64 and AArch64 backend as an outline. A Plan made for one of these must never be run.
extern const Backend outlines[];
extern const int outline_count;

// The backend of this build with that name, or else its outline, or null.
const Backend* find_backend(const char* name);

// Built-in descriptions of common servers, one socket each.
struct Server {
  const char *name, *isa;
  CpuModel model;
  Hardware without_backend;
};
extern const Server servers[];
extern const int server_count;
Hardware hardware_of(const Server& server);

// A description names no model of CPU. It takes the profile of `host` or of a built-in server if
// it has their ISA and caches, and else a default. The backend is null for an unknown ISA.
Machine described_machine(const char* isa, const Caches& caches, bool near_l3,
                          const Machine* host = nullptr);

struct HardwareRate {
  const char* name;
  double Hardware::* value;
  // Wide enough for any processor, and narrow enough to catch a wrong unit.
  double lowest, highest;
};
inline constexpr HardwareRate hardware_rates[] = {
    {"ghz", &Hardware::ghz, 0.01, 100},
    {"fma_per_cycle", &Hardware::fma_per_cycle, 0.01, 16},
    {"fma_latency", &Hardware::fma_latency, 1, 64},
    {"loads_per_cycle", &Hardware::loads_per_cycle, 0.01, 16},
    {"l2_gbps", &Hardware::l2_gbps, 0.01, 1e4},
    {"l3_gbps", &Hardware::l3_gbps, 0.01, 1e4},
    {"memory_gbps", &Hardware::memory_gbps, 0.01, 1e4},
    {"total_memory_gbps", &Hardware::total_memory_gbps, 0.01, 1e5},
    {"handoff_ns", &Hardware::handoff_ns, 1, 1e7},
};

inline constexpr int max_cores = 65536;
inline constexpr Index smallest_cache = 1024, largest_cache = Index{1} << 40;

inline bool is_plausible(const Hardware& hardware) {
  const auto within = [](auto x, auto lowest, auto highest) { return x >= lowest && x <= highest; };
  for (const HardwareRate& rate : hardware_rates)
    if (!within(hardware.*rate.value, rate.lowest, rate.highest)) return false;
  const Caches& caches = hardware.machine.caches;
  const Index sizes[] = {caches.l1d, caches.l2, caches.l3};
  for (const Index bytes : sizes)
    if (bytes && !within(bytes, smallest_cache, largest_cache)) return false;
  return hardware.machine.backend && within(hardware.cores, 1, max_cores) &&
         within(hardware.cores_per_l3, 1, max_cores);
}

}  // namespace gemmkit::predict
