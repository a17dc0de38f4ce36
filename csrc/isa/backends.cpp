// The dispatch table. It is all constant data, so no kernel's code runs before one is chosen.
#include "core/blas_kernels.h"
#include "core/code_kernels.h"
#include "core/kernel_table.h"
#include "core/linalg_kernels.h"
#include "core/machine.h"
#include "core/matrix_unit.h"
#include "core/scheme_kernels.h"
#include "core/softmax_kernels.h"

// A backend with every family. cmake/engine.cmake compiles the headers of this folder for it.
#define GEMMKIT_WHOLE_BACKEND(name, strict_table)                                                \
  namespace name {                                                                               \
  extern const FamilyKernels float32, float64, complex64, complex128, int8, int32, int64;        \
  extern const TileSet half[2], half_transposing[2], quantized8, quantized4;                     \
  extern const CodeKernels codes;                                                                \
  extern const SoftmaxKernels softmax;                                                           \
  extern const BlasKernels blas[];                                                               \
  extern const SchemeKernels schemes[];                                                          \
  extern const LinalgKernels linalg[];                                                           \
  constexpr KernelTable table{                                                                   \
      .families = {&float32, &float64, &complex64, &complex128, &int8, &int32, &int64, nullptr}, \
      .half = {half, half + 1},                                                                  \
      .half_transposing = {half_transposing, half_transposing + 1},                              \
      .quantized = {&quantized8, &quantized4},                                                   \
      .codes = &codes,                                                                           \
      .softmax = &softmax,                                                                       \
      .blas = blas,                                                                              \
      .schemes = schemes,                                                                        \
      .strict = strict_table};                                                                   \
  }

// One that has an integer dot product more than `base`.
#define GEMMKIT_DOT_BACKEND(name, base)                                        \
  namespace name {                                                             \
  extern const FamilyKernels int8;                                             \
  extern const CodeKernels codes;                                              \
  constexpr KernelTable table = with(base::table, Family::int8, int8, &codes); \
  }

namespace gemmkit {

static constexpr KernelTable with(KernelTable table, Family family, const FamilyKernels& kernels,
                                  const CodeKernels* codes) {
  table.codes = codes;
  table.families[static_cast<int>(family)] = &kernels;
  return table;
}

// The integer kernels are exact already, and half precision is widened as it is packed.
namespace scalar {
extern const FamilyKernels int8, int32, int64;
extern const CodeKernels codes;
extern const SchemeKernels schemes[];
}  // namespace scalar
namespace strict {
extern const FamilyKernels float32, float64, complex64, complex128;
extern const TileSet quantized8, quantized4;
extern const SoftmaxKernels softmax;
extern const BlasKernels blas[];
constexpr KernelTable table{.families = {&float32, &float64, &complex64, &complex128, &scalar::int8,
                                         &scalar::int32, &scalar::int64},
                            .quantized = {&quantized8, &quantized4},
                            .codes = &scalar::codes,
                            .softmax = &softmax,
                            .blas = blas,
                            .schemes = scalar::schemes};
}  // namespace strict

GEMMKIT_WHOLE_BACKEND(scalar, &strict::table)
#ifdef __x86_64__
GEMMKIT_WHOLE_BACKEND(avx2, nullptr)
GEMMKIT_DOT_BACKEND(avxvnni, avx2)
GEMMKIT_WHOLE_BACKEND(avx512, nullptr)
GEMMKIT_DOT_BACKEND(avx512vnni, avx512)
namespace avx512bf16 {
extern const FamilyKernels bf16_dot;
constexpr KernelTable table =
    with(avx512vnni::table, Family::bf16_dot, bf16_dot, &avx512vnni::codes);
}  // namespace avx512bf16
#elif defined(__aarch64__)
GEMMKIT_WHOLE_BACKEND(neon, nullptr)
GEMMKIT_DOT_BACKEND(neondot, neon)
GEMMKIT_DOT_BACKEND(neoni8mm, neon)
namespace sme {
extern const MatrixUnit without_float64, with_float64;
}
#elif defined(__wasm_simd128__)
GEMMKIT_DOT_BACKEND(simd128, scalar)
#endif

namespace has = cpu_feature;

constinit const Backend backends[] = {
    {"scalar", 0, &scalar::table},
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
    {"neoni8mm", has::neon | has::neon_dot | has::neon_i8mm, &neoni8mm::table},
#ifdef GEMMKIT_HAS_SME
    {"smef32", has::neon | has::neon_dot | has::neon_i8mm | has::sme, &neoni8mm::table,
     &sme::without_float64},
    {"sme", has::neon | has::neon_dot | has::neon_i8mm | has::sme | has::sme_f64, &neoni8mm::table,
     &sme::with_float64},
#endif
#elif defined(__wasm_simd128__)
    {"simd128", 0, &simd128::table},
#endif
};
constinit const int backend_count = sizeof backends / sizeof *backends;

const LinalgKernels& linalg_kernels([[maybe_unused]] const Backend& backend, bool is_complex) {
#ifdef __x86_64__
  if (backend.needs & has::avx512) return avx512::linalg[is_complex];
  if (backend.needs & has::avx2) return avx2::linalg[is_complex];
#elif defined(__aarch64__)
  if (backend.needs & has::neon) return neon::linalg[is_complex];
#endif
  return scalar::linalg[is_complex];
}

}  // namespace gemmkit
