#include "runtime/cpu.h"

#include "core/words.h"

#if __STDC_HOSTED__
#include "runtime/os.h"
#endif
#if __STDC_HOSTED__ && defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace gemmkit::runtime {
namespace {

template <int Count>
constexpr bool has(uint64_t word, const int (&bits)[Count]) {
  for (int bit : bits)
    if (!(word >> bit & 1)) return false;
  return true;
}

// Intel answers a leaf past the last with the last one's values, not with zeros.
CpuidLeaf read_leaf(const X86& cpu, uint32_t leaf, uint32_t subleaf = 0) {
  const uint32_t last = cpu.cpuid(leaf & 0x80000000, 0).eax;
  return leaf <= last ? cpu.cpuid(leaf, subleaf) : CpuidLeaf{};
}

Caches enumerate_caches(const X86& cpu, uint32_t leaf) {
  constexpr uint32_t end_of_list = 0, instructions = 2, max_caches = 16;
  Caches caches;
  for (uint32_t index = 0; index < max_caches; ++index) {
    const CpuidLeaf cache = read_leaf(cpu, leaf, index);
    const uint32_t type = cache.eax & 31;
    if (type == end_of_list) break;
    const Index ways = (cache.ebx >> 22) + 1, partitions = (cache.ebx >> 12 & 1023) + 1;
    const Index line = (cache.ebx & 4095) + 1, sets = Index{cache.ecx} + 1;
    if (type != instructions)
      record_cache(caches, cache.eax >> 5 & 7, saturating_product(ways * partitions * line, sets));
  }
  return caches;
}

#if defined(__x86_64__)
class ThisCpu final : public X86 {
  CpuidLeaf cpuid(uint32_t leaf, uint32_t subleaf) const override {
    CpuidLeaf r;
    asm("cpuid" : "=a"(r.eax), "=b"(r.ebx), "=c"(r.ecx), "=d"(r.edx) : "a"(leaf), "c"(subleaf));
    return r;
  }
  uint64_t xcr0() const override {
    uint32_t low, high;
    asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return uint64_t{high} << 32 | low;
  }
  bool enables_avx512_on_use() const override {
#if __STDC_HOSTED__ && defined(__APPLE__)
    int has_avx512 = 0;
    char release[64] = {};
    size_t sizes[] = {sizeof has_avx512, sizeof release - 1};
    sysctlbyname("hw.optional.avx512f", &has_avx512, &sizes[0], nullptr, 0);
    sysctlbyname("kern.osrelease", release, &sizes[1], nullptr, 0);
    return has_avx512 && darwin_keeps_avx512_state(release);
#else
    return false;
#endif
  }
};
#endif

}  // namespace

CpuFeatures features_of(const X86& cpu) {
  enum Leaf1Ecx { fma = 12, osxsave = 27, avx = 28, f16c = 29 };
  enum Leaf7Ebx { avx2 = 5, avx512f = 16, avx512dq = 17, avx512bw = 30, avx512vl = 31 };
  enum Leaf7Ecx { avx512_vnni = 11 };
  enum Leaf7Subleaf1Eax { avx_vnni = 4, avx512_bf16 = 5 };
  enum SavedState { xmm = 1, ymm = 2, masks = 5, zmm_upper_halves = 6, zmm_16_to_31 = 7 };

  if (!has(read_leaf(cpu, 1).ecx, {fma, osxsave, avx, f16c})) return 0;
  const uint64_t saved = cpu.xcr0();
  const CpuidLeaf leaf7 = read_leaf(cpu, 7);
  if (!has(saved, {xmm, ymm}) || !has(leaf7.ebx, {avx2})) return 0;

  CpuFeatures features = cpu_feature::avx2;
  const uint32_t subleaf1 = leaf7.eax >= 1 ? read_leaf(cpu, 7, 1).eax : 0;
  if (has(subleaf1, {avx_vnni})) features |= cpu_feature::avx_vnni;
  if ((has(saved, {masks, zmm_upper_halves, zmm_16_to_31}) || cpu.enables_avx512_on_use()) &&
      has(leaf7.ebx, {avx512f, avx512dq, avx512bw, avx512vl})) {
    features |= cpu_feature::avx512;
    if (has(leaf7.ecx, {avx512_vnni})) features |= cpu_feature::avx512_vnni;
    if (has(subleaf1, {avx512_bf16})) features |= cpu_feature::avx512_bf16;
  }
  return features;
}

