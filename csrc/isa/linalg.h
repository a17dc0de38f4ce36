#include "kernel/linalg/panels.h"
#include "kernel/linalg/spectral.h"

namespace gemmkit::lanewise {
namespace {

template <class N>
bool run_group(const LaneGroup& group) {
  switch (group.shape.operation) {
    case LinalgOperation::solve:
    case LinalgOperation::invert:
      return solve_group<N>(group);
    case LinalgOperation::det:
    case LinalgOperation::slogdet:
      return determinant_group<N>(group);
    case LinalgOperation::cholesky:
      return cholesky_group<N>(group);
    case LinalgOperation::eigh:
      return eigh_group<N>(group);
    case LinalgOperation::svd:
      return svd_group<N>(group);
    default:
      return qr_group<N>(group);
  }
}

template <class N>
constexpr LinalgKernels kernels = {lanes,
                                   run_group<N>,
                                   PanelColumns<N>::template move<false>,
                                   PanelColumns<N>::template move<true>,
                                   PanelColumns<N>::eliminate,
                                   PanelColumns<N>::cholesky,
                                   PanelColumns<N>::reflect,
                                   write_determinant<N>};

}  // namespace
}  // namespace gemmkit::lanewise

namespace gemmkit::GEMMKIT_BACKEND {
extern constinit const LinalgKernels linalg[] = {lanewise::kernels<lanewise::Real>,
                                                 lanewise::kernels<lanewise::Complex>};
}
