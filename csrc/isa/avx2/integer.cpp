#include "kernel/real_family.h"
#include "simd/avx2.h"

namespace gemmkit::avx2 {
extern constinit const FamilyKernels int32 = int32_kernels<Isa>();
extern constinit const FamilyKernels int64 = int64_kernels<Isa>();
}  // namespace gemmkit::avx2
