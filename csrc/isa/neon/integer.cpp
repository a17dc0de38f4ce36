#include "kernel/real_family.h"
#include "simd/neon.h"

namespace gemmkit::neon {
extern constinit const FamilyKernels int32 = int32_kernels<Isa>();
extern constinit const FamilyKernels int64 = int64_kernels<Isa>();
}  // namespace gemmkit::neon
