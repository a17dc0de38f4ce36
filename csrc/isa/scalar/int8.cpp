#include "kernel/int8_family.h"
#include "simd/scalar.h"

namespace gemmkit::scalar {
extern constinit const FamilyKernels int8 = int8_kernels<Isa>();
}  // namespace gemmkit::scalar
