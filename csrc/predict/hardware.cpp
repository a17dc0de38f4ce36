#include "predict/hardware.h"

#include "core/code_kernels.h"
#include "core/outline.h"
#include "core/words.h"
#include "plan/cpu_profile.h"

namespace gemmkit::predict {
namespace {

template <Registers R, DType Lhs = DType::i16, DType Rhs = DType::u8, bool HasBf16Dot = false>
struct Outlined {
  template <DType Type>
  static constexpr FamilyKernels plain = plain_outline(R, Type);
  static constexpr FamilyKernels int8 = grouped_outline(R, Lhs, Rhs);
  static constexpr FamilyKernels bf16_dot = grouped_outline(R, DType::bf16, DType::bf16);
  static constexpr TileSet half = float_outline(R, 16);
  static constexpr TileSet quantized8 = quantized_outline(R, 8),
                           quantized4 = quantized_outline(R, 4);
  // As kernel/codes.h has them, but that 4-bit codes may take a narrower A.
  static constexpr int code_rows = min((R.count - R.tile_vectors - 3) / R.tile_vectors, 6);
  static constexpr CodeKernels codes{{code_rows, size_of(Lhs), Rhs == DType::i8, nullptr, {}},
                                     {code_rows, size_of(Lhs), false, nullptr, {}}};
  static constexpr KernelTable table{
      {&plain<DType::f32>, &plain<DType::f64>, &plain<DType::c64>, &plain<DType::c128>, &int8,
       &plain<DType::i32>, &plain<DType::i64>, HasBf16Dot ? &bf16_dot : nullptr},
      {&half, &half},
      {&half_transposing_outline, &half_transposing_outline},
      {&quantized8, &quantized4},
      &codes};
};

constexpr Machine kibibytes(Index l1d, Index l2, Index l3) {
  return {nullptr, {l1d << 10, l2 << 10, l3 << 10}};
}

constexpr CpuModel n1{Vendor::arm, 0, 0xd0c}, v1{Vendor::arm, 0, 0xd40}, v2{Vendor::arm, 0, 0xd4f};
constexpr CpuModel zen3{Vendor::amd, 0x19, 1}, zen4{Vendor::amd, 0x19, 0x11},
    zen5{Vendor::amd, 0x1a, 2};
constexpr CpuModel icx{Vendor::intel, 6, 0x6a}, spr{Vendor::intel, 6, 0x8f};

}  // namespace

constinit const Backend outlines[] = {
    {"avx2", 0, &Outlined<avx2_registers>::table},
    {"avxvnni", 0, &Outlined<avx2_registers, DType::i8>::table},
    {"avx512", 0, &Outlined<avx512_registers>::table},
    {"avx512vnni", 0, &Outlined<avx512_registers, DType::i8>::table},
    {"avx512bf16", 0, &Outlined<avx512_registers, DType::i8, DType::u8, true>::table},
    {"neon", 0, &Outlined<neon_registers>::table},
    {"neondot", 0, &Outlined<neon_registers, DType::i8, DType::i8>::table},
};
constinit const int outline_count = sizeof outlines / sizeof *outlines;

const Backend* find_backend(const char* name) {
  const Backend* real = find_named(backends, backend_count, Token(name));
  return real ? real : find_named(outlines, outline_count, Token(name));
}

// Cores, caches, base clocks and vector units are the makers' figures. Bandwidths and hand-off
// times are estimates: that of all cores is about four fifths of what the memory channels carry.
// clang-format off
constinit const Server servers[] = {
    //                                                             cores       multiply-adds     GB/s from           hand-off
    //                                  L1d, L2, L3                all  an L3  GHz rate, latency; loads; L2, L3, memory, all; ns
    {"altra-q80", "neondot",    n1,   {kibibytes(64, 1024, 32768),   80, 80, 3.0,  2, 4, 2,  85, 35, 20, 165, 500}},
    {"epyc-7763", "avx2",       zen3, {kibibytes(32, 512, 32768),    64,  8, 2.45, 2, 4, 2,  75, 55, 22, 165, 500}},
    {"epyc-9654", "avx512bf16", zen4, {kibibytes(32, 1024, 32768),   96,  8, 2.4,  1, 4, 1,  75, 60, 35, 370, 500}},
    {"epyc-9755", "avx512bf16", zen5, {kibibytes(48, 1024, 32768),  128,  8, 2.7,  2, 4, 2, 150, 70, 40, 460, 500}},
    {"graviton2", "neondot",    n1,   {kibibytes(64, 1024, 32768),   64, 64, 2.5,  2, 4, 2,  73, 36, 21, 170, 400}},
    {"graviton3", "neondot",    v1,   {kibibytes(64, 1024, 32768),   64, 64, 2.6,  4, 4, 3,  85, 45, 35, 245, 400}},
    {"graviton4", "neondot",    v2,   {kibibytes(64, 2048, 36864),   96, 96, 2.8,  4, 4, 3,  95, 50, 35, 430, 400}},
    {"xeon-8380", "avx512vnni", icx,  {kibibytes(48, 1280, 61440),   40, 40, 2.3,  2, 4, 2,  90, 22, 13, 165, 450}},
    {"xeon-8480", "avx512bf16", spr,  {kibibytes(48, 2048, 107520),  56, 56, 2.0,  2, 4, 2,  85, 22, 11, 245, 500}},
};
// clang-format on
constinit const int server_count = sizeof servers / sizeof *servers;

Hardware hardware_of(const Server& server) {
  Hardware hardware = server.without_backend;
  hardware.machine.backend = find_backend(server.isa);
  hardware.machine.profile = profile_for(server.model, *hardware.machine.backend);
  hardware.machine.caches.cpus = hardware.cores;
  return hardware;
}

Machine described_machine(const char* isa, const Caches& caches, bool near_l3,
                          const Machine* host) {
  const Backend* backend = find_backend(isa);
  if (!backend) return {};
  for (int index = host ? -1 : 0; index < server_count; ++index) {
    const Machine known = index < 0 ? *host : hardware_of(servers[index]).machine;
    if (known.backend == backend && known.caches.l1d == caches.l1d &&
        known.caches.l2 == caches.l2 && known.caches.l3 == caches.l3 &&
        has_near_l3(*known.profile) == near_l3)
      return {backend, caches, known.profile};
  }
  return {backend, caches, profile_for({near_l3 ? Vendor::amd : Vendor::other}, *backend)};
}

}  // namespace gemmkit::predict
