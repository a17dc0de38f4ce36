#include "kernel/real_family.h"
#include "simd/avx512.h"

namespace gemmkit::avx512 {
extern constinit const FamilyKernels float32 = float32_kernels<Isa>();
}  // namespace gemmkit::avx512
