#include "kernel/complex_family.h"
#include "kernel/symmetric.h"
#include "kernel/triangular.h"

namespace gemmkit::GEMMKIT_BACKEND {

template <class F>
static constexpr BlasKernels blas_kernels = {run_triangle<F, true>, run_triangle<F, false>,
                                             SymmetricColumns<typename F::S, F::parts>::kernel};

extern constinit const BlasKernels blas[] = {blas_kernels<RealFamily<Simd<Vocabulary, float>>>,
                                             blas_kernels<RealFamily<Simd<Vocabulary, double>>>,
                                             blas_kernels<ComplexFamily<Simd<Vocabulary, float>>>,
                                             blas_kernels<ComplexFamily<Simd<Vocabulary, double>>>};
}  // namespace gemmkit::GEMMKIT_BACKEND
