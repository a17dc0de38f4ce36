#include "kernel/bf16_dot_family.h"

namespace gemmkit::GEMMKIT_BACKEND {
extern constinit const FamilyKernels bf16_dot = bf16_dot_kernels<Vocabulary>();
}  // namespace gemmkit::GEMMKIT_BACKEND