// Before 21.3 (macOS 12.2), the return from a signal handler could clobber the mask registers.
bool darwin_keeps_avx512_state(const char* release) {
  Token rest(release);
  const Index major = rest.take('.').number(), minor = rest.take('.').number();
  return major > 21 || (major == 21 && minor >= 3);
}

CpuModel model_of(const X86& cpu) {
  const CpuidLeaf first = cpu.cpuid(0, 0);
  const uint32_t letters[] = {first.ebx, first.edx, first.ecx, 0};
  const Token maker(reinterpret_cast<const char*>(letters));
  const uint32_t signature = read_leaf(cpu, 1).eax;
  // Hygon's cores are AMD's Zen.
  const bool is_amd = maker.is("AuthenticAMD") || maker.is("HygonGenuine");
  return {is_amd                     ? Vendor::amd
          : maker.is("GenuineIntel") ? Vendor::intel
                                     : Vendor::other,
          (signature >> 8 & 15) + (signature >> 20 & 255),
          (signature >> 4 & 15) | (signature >> 12 & 0xf0)};
}

Caches caches_of(const X86& cpu) {
  enum Leaf7Edx { hybrid = 15 };
  if (has(read_leaf(cpu, 7).edx, {hybrid})) return {};
  constexpr uint32_t lists[] = {4, 0x8000001d};  // Intel's and AMD's.
  for (const uint32_t leaf : lists)
    if (const Caches caches = enumerate_caches(cpu, leaf); caches.l1d) return caches;
  // An older virtual machine has only AMD's first leaves, which count in KiB and 512 KiB.
  const CpuidLeaf l1 = read_leaf(cpu, 0x80000005), outer = read_leaf(cpu, 0x80000006);
  return {Index{l1.ecx >> 24} << 10, Index{outer.ecx >> 16} << 10, Index{outer.edx >> 18} << 19};
}

CpuFeatures features_from_hwcap(uint64_t hwcap, uint64_t hwcap2) {
  enum Hwcap { asimd = 1, asimd_dot = 20 };
  enum Hwcap2 { i8mm = 13, sme = 23, sme_f64f64 = 25, sme_f32f32 = 29 };
  if (!has(hwcap, {asimd})) return 0;
  CpuFeatures features = cpu_feature::neon;
  if (has(hwcap, {asimd_dot})) features |= cpu_feature::neon_dot;
  if (has(hwcap2, {i8mm})) features |= cpu_feature::neon_i8mm;
  if (has(hwcap2, {sme, sme_f32f32})) features |= cpu_feature::sme;
  if (has(hwcap2, {sme, sme_f64f64})) features |= cpu_feature::sme_f64;
  return features;
}

CpuFeatures detect_features() {
#if defined(__x86_64__)
  return features_of(ThisCpu{});
#elif __STDC_HOSTED__
  return os::arm_features();
#elif defined(__ARM_FEATURE_DOTPROD) && defined(__ARM_FEATURE_MATMUL_INT8) && !defined(__APPLE__)
  return cpu_feature::neon | cpu_feature::neon_dot | cpu_feature::neon_i8mm;
#elif defined(__ARM_FEATURE_DOTPROD)
  return cpu_feature::neon | cpu_feature::neon_dot;
#elif defined(__aarch64__)
  return cpu_feature::neon;
#else
  return 0;
#endif
}

#if defined(__x86_64__)
CpuidLeaf this_cpuid(uint32_t leaf) { return read_leaf(ThisCpu{}, leaf); }
CpuModel detect_model() { return model_of(ThisCpu{}); }
#else
CpuModel detect_model() { return {}; }
#endif

// The operating system describes its first CPU, whichever one this thread is on.
Caches detect_caches() {
#if defined(__x86_64__)
  if (const Caches caches = caches_of(ThisCpu{}); caches.l1d) return caches;
#endif
#if __STDC_HOSTED__
  return os::caches();
#else
  return {};
#endif
}

}  // namespace gemmkit::runtime
