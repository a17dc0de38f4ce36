// What the processor says about itself. The decoding is pure, so tests can describe any CPU.
#pragma once

#include "core/machine.h"

namespace gemmkit::runtime {

struct CpuidLeaf {
  uint32_t eax = 0, ebx = 0, ecx = 0, edx = 0;
};

class X86 {
 public:
  virtual CpuidLeaf cpuid(uint32_t leaf, uint32_t subleaf) const = 0;
  virtual uint64_t xcr0() const = 0;  // Faults unless CPUID reports OSXSAVE.

  // Darwin leaves AVX-512's state out of XCR0 until a thread first uses it.
  virtual bool enables_avx512_on_use() const = 0;

 protected:
  ~X86() = default;
};

CpuFeatures features_of(const X86& cpu);
CpuModel model_of(const X86& cpu);
Caches caches_of(const X86& cpu);  // Unknown on a hybrid CPU, whose cores give different answers.
// `release` is the kernel's, as in "21.3.0".
bool darwin_keeps_avx512_state(const char* release);
// Linux's AT_HWCAP and AT_HWCAP2 on AArch64.
CpuFeatures features_from_hwcap(uint64_t hwcap, uint64_t hwcap2);

// Features that gain nothing on this CPU, so that only GEMMKIT_REQUIRE_ISA chooses a backend for
// them. Before the M4, Apple's cores multiply bytes more slowly by SMMLA than by SDOT.
constexpr CpuFeatures slow_features(CpuFeatures features, Vendor vendor) {
  return vendor == Vendor::apple && !(features & cpu_feature::sme) ? cpu_feature::neon_i8mm : 0;
}

// Notes a data or unified cache.
inline void record_cache(Caches& caches, Index level, Index bytes) {
  if (level == 1) caches.l1d = bytes;
  if (level == 2) caches.l2 = bytes;
  if (level == 3) caches.l3 = bytes;
}

constexpr bool supports(CpuFeatures features, const Backend& backend) {
  return (backend.needs & ~features) == 0;
}

// In a freestanding build, these go by CPUID or else by what the compiler was told to assume.
CpuFeatures detect_features();
CpuModel detect_model();  // Only of x86-64.
Caches detect_caches();

CpuidLeaf this_cpuid(uint32_t leaf);  // Zeros past the last leaf. Only on x86-64.

}  // namespace gemmkit::runtime
