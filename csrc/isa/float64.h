#include "kernel/real_family.h"

namespace gemmkit::GEMMKIT_BACKEND {
extern constinit const FamilyKernels float64 = real_kernels<Vocabulary, double, float>();
}  // namespace gemmkit::GEMMKIT_BACKEND
