#include "kernel/scheme.h"

namespace gemmkit::GEMMKIT_BACKEND {

template <class T, int Parts = 1>
static constexpr SchemeKernels passes = SchemePasses<Simd<Vocabulary, T>, Parts>::kernels();

extern constinit const SchemeKernels schemes[] = {
    passes<float>,    passes<double>,  passes<float, 2>, passes<double, 2>, {},
    passes<uint32_t>, passes<uint64_t>};
}  // namespace gemmkit::GEMMKIT_BACKEND
