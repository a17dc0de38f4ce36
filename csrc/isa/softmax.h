#include "kernel/softmax.h"

namespace gemmkit::GEMMKIT_BACKEND {
extern constinit const SoftmaxKernels softmax = Softmax<Vocabulary>::kernels();
}  // namespace gemmkit::GEMMKIT_BACKEND
