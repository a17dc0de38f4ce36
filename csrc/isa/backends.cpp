// The dispatch table. It is all constant data, so no kernel's code runs before one is chosen.
#include "core/kernel_table.h"
#include "core/machine.h"

#define GEMMKIT_GATHER_KERNELS                                                       \
  constexpr KernelTable table{                                                       \
      {&float32, &float64, &complex64, &complex128, &int8, &int32, &int64, nullptr}, \
      &float16,                                                                      \
      &bfloat16,                                                                     \
      &quantized8,                                                                   \
      &quantized4,                                                                   \
      nullptr};

// Declares what the files of one isa/ folder define, and gathers it into `table`.
#define GEMMKIT_DECLARE_KERNELS                                                           \
  extern const FamilyKernels float32, float64, complex64, complex128, int8, int32, int64; \
  extern const TileSet float16, bfloat16, quantized8, quantized4;                         \
  GEMMKIT_GATHER_KERNELS

namespace gemmkit {
namespace {

constexpr KernelTable with(KernelTable table, Family family, const FamilyKernels& kernels) {
  table.families[static_cast<int>(family)] = &kernels;
  return table;
}

constexpr KernelTable with_strict(KernelTable table, const KernelTable& strict) {
  table.strict = &strict;
  return table;
}

}  // namespace

namespace scalar {
GEMMKIT_DECLARE_KERNELS
namespace strict {
extern const FamilyKernels float32, float64, complex64, complex128;
extern const TileSet float16, bfloat16, quantized8, quantized4;
GEMMKIT_GATHER_KERNELS  // With the integer kernels of `scalar`, which are exact already.
}  // namespace strict
constexpr KernelTable complete = with_strict(table, strict::table);
}  // namespace scalar

#ifdef __x86_64__
namespace avx2 {
GEMMKIT_DECLARE_KERNELS
}
namespace avxvnni {
extern const FamilyKernels int8;
constexpr KernelTable table = with(avx2::table, Family::int8, int8);
}  // namespace avxvnni
namespace avx512 {
GEMMKIT_DECLARE_KERNELS
}
namespace avx512vnni {
extern const FamilyKernels int8;
constexpr KernelTable table = with(avx512::table, Family::int8, int8);
}  // namespace avx512vnni
namespace avx512bf16 {
extern const FamilyKernels bf16_dot;
constexpr KernelTable table = with(avx512vnni::table, Family::bf16_dot, bf16_dot);
}  // namespace avx512bf16
#elif defined(__aarch64__)
namespace neon {
GEMMKIT_DECLARE_KERNELS
}
namespace neondot {
extern const FamilyKernels int8;
constexpr KernelTable table = with(neon::table, Family::int8, int8);
}  // namespace neondot
#elif defined(__wasm_simd128__)
namespace simd128 {
extern const FamilyKernels int8;
constexpr KernelTable table = with(scalar::complete, Family::int8, int8);
}  // namespace simd128
#endif

namespace has = cpu_feature;

constinit const Backend backends[] = {
    {"scalar", 0, &scalar::complete},
#ifdef __x86_64__
    {"avx2", has::avx2, &avx2::table},
    {"avxvnni", has::avx2 | has::avx_vnni, &avxvnni::table},
    {"avx512", has::avx2 | has::avx512, &avx512::table},
    {"avx512vnni", has::avx2 | has::avx512 | has::avx512_vnni, &avx512vnni::table},
    {"avx512bf16", has::avx2 | has::avx512 | has::avx512_vnni | has::avx512_bf16,
     &avx512bf16::table},
#elif defined(__aarch64__)
    {"neon", has::neon, &neon::table},
    {"neondot", has::neon | has::neon_dot, &neondot::table},
#elif defined(__wasm_simd128__)
    {"simd128", 0, &simd128::table},
#endif
};
constinit const int backend_count = sizeof backends / sizeof *backends;

}  // namespace gemmkit
