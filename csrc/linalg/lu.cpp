// LU with partial pivoting, by halving the columns; and the solutions, inverses and determinants
// that come from it. The factors are row-major, so that rows are cheap to exchange.
#include "linalg/steps.h"

namespace gemmkit {
namespace {

// Both are part of strict mode's definition.
constexpr Index leaf = 16, narrowest_strip = 96;

void swap_bytes(Byte* __restrict first, Byte* __restrict second, Index bytes) {
  for (Index i = 0; i < bytes; ++i) swap(first[i], second[i]);
}

class RecursiveLu {
 public:
  RecursiveLu(const LinalgProblem& problem, FactorSteps& steps, FactorMemory& memory)
      : shape_(problem.shape),
        steps_(steps),
        factors_(memory.take_matrix(n_, n_)),
        panel_(memory.take_panel(n_, leaf)),
        pivots_(reinterpret_cast<Index*>(memory.take(n_, sizeof(Index)))),
        stand_in_(memory.take_stand_in(problem.operands[operand::x], n_, shape_.width)) {}

  bool run(const LinalgStackWalk& walk) {
    // One matrix is often broadcast against a stack of right-hand sides.
    if (walk.data(operand::a) != factored_) {
      factored_ = walk.data(operand::a);
      steps_.copy(walk.matrix(operand::a), factors_, n_, n_);
      is_regular_ = factor(0, n_);
    }
    if (steps_.status() != Status::ok) return true;
    if (shape_.width == 0) {
      write_determinant(walk);
      return true;
    }
    const Matrix result = walk.matrix(operand::x), x = stand_in_.data ? stand_in_ : result;
    if (!is_regular_)
      steps_.set_nan(x, n_, shape_.width);
    else if (shape_.operation == LinalgOperation::invert)
      invert(x);
    else
      solve(walk.matrix(operand::b), x);
    steps_.copy(x, result, n_, shape_.width);
    return is_regular_;
  }

 private:
  // Factors `width` columns from `first`, from the diagonal down. False at a zero pivot.
  bool factor(Index first, Index width) {
    if (width <= leaf) return factor_leaf(first, width);
    const Index left = first_half(width, leaf), right = width - left, middle = first + left;
    if (!factor(first, left)) return false;
    const Matrix upper = factors_.from(first, middle);
    steps_.divide(factors_.from(first, first), Triangle::lower, true, upper, left, right);
    steps_.multiply({.m = n_ - middle,
                     .n = right,
                     .k = left,
                     .a = factors_.from(middle, first),
                     .b = upper,
                     .c = factors_.from(middle, middle),
                     .alpha = {-1},
                     .beta = {1}});
    return factor(middle, right);
  }

  bool factor_leaf(Index first, Index width) {
    if (steps_.stops_before(n_ * width * width)) return false;
    const ColumnPanel panel{factors_.from(first, first), n_ - first, width, panel_};
    steps_.kernels.load_panel(panel);
    if (!steps_.kernels.eliminate_panel(panel, pivots_ + first)) return false;
    for (Index row = first; row < first + width; ++row) {
      pivots_[row] += first;
      exchange_row(factors_, row, n_);
    }
    steps_.kernels.store_panel(panel);
    return true;
  }

  void exchange_row(const Matrix& matrix, Index row, Index cols) const {
    if (pivots_[row] != row)
      swap_bytes(matrix.at(row, 0), matrix.at(pivots_[row], 0), cols * size_of(matrix.type));
  }

  void solve(const Matrix& b, const Matrix& x) {
    steps_.copy(b, x, n_, shape_.width);
    for (Index row = 0; row < n_; ++row) exchange_row(x, row, shape_.width);
    steps_.divide(factors_, Triangle::lower, true, x, n_, shape_.width);
    steps_.divide(factors_, Triangle::upper, false, x, n_, shape_.width);
  }

  // The inverse of L is triangular, so each strip of its columns starts at the diagonal. The
  // permutation then comes last, on the columns.
  void invert(const Matrix& x) {
    steps_.set_identity(x, n_, n_);
    const Index strip = narrowest_strip * ceil_div(n_, 4 * narrowest_strip);
    for (Index first = 0; first < n_; first += strip)
      steps_.divide(factors_.from(first, first), Triangle::lower, true, x.from(first, first),
                    n_ - first, min(strip, n_ - first));
    steps_.divide(factors_, Triangle::upper, false, x, n_, n_);
    steps_.for_rows(n_, n_ * size_of(x.type), [&](Span rows) {
      for (Index row = rows.begin; row < rows.end; ++row) {
        if (is_complex(x.type))
          exchange_columns<16>(x.at(row, 0));
        else
          exchange_columns<8>(x.at(row, 0));
      }
    });
  }

  template <int Size>
  void exchange_columns(Byte* row) const {
    const Index* const pivots = pivots_;
    for (Index col = n_ - 1; col >= 0; --col) {
      Byte *const near = row + col * Size, *const far = row + pivots[col] * Size;
      Byte held[Size];
      __builtin_memcpy(held, near, Size);
      __builtin_memmove(near, far, Size);
      __builtin_memcpy(far, held, Size);
    }
  }

  void write_determinant(const LinalgStackWalk& walk) const {
    double sign = is_regular_;
    for (Index row = 0; is_regular_ && row < n_; ++row)
      if (pivots_[row] != row) sign = -sign;
    LaneGroup group{shape_, {}, nullptr};
    for (int place = 0; place < operand::count; ++place) {
      const Matrix matrix = place == operand::a ? factors_ : walk.matrix(place);
      group.operands[place] = {{}, matrix.row_stride, matrix.col_stride, matrix.type};
      for (Byte*& data : group.operands[place].data) data = matrix.data;
    }
    steps_.kernels.write_determinant(group, sign);
  }

  const LinalgShape shape_;
  const Index n_ = shape_.n;
  FactorSteps& steps_;
  const Matrix factors_;
  Byte* const panel_;
  Index* const pivots_;
  const Matrix stand_in_;
  const Byte* factored_ = nullptr;
  bool is_regular_ = false;
};

}  // namespace

LinalgOutcome run_lu(const LinalgProblem& problem, Span matrices, const CompositeHost& host,
                     Scratch& copies) {
  return run_each<RecursiveLu>(problem, matrices, host, copies);
}

}  // namespace gemmkit
