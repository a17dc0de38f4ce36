#include "kernel/complex_family.h"
#include "simd/avx512.h"

namespace gemmkit::avx512 {
extern constinit const FamilyKernels complex64 = complex_kernels<Isa, float>();
extern constinit const FamilyKernels complex128 = complex_kernels<Isa, double>();
}  // namespace gemmkit::avx512
