#include "kernel/int8_family.h"
#include "simd/avx512.h"

namespace gemmkit::avx512vnni {
extern constinit const FamilyKernels int8 = int8_kernels<avx512::VnniIsa>();
}  // namespace gemmkit::avx512vnni
