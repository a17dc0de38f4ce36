#include "kernel/int8_family.h"
#include "simd/neon.h"

namespace gemmkit::neon {
extern constinit const FamilyKernels int8 = int8_kernels<Isa>();
}  // namespace gemmkit::neon
