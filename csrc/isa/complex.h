#include "kernel/complex_family.h"

namespace gemmkit::GEMMKIT_BACKEND {
extern constinit const FamilyKernels complex64 = complex_kernels<Vocabulary, float>();
extern constinit const FamilyKernels complex128 = complex_kernels<Vocabulary, double>();
}  // namespace gemmkit::GEMMKIT_BACKEND
