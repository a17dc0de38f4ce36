// Householder QR. Blocks of reflectors are factored by halving, and applied as I - V T V^H.
#include "linalg/steps.h"

namespace gemmkit {
namespace {

// Both are part of strict mode's definition. A wide block makes deep products, but its T costs
// more.
constexpr Index leaf = 16;
constexpr Index block_width(Index steps) { return steps < 256 ? 32 : 64; }

class RecursiveQr {
 public:
  RecursiveQr(const LinalgProblem& problem, FactorSteps& steps, FactorMemory& memory)
      : shape_(problem.shape),
        steps_(steps),
        own_factors_(shape_.operation == LinalgOperation::qr
                         ? memory.take_matrix(m_, n_)
                         : memory.take_stand_in(problem.operands[holder_], m_, n_)),
        tau_(memory.take_matrix(count_, 1)),
        panel_(memory.take_panel(m_, min(leaf, count_))),
        v_(memory.take_matrix(shape_.width > 0 || n_ > min(leaf, count_) ? m_ : 0, block_)),
        overlaps_(memory.take_matrix(block_, block_)),
        scaled_overlaps_(memory.take_matrix(block_, block_)),
        t_(memory.take_matrix(block_, block_)),
        projections_(memory.take_matrix(block_, max(n_, shape_.width))),
        weights_(memory.take_matrix(block_, max(n_, shape_.width))),
        stand_in_(memory.take_stand_in(problem.operands[operand::x], m_, shape_.width)) {}

  bool run(const LinalgStackWalk& walk) {
    factors_ = own_factors_.data ? own_factors_ : walk.matrix(holder_);
    steps_.copy(walk.matrix(operand::a), factors_, m_, n_);
    if (shape_.operation == LinalgOperation::form_q) {
      steps_.copy(walk.matrix(operand::b), tau_, count_, 1);
    } else {
      for (Index first = 0; first < count_; first += block_) {
        const Index width = min(block_, count_ - first);
        factor(first, width);
        apply(first, width, true, factors_.from(first, first + width), n_ - first - width);
      }
    }
    if (shape_.width > 0) form_q(walk.matrix(operand::x));
    if (shape_.operation == LinalgOperation::qr) {
      steps_.copy(factors_, walk.matrix(operand::y), max(count_, shape_.width), n_,
                  Triangle::upper);
    } else if (shape_.operation == LinalgOperation::reflectors) {
      steps_.copy(factors_, walk.matrix(operand::x), m_, n_);
      steps_.copy(tau_, walk.matrix(operand::y), count_, 1);
    }
    return true;
  }

 private:
  void factor(Index first, Index width) {
    if (width <= leaf) return factor_leaf(first, width);
    const Index left = first_half(width, leaf);
    factor(first, left);
    apply(first, left, true, factors_.from(first, first + left), width - left);
    factor(first + left, width - left);
  }

  void factor_leaf(Index first, Index width) {
    const ColumnPanel panel{factors_.from(first, first), m_ - first, width, panel_};
    if (steps_.stops_before(panel.rows * width)) return;
    steps_.kernels.load_panel(panel);
    for (Index column = 0; column < width; ++column) {
      if (steps_.stops_before(panel.rows * width)) return;
      steps_.kernels.reflect_panel(panel, column, tau_.at(first + column, 0));
    }
    steps_.kernels.store_panel(panel);
  }

  void form_q(const Matrix& result) {
    const Matrix q = stand_in_.data ? stand_in_ : result;
    steps_.set_identity(q, m_, shape_.width);
    for (Index first = round_down(count_ - 1, block_); first >= 0; first -= block_)
      apply(first, min(block_, count_ - first), false, q.from(first, first), shape_.width - first);
    steps_.copy(q, result, m_, shape_.width);
  }

  // Multiplies `cols` columns of c by the product of `width` reflectors, or by its adjoint.
  void apply(Index first, Index width, bool is_adjoint, const Matrix& c, Index cols) {
    if (cols == 0) return;
    const Index rows = m_ - first;
    steps_.copy(factors_.from(first, first), v_, rows, width, Triangle::lower);
    steps_.set_diagonal_to_one(v_, width);
    form_t(first, width);
    multiply(v_, true, c, projections_, width, cols, rows);
    multiply(t_, is_adjoint, projections_, weights_, width, cols, width);
    steps_.multiply({.m = rows,
                     .n = cols,
                     .k = width,
                     .a = v_,
                     .b = weights_,
                     .c = c,
                     .alpha = {-1},
                     .beta = {1}});
  }

  // T = inverse(I + D G) D, where D has tau on its diagonal and G is V^H V above its own.
  void form_t(Index first, Index width) {
    steps_.set_identity(t_, width, width);
    const Matrix diagonal{t_.data, t_.row_stride + t_.col_stride, t_.col_stride, t_.type};
    steps_.copy(tau_.from(first, 0), diagonal, width, 1);
    multiply(v_, true, v_, overlaps_, width, width, m_ - first);
    multiply(t_, false, overlaps_, scaled_overlaps_, width, width, width);
    steps_.divide(scaled_overlaps_, Triangle::upper, true, t_, width, width);
  }

  // c = a b, or a^H b.
  void multiply(const Matrix& a, bool is_adjoint, const Matrix& b, const Matrix& c, Index m,
                Index n, Index k) {
    steps_.multiply({.m = m,
                     .n = n,
                     .k = k,
                     .a = is_adjoint ? a.transposed() : a,
                     .b = b,
                     .c = c,
                     .conj_a = is_adjoint && is_complex(a.type)});
  }

  const LinalgShape shape_;
  const Index m_ = shape_.m, n_ = shape_.n;
  const Index count_ = min(m_, n_);  // Of the reflectors.
  const Index block_ = min(count_, block_width(count_));
  // The operand that has, or will have, the reflectors.
  const int holder_ = shape_.operation == LinalgOperation::form_q ? operand::a : operand::x;
  FactorSteps& steps_;
  const Matrix own_factors_, tau_;
  Byte* const panel_;
  const Matrix v_, overlaps_, scaled_overlaps_, t_, projections_, weights_, stand_in_;
  Matrix factors_;
};

}  // namespace

LinalgOutcome run_qr(const LinalgProblem& problem, Span matrices, const CompositeHost& host,
                     Scratch& copies) {
  return run_each<RecursiveQr>(problem, matrices, host, copies);
}

}  // namespace gemmkit
