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

struct CpuProfile;
extern const CpuProfile generic_profile;

struct Machine {
  const Backend* backend = nullptr;
  Caches caches;
  const CpuProfile* profile = &generic_profile;
  Cores cores{};
};

}  // namespace gemmkit
