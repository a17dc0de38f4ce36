#include "kernel/real_family.h"

namespace gemmkit::GEMMKIT_BACKEND {
extern constinit const FamilyKernels float32 = real_kernels<Vocabulary, float, Float16, BFloat16>();
}  // namespace gemmkit::GEMMKIT_BACKEND
