#include "kernel/complex_family.h"
#include "simd/scalar.h"

namespace gemmkit::scalar {
extern constinit const FamilyKernels complex64 = complex_kernels<Isa, float>();
extern constinit const FamilyKernels complex128 = complex_kernels<Isa, double>();
}  // namespace gemmkit::scalar
