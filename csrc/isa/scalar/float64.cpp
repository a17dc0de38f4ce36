#include "kernel/real_family.h"
#include "simd/scalar.h"

namespace gemmkit::scalar {
extern constinit const FamilyKernels float64 = float64_kernels<Isa>();
}  // namespace gemmkit::scalar
