#include "kernel/real_family.h"
#include "simd/avx512.h"

namespace gemmkit::avx512 {
extern constinit const FamilyKernels int32 = int32_kernels<Isa>();
extern constinit const FamilyKernels int64 = int64_kernels<Isa>();
}  // namespace gemmkit::avx512
