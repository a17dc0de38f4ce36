#include "kernel/paired_int8_family.h"

namespace gemmkit::GEMMKIT_BACKEND {
extern constinit const FamilyKernels int8 = paired_int8_kernels<Vocabulary>();
}  // namespace gemmkit::GEMMKIT_BACKEND
