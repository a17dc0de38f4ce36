// Cholesky's factor, by halving the matrix.
#include "linalg/steps.h"

namespace gemmkit {
namespace {

constexpr Index leaf = 64;  // Part of strict mode's definition.

class RecursiveCholesky {
 public:
  RecursiveCholesky(const LinalgProblem& problem, FactorSteps& steps, FactorMemory& memory)
      : n_(problem.shape.n),
        steps_(steps),
        panel_(memory.take_panel(leaf, leaf)),
        stand_in_(problem.operands[operand::x].type == steps.type ? Matrix{}
                                                                  : memory.take_matrix(n_, n_)) {}

  bool run(const LinalgStackWalk& walk) {
    const Matrix result = walk.matrix(operand::x), x = stand_in_.data ? stand_in_ : result;
    steps_.copy(walk.matrix(operand::a), x, n_, n_, Triangle::lower);
    const bool is_definite = factor(x, n_);
    if (!is_definite) steps_.set_nan(x, n_, n_);
    steps_.copy(x, result, n_, n_);
    return is_definite;
  }

 private:
  bool factor(const Matrix& a, Index size) {
    if (size <= leaf) return factor_leaf(a, size);
    const Index near = first_half(size, leaf), far = size - near;
    if (!factor(a, near)) return false;
    const Matrix below = a.from(near, 0), corner = a.from(near, near);
    const bool conj = is_complex(a.type);
    steps_.divide(a, Triangle::lower, false, below.transposed(), near, far, conj);
    steps_.multiply({.m = far,
                     .n = far,
                     .k = near,
                     .a = below,
                     .b = below.transposed(),
                     .c = corner,
                     .alpha = {-1},
                     .beta = {1},
                     .conj_b = conj,
                     .c_part = Triangle::lower});
    return factor(corner, far);
  }

  bool factor_leaf(const Matrix& a, Index size) {
    if (steps_.stops_before(size * size * size)) return false;
    const ColumnPanel panel{a, size, size, panel_};
    steps_.kernels.load_panel(panel);
    if (!steps_.kernels.cholesky_panel(panel)) return false;
    steps_.kernels.store_panel(panel);
    return true;
  }

  const Index n_;
  FactorSteps& steps_;
  Byte* const panel_;
  const Matrix stand_in_;
};

}  // namespace

LinalgOutcome run_cholesky(const LinalgProblem& problem, Span matrices, const CompositeHost& host,
                           Scratch& copies) {
  return run_each<RecursiveCholesky>(problem, matrices, host, copies);
}

}  // namespace gemmkit
