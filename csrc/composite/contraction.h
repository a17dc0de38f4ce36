// A product of two tensors, as one Problem.
#pragma once

#include "core/problem.h"

namespace gemmkit {

class Contraction {
 public:
  // Only the addresses and the types count.
  Contraction(const Matrix& a, const Matrix& b, const Matrix& c) {
    problem_.a = a;
    problem_.b = b;
    problem_.c = c;
  }
  Contraction(const Contraction&) = delete;

  // Each index of the product, with its stride in bytes in each operand: 0 if it is not there.
  // There may be `max_stack_axes` of each kind.
  void keep(Index size, Index a, Index b, Index c) {
    if (size != 1) kept_[kept_count_++] = {size, a, b, c};
  }
  void sum_over(Index size, Index a, Index b) {
    if (size != 1) summed_[summed_count_++] = {size, a, b};
  }

  // Indices whose strides line up become rows, columns and depth, and the rest a stack. An operand
  // is gathered if its summed indices do not line up, or its matrices would be tiny. If `in_order`,
  // the sum runs through its indices as they were given, the last one fastest. Call it once.
  Problem& lower(bool in_order);

 private:
  using Stride = Index StackAxis::*;
  Index take_depth(Stride operand, Scatter& tensor);
  Index take_lines(Stride operand, Stride other, bool gathers, Scatter& tensor, Index& c_stride);

  Problem problem_;
  int kept_count_ = 0, summed_count_ = 0;
  // In unions, so that a tiny product does not pay for clearing them.
  union {
    StackAxis kept_[max_stack_axes];
  };
  union {
    StackAxis summed_[max_stack_axes];
  };
  Scatter tensor_a_, tensor_b_;
};

}  // namespace gemmkit
