#include "kernel/bf16_dot_family.h"
#include "simd/avx512.h"

namespace gemmkit::avx512bf16 {
extern constinit const FamilyKernels bf16_dot = bf16_dot_kernels<avx512::Bf16Isa>();
}  // namespace gemmkit::avx512bf16
