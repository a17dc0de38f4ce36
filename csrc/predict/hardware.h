// Descriptions of machines for the cost model. They need not be the one that this code runs on.
#pragma once

#include "core/machine.h"

namespace gemmkit::predict {

// Every x86-64 and AArch64 backend as an outline. A Plan made for one of these must never be run.
extern const Backend outlines[];
extern const int outline_count;

// The backend of this build with that name, or else its outline, or null.
const Backend* find_backend(const char* name);

// Built-in descriptions of common machines.
struct KnownMachine {
  const char *name, *isa, *cpu;
  Index l1d_kib, l2_kib, l3_kib;
  Cores cores;
  double ghz, total_memory_gbps;  // In place of those of its row in plan/cpus.cpp.
};
extern const KnownMachine known_machines[];
extern const int known_machine_count;
Machine machine_of(const KnownMachine& known);

// A description counts the backend's vectors, whatever those of the CPU are.
Cpu as_described(const Machine& machine);

// Its backend is null for an unknown ISA.
Machine described_machine(const char* isa, const Caches& caches, const Cpu& cpu,
                          const Cores& cores);

struct CpuQuantity {
  const char* name;
  double Cpu::* value;
  // Wide enough for any processor, and narrow enough to catch a wrong unit.
  double lowest, highest;
};
inline constexpr CpuQuantity cpu_quantities[] = {
    {"ghz", &Cpu::ghz, 0.01, 100},
    {"fma_per_cycle", &Cpu::fma_per_cycle, 0.01, 16},
    {"fma_latency", &Cpu::fma_latency, 1, 64},
    {"loads_per_cycle", &Cpu::loads_per_cycle, 0.01, 16},
    {"l2_gbps", &Cpu::l2_gbps, 0.01, 1e4},
    {"l3_gbps", &Cpu::l3_gbps, 0.01, 1e4},
    {"memory_gbps", &Cpu::memory_gbps, 0.01, 1e4},
    {"total_memory_gbps", &Cpu::total_memory_gbps, 0.01, 1e5},
    {"l3_latency_ns", &Cpu::l3_latency_ns, 1, 1e4},
    {"memory_latency_ns", &Cpu::memory_latency_ns, 1, 1e5},
    {"handoff_ns", &Cpu::handoff_ns, 1, 1e7},
    {"wake_ns", &Cpu::wake_ns, 1, 1e9},
};

inline constexpr int max_cores = 65536;
inline constexpr double slowest_core = 0.01;
inline constexpr Index smallest_cache = 1024, largest_cache = Index{1} << 40;

bool is_plausible(const Machine& machine);

}  // namespace gemmkit::predict
