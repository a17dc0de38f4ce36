#include "kernel/real_family.h"
#include "simd/neon.h"

namespace gemmkit::neon {
extern constinit const FamilyKernels float64 = float64_kernels<Isa>();
}  // namespace gemmkit::neon
