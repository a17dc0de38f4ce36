#include "kernel/real_family.h"
#include "simd/avx2.h"

namespace gemmkit::avx2 {
extern constinit const FamilyKernels float64 = float64_kernels<Isa>();
}  // namespace gemmkit::avx2
