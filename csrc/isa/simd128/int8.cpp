#include "kernel/int8_family.h"
#include "simd/simd128.h"

namespace gemmkit::simd128 {
extern constinit const FamilyKernels int8 = int8_kernels<Isa>();
}  // namespace gemmkit::simd128
