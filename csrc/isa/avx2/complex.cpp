#include "kernel/complex_family.h"
#include "simd/avx2.h"

namespace gemmkit::avx2 {
extern constinit const FamilyKernels complex64 = complex_kernels<Isa, float>();
extern constinit const FamilyKernels complex128 = complex_kernels<Isa, double>();
}  // namespace gemmkit::avx2
