#include "kernel/codes.h"

namespace gemmkit::GEMMKIT_BACKEND {
extern constinit const CodeKernels codes = {CodeFamily<Vocabulary, 8>::tiles(),
                                            CodeFamily<Vocabulary, 4>::tiles()};
}  // namespace gemmkit::GEMMKIT_BACKEND
