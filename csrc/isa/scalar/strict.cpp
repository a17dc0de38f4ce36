// The floating-point kernels again, on the emulated fused multiply-add that strict mode needs.
// Each one is a call, around which a tile waits in memory anyway, so unrolling would gain nothing.
#define GEMMKIT_UNROLL _Pragma("GCC unroll 1")

#include "kernel/complex_family.h"
#include "kernel/quantized_family.h"
#include "simd/scalar.h"

namespace gemmkit::scalar::strict {
extern constinit const FamilyKernels float32 = float32_kernels<StrictIsa>();
extern constinit const FamilyKernels float64 = float64_kernels<StrictIsa>();
extern constinit const TileSet float16 = half_tiles<StrictIsa, Float16>();
extern constinit const TileSet bfloat16 = half_tiles<StrictIsa, BFloat16>();
extern constinit const TileSet quantized8 = quantized_tiles<StrictIsa, 8>();
extern constinit const TileSet quantized4 = quantized_tiles<StrictIsa, 4>();
extern constinit const FamilyKernels complex64 = complex_kernels<StrictIsa, float>();
extern constinit const FamilyKernels complex128 = complex_kernels<StrictIsa, double>();
}  // namespace gemmkit::scalar::strict
