#include "kernel/real_family.h"
#include "simd/scalar.h"

namespace gemmkit::scalar {
extern constinit const FamilyKernels float32 = float32_kernels<Isa>();
}  // namespace gemmkit::scalar
