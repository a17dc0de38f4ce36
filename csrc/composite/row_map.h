// An epilogue of the user's: a function that is called on each finished piece of a row of C.
#pragma once

#include "core/problem.h"

namespace gemmkit {

// `values` are contiguous. The rows are counted on through a stack, in the order of its axes.
using RowFunction = void (*)(void* values, int64_t count, int64_t row, int64_t col, void* context);

// A block reaches it folded and transposed as the Plan pleases, so it finds its place by its
// address.
class RowMap : public BlockVisitor {
 public:
  // C's address is known, and each of its axes steps over all those with smaller strides.
  RowMap(const Problem& problem, RowFunction function, void* context);

 private:
  struct Digit {
    Index stride, size, rows, cols;  // The last two are what one step along it adds.
  };

  void visit(Matrix block, Index rows, Index cols) const;

  const RowFunction function_;
  void* const context_;
  const Byte* lowest_;
  Index first_row_ = 0, first_col_ = 0;  // Of the element at `lowest_`.
  const Index row_length_;               // 0 unless the rows are contiguous.
  Digit digits_[max_stack_axes + 2];     // The largest stride first.
  int rank_ = 0;
};

}  // namespace gemmkit
