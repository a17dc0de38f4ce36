#include "kernel/complex_family.h"
#include "simd/neon.h"

namespace gemmkit::neon {
extern constinit const FamilyKernels complex64 = complex_kernels<Isa, float>();
extern constinit const FamilyKernels complex128 = complex_kernels<Isa, double>();
}  // namespace gemmkit::neon
