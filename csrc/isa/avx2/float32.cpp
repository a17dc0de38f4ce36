#include "kernel/real_family.h"
#include "simd/avx2.h"

namespace gemmkit::avx2 {
extern constinit const FamilyKernels float32 = float32_kernels<Isa>();
}  // namespace gemmkit::avx2
