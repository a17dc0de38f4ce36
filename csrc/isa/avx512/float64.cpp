#include "kernel/real_family.h"
#include "simd/avx512.h"

namespace gemmkit::avx512 {
extern constinit const FamilyKernels float64 = float64_kernels<Isa>();
}  // namespace gemmkit::avx512
