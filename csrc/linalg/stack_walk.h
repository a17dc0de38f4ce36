// Visits the matrices of a stack in order.
#pragma once

#include "linalg/linalg.h"

namespace gemmkit {

class LinalgStackWalk {
 public:
  LinalgStackWalk(const LinalgProblem& problem, Index first) : problem_(problem) { seek(first); }

  Byte* data(int place) const { return problem_.operands[place].data + offsets_[place]; }
  Matrix matrix(int place) const {
    Matrix matrix = problem_.operands[place];
    matrix.data = data(place);
    return matrix;
  }

  // How many matrices, from this one on, lie a `stride` apart.
  Index run() const { return left_on_axis_; }
  Index stride(int place) const { return problem_.axes[problem_.rank - 1].strides[place]; }

  // `count` must not exceed the current `run`.
  void advance(Index count = 1) {
    left_on_axis_ -= count;
    if (left_on_axis_ == 0) return seek(next_seek_);
    for (int place = 0; place < operand::count; ++place) offsets_[place] += count * stride(place);
  }

 private:
  void seek(Index position) {
    for (Index& offset : offsets_) offset = 0;
    left_on_axis_ = 1;
    Index rest = position;
    for (int axis = problem_.rank - 1; axis >= 0; --axis) {
      const LinalgAxis& along = problem_.axes[axis];
      const Index index = rest % along.size;
      rest /= along.size;
      if (axis == problem_.rank - 1) left_on_axis_ = along.size - index;
      for (int place = 0; place < operand::count; ++place)
        offsets_[place] += index * along.strides[place];
    }
    next_seek_ = position + left_on_axis_;
  }

  const LinalgProblem& problem_;
  Index offsets_[operand::count];
  Index left_on_axis_, next_seek_;
};

}  // namespace gemmkit
