#include "kernel/int8_family.h"
#include "simd/avx512.h"

namespace gemmkit::avx512 {
extern constinit const FamilyKernels int8 = int8_kernels<Isa>();
}  // namespace gemmkit::avx512
