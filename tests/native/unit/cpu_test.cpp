#include "runtime/cpu.h"

#include <doctest/doctest.h>

#include <cstring>
#include <map>

#include "runtime/machine.h"

namespace gemmkit::runtime {
namespace {

using namespace cpu_feature;

// By default, a CPU with every feature and an operating system that saves them all.
struct MockCpu final : X86 {
  std::map<std::pair<uint32_t, uint32_t>, CpuidLeaf> leaves = {
      {{0, 0}, {.eax = 0x20}},
      {{1, 0}, {.ecx = 0x38001000}},
      {{7, 0}, {.eax = 1, .ebx = 0xc0030020, .ecx = 0x800}},
      {{7, 1}, {.eax = 0x30}},
      {{0x80000000, 0}, {.eax = 0x80000008}}};
  uint64_t saved = 0xe7;
  bool is_darwin = false;

  void identify(const char* vendor, uint32_t signature) {
    for (uint32_t* part : {&leaf(0).ebx, &leaf(0).edx, &leaf(0).ecx}) {
      std::memcpy(part, vendor, 4);
      vendor += 4;
    }
    leaf(1).eax = signature;
  }

  CpuidLeaf& leaf(uint32_t number, uint32_t subleaf = 0) { return leaves[{number, subleaf}]; }
  CpuidLeaf cpuid(uint32_t number, uint32_t subleaf) const override {
    const auto found = leaves.find({number, subleaf});
    return found == leaves.end() ? CpuidLeaf{} : found->second;
  }
  uint64_t xcr0() const override {
    CHECK_MESSAGE((cpuid(1, 0).ecx >> 27 & 1), "XGETBV would fault");
    return saved;
  }
  bool enables_avx512_on_use() const override { return is_darwin; }
};

std::string profile_name(const CpuModel& model) { return cpu_of(model).name; }

constexpr CpuFeatures up_to_256_bits = avx2 | avx_vnni;
constexpr CpuFeatures everything = up_to_256_bits | avx512 | avx512_vnni | avx512_bf16;

TEST_CASE("a feature needs the operating system to save its registers") {
  MockCpu cpu;
  CHECK(features_of(cpu) == everything);
  for (uint64_t saved : {0x07, 0x27, 0x67, 0xc7}) {
    cpu.saved = saved;
    CHECK(features_of(cpu) == up_to_256_bits);
  }
  cpu.saved = 0xe3;
  CHECK(features_of(cpu) == 0);
}

TEST_CASE("Darwin has AVX-512 before XCR0 shows it") {
  MockCpu cpu;
  cpu.is_darwin = true;
  cpu.saved = 0x07;
  CHECK(features_of(cpu) == everything);
  cpu.leaf(7).ebx = 0x20;
  CHECK(features_of(cpu) == up_to_256_bits);
  cpu.saved = 0x03;
  CHECK(features_of(cpu) == 0);
  for (const char* release : {"21.3.0", "21.10.0", "22.0.0", "100.1"})
    CHECK(darwin_keeps_avx512_state(release));
  for (const char* release : {"21.2.0", "20.6.0", "9.8.0", "21", ""})
    CHECK(!darwin_keeps_avx512_state(release));
}

TEST_CASE("a feature needs every one of its CPUID bits") {
  for (int bit : {12, 27, 28, 29}) {
    MockCpu cpu;
    cpu.leaf(1).ecx ^= 1u << bit;
    CHECK(features_of(cpu) == 0);
  }
  for (int bit : {5, 16, 17, 30, 31}) {
    MockCpu cpu;
    cpu.leaf(7).ebx ^= 1u << bit;
    CHECK(features_of(cpu) == (bit == 5 ? 0 : up_to_256_bits));
  }
  MockCpu cpu;
  cpu.leaf(7).ecx = 0;
  cpu.leaf(7, 1).eax = 0x10;
  CHECK(features_of(cpu) == (up_to_256_bits | avx512));
}

TEST_CASE("leaves past the last are not believed") {
  MockCpu cpu;
  cpu.leaf(7).eax = 0;
  CHECK(features_of(cpu) == (avx2 | avx512 | avx512_vnni));
  cpu.leaf(0).eax = 6;
  CHECK(features_of(cpu) == 0);
}

TEST_CASE("caches come from Intel's leaf or AMD's") {
  for (uint32_t leaf : {4u, 0x8000001du}) {
    MockCpu cpu;
    CHECK(caches_of(cpu).l1d == 0);
    cpu.leaf(0x80000000).eax = 0x80000020;
    cpu.leaf(leaf, 0) = {0x121, 0x02c0003f, 63};
    cpu.leaf(leaf, 1) = {0x122, 0x01c0003f, 63};
    cpu.leaf(leaf, 2) = {0x143, 0x04c0003f, 1023};
    cpu.leaf(leaf, 3) = {0x163, 0x02c0003f, 65535};
    const Caches caches = caches_of(cpu);
    CHECK(caches.l1d == 48 << 10);
    CHECK(caches.l2 == 1280 << 10);
    CHECK(caches.l3 == 48 << 20);
  }
}

TEST_CASE("an older virtual machine has only AMD's first leaves for its caches") {
  MockCpu cpu;
  cpu.leaf(0x80000005).ecx = 0x20080140;
  cpu.leaf(0x80000006) = {.ecx = 0x02006140, .edx = 0x01009140};
  const Caches caches = caches_of(cpu);
  CHECK(caches.l1d == 32 << 10);
  CHECK(caches.l2 == 512 << 10);
  CHECK(caches.l3 == 32 << 20);
}

TEST_CASE("no core speaks for the caches of a hybrid CPU") {
  for (const uint32_t l1_ways : {12, 8}) {  // Alder Lake's two kinds of core.
    MockCpu cpu;
    cpu.leaf(4, 0) = {0x121, (l1_ways - 1) << 22 | 0x3f, 63};
    cpu.leaf(4, 1) = {0x143, 0x03c0003f, 2047};
    CHECK(caches_of(cpu).l1d == l1_ways << 12);
    cpu.leaf(7).edx = 1 << 15;
    CHECK(caches_of(cpu).l1d == 0);
    CHECK(caches_of(cpu).l2 == 0);
  }
}

TEST_CASE("the profile comes from the vendor and the model, whichever leaf has the caches") {
  struct Row {
    const char* vendor;
    uint32_t signature;
    std::string profile;
  };
  const Row rows[] = {{"AuthenticAMD", 0x00800f12, "zen2"},     // Naples
                      {"AuthenticAMD", 0x00830f10, "zen2"},     // Rome
                      {"AuthenticAMD", 0x00a00f11, "zen3"},     // Milan
                      {"AuthenticAMD", 0x00a20f10, "zen3"},     // Vermeer
                      {"AuthenticAMD", 0x00a10f11, "zen4"},     // Genoa
                      {"AuthenticAMD", 0x00a60f12, "zen4"},     // Raphael
                      {"AuthenticAMD", 0x00b00f21, "zen5"},     // Turin
                      {"AuthenticAMD", 0x00060fb1, "generic"},  // QEMU's own model
                      {"HygonGenuine", 0x00900f01, "zen2"},
                      {"GenuineIntel", 0x000606a6, "xeon"},   // Ice Lake
                      {"GenuineIntel", 0x000806f8, "xeon"},   // Sapphire Rapids
                      {"GenuineIntel", 0x00090672, "intel"},  // Alder Lake
                      {"CentaurHauls", 0x000606a6, "generic"}};
  for (const Row& row : rows)
    for (const uint32_t leaf : {4u, 0x8000001du}) {
      CAPTURE(row.signature);
      MockCpu cpu;
      cpu.identify(row.vendor, row.signature);
      cpu.leaf(0x80000000).eax = 0x80000020;
      cpu.leaf(leaf, 0) = {0x121, 0x02c0003f, 63};
      CHECK(profile_name(model_of(cpu)) == row.profile);
    }
}

TEST_CASE("an Arm CPU's profile comes from its name") {
  const auto of = [](const char* name) { return profile_name(arm_model_of(name)); };
  CHECK(of("implementer 0x41 part 0xd0c") == "neoverse-n");
  CHECK(of("implementer 0x41 part 0xd4f") == "neoverse-v");
  CHECK(of("implementer 0x41 part 0xd08") == "generic");  // Cortex-A72
  CHECK(of("implementer 0x48 part 0xd40") == "generic");
  CHECK(of("implementer 0x61 part 0x022") == "apple");
  CHECK(of("Apple M2 Pro") == "apple");
  CHECK(of("unknown") == "generic");
}

TEST_CASE("Arm features") {
  constexpr CpuFeatures graviton3 = neon | neon_dot | neon_i8mm;
  CHECK(features_from_hwcap(0x1, 0) == 0);
  CHECK(features_from_hwcap(0xff, 0) == neon);
  CHECK(features_from_hwcap(0x1000ff, 0) == (neon | neon_dot));
  CHECK(features_from_hwcap(0x1000ff, 0x200) == (neon | neon_dot));  // That is SVE's i8mm.
  CHECK(features_from_hwcap(0x1000ff, 0x2000) == graviton3);
  CHECK(features_from_hwcap(0x1000ff, 0x20802000) == (graviton3 | sme));
  CHECK(features_from_hwcap(0x1000ff, 0x22802000) == (graviton3 | sme | sme_f64));
}

TEST_CASE("an M2 takes the backend with SMMLA only on request") {
  constexpr CpuFeatures m2 = neon | neon_dot | neon_i8mm;
  constexpr Backend arm[] = {{"neondot", neon | neon_dot, nullptr}, {"neoni8mm", m2, nullptr}};
  const auto chosen = [&](Vendor vendor, const char* required) {
    return choose_backend(arm, m2, required, slow_features(m2, vendor)).backend;
  };
  CHECK(chosen(Vendor::apple, nullptr) == &arm[0]);
  CHECK(chosen(Vendor::apple, "neoni8mm") == &arm[1]);
  CHECK(chosen(Vendor::arm, nullptr) == &arm[1]);
  CHECK(slow_features(m2 | sme, Vendor::apple) == 0);
}

constexpr Backend candidates[] = {
    {"scalar", 0, nullptr}, {"avx2", avx2, nullptr}, {"avx512", avx2 | avx512, nullptr}};

TEST_CASE("the last supported backend is chosen, unless one is required") {
  CHECK(choose_backend(candidates, everything, nullptr).backend == &candidates[2]);
  CHECK(choose_backend(candidates, up_to_256_bits, "").backend == &candidates[1]);
  CHECK(choose_backend(candidates, 0, nullptr).backend == &candidates[0]);
  CHECK(choose_backend(candidates, everything, " AvX2 ").backend == &candidates[1]);
}

TEST_CASE("a required backend never falls back") {
  const BackendChoice unsupported = choose_backend(candidates, avx2, "AVX512");
  CHECK(unsupported.backend == nullptr);
  CHECK(unsupported.error ==
        "GEMMKIT_REQUIRE_ISA='AVX512' is not supported by this CPU and operating system. "
        "Available here: scalar, avx2.");
  const BackendChoice unknown = choose_backend(candidates, avx2, "avx");
  CHECK(unknown.backend == nullptr);
  CHECK(unknown.error ==
        "GEMMKIT_REQUIRE_ISA='avx' is not an ISA of this build of gemmkit. "
        "Available here: scalar, avx2.");
}

}  // namespace
}  // namespace gemmkit::runtime
