#include "kernel/paired_codes.h"

namespace gemmkit::GEMMKIT_BACKEND {
extern constinit const CodeKernels codes = {PairedCodeFamily<Vocabulary, 8>::tiles(),
                                            PairedCodeFamily<Vocabulary, 4>::tiles()};
}  // namespace gemmkit::GEMMKIT_BACKEND
