#include "kernel/real_family.h"
#include "simd/neon.h"

namespace gemmkit::neon {
extern constinit const FamilyKernels float32 = float32_kernels<Isa>();
}  // namespace gemmkit::neon
