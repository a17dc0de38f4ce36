#include "kernel/real_family.h"

namespace gemmkit::GEMMKIT_BACKEND {
extern constinit const FamilyKernels int32 =
    real_kernels<Vocabulary, uint32_t, int16_t, uint16_t>();
extern constinit const FamilyKernels int64 = real_kernels<Vocabulary, uint64_t>();
}  // namespace gemmkit::GEMMKIT_BACKEND
