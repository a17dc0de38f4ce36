#include "kernel/int8_family.h"
#include "simd/avx2.h"

namespace gemmkit::avx2 {
extern constinit const FamilyKernels int8 = int8_kernels<Isa>();
}  // namespace gemmkit::avx2
