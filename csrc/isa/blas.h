#include "kernel/complex_family.h"
#include "kernel/mirror.h"
#include "kernel/symmetric.h"
#include "kernel/triangular.h"

namespace gemmkit::GEMMKIT_BACKEND {

template <class F>
static constexpr BlasKernels blas_kernels = {
    TrianglePanels<F, true>::kernel, TrianglePanels<F, false>::kernel,
    SymmetricColumns<typename F::S, F::parts>::kernel,
    MirrorKernel<typename F::S::Isa, typename F::T, F::parts>::kernel};

extern constinit const BlasKernels blas[] = {blas_kernels<RealFamily<Simd<Vocabulary, float>>>,
                                             blas_kernels<RealFamily<Simd<Vocabulary, double>>>,
                                             blas_kernels<ComplexFamily<Simd<Vocabulary, float>>>,
                                             blas_kernels<ComplexFamily<Simd<Vocabulary, double>>>};
}  // namespace gemmkit::GEMMKIT_BACKEND
