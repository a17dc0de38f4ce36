// The processor as the planner sees it.
#pragma once

#include "core/types.h"

namespace gemmkit {

// A bit is set only if the CPU has the instructions and the operating system saves their state.
using CpuFeatures = uint32_t;
namespace cpu_feature {
inline constexpr CpuFeatures avx2 = 1 << 0;  // With FMA and F16C.
inline constexpr CpuFeatures avx_vnni = 1 << 1;
inline constexpr CpuFeatures avx512 = 1 << 2;  // F, BW, DQ and VL.
inline constexpr CpuFeatures avx512_vnni = 1 << 3;
inline constexpr CpuFeatures avx512_bf16 = 1 << 4;
inline constexpr CpuFeatures neon = 1 << 5;
inline constexpr CpuFeatures neon_dot = 1 << 6;
inline constexpr CpuFeatures neon_i8mm = 1 << 7;
inline constexpr CpuFeatures sme = 1 << 8;
inline constexpr CpuFeatures sme_f64 = 1 << 9;
}  // namespace cpu_feature

enum class Vendor : uint8_t { other, intel, amd, arm, apple };

// The numbers that CPUID displays; on Arm, `model` is the part number.
struct CpuModel {
  Vendor vendor = Vendor::other;
  uint32_t family = 0, model = 0;
};

// In bytes, as reported: 0 when unknown. The planner bounds them.
struct Caches {
  Index l1d = 0, l2 = 0, l3 = 0;
  int cpus = 0;  // How many the process may use, each with such caches.

  // A virtual machine may report no size.
  Caches or_typical() const {
    return {l1d ? l1d : 32 << 10, l2 ? l2 : 512 << 10, l3 ? l3 : 8 << 20, cpus};
  }
};

// The cores that the process may use, as the planner sees them. A group shares one last cache.
struct Cores {
  int count = 0;          // 0 if unknown.
  int per_group = 0;      // In the largest group; 0 if all share one cache.
  int slow = 0;           // Those of them that are of a slower class,
  double slow_speed = 1;  // and the speed of one of those over a fast one's.
};

struct KernelTable;
struct MatrixUnit;

struct Backend {
  const char* name;  // In lower case, as GEMMKIT_REQUIRE_ISA and info() spell it.
  CpuFeatures needs;
  const KernelTable* kernels;
  const MatrixUnit* matrix_unit = nullptr;
};

// The backends of this build, slowest first. The first needs no feature.
extern const Backend backends[];
extern const int backend_count;

// What the cost model knows of a kind of CPU. `gemmkit-shapes hardware` measures all of it. Rates
// are those of one core unless they say otherwise.
struct Cpu {
  const char* name;
  double ghz;
  double vector_bytes;  // The next two rates count such vectors. Longer ones take longer.
  double fma_per_cycle, loads_per_cycle;
  double fma_latency;                    // In cycles.
  double l2_gbps, l3_gbps, memory_gbps;  // Of reading in order.
  double total_memory_gbps;              // Of all cores together.
  double l3_latency_ns, memory_latency_ns;
  double handoff_ns;  // To give work to a spinning thread and to learn that it is done.
  double wake_ns;     // Until a sleeping thread begins to work.
};

// plan/cpus.cpp has the rows. They are compiled in: noise in a measurement would change the bits.
extern const Cpu generic_cpu;
const Cpu& cpu_of(const CpuModel& model);
const Cpu* cpu_named(const char* name);  // Null if there is none.

struct Machine {
  const Backend* backend = nullptr;
  Caches caches;
  Cpu cpu = generic_cpu;
  Cores cores{};
};

}  // namespace gemmkit
