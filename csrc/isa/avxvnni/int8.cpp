#include "kernel/int8_family.h"
#include "simd/avx2.h"

namespace gemmkit::avxvnni {
extern constinit const FamilyKernels int8 = int8_kernels<avx2::VnniIsa>();
}  // namespace gemmkit::avxvnni
