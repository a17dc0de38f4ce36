#include "kernel/real_family.h"
#include "simd/scalar.h"

namespace gemmkit::scalar {
extern constinit const FamilyKernels int32 = int32_kernels<Isa>();
extern constinit const FamilyKernels int64 = int64_kernels<Isa>();
}  // namespace gemmkit::scalar
