#include "kernel/int8_family.h"

namespace gemmkit::GEMMKIT_BACKEND {
extern constinit const FamilyKernels int8 = int8_kernels<Vocabulary>();
}  // namespace gemmkit::GEMMKIT_BACKEND
