#include "kernel/int8_family.h"
#include "simd/neon.h"

namespace gemmkit::neondot {
extern constinit const FamilyKernels int8 = int8_kernels<neon::DotIsa>();
}  // namespace gemmkit::neondot
