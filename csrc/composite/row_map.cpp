#include "composite/row_map.h"

namespace gemmkit {

RowMap::RowMap(const Problem& p, RowFunction function, void* context)
    : function_(function),
      context_(context),
      lowest_(p.c.data),
      row_length_(p.c.has_contiguous_rows() ? p.n : 0) {
  apply = [](const BlockVisitor& self, const Matrix& block, Index rows, Index cols) {
    static_cast<const RowMap&>(self).visit(block, rows, cols);
  };
  const auto add = [&](Digit digit) {
    if (digit.size <= 1 || !lowest_) return;
    if (const Index last = digit.size - 1; digit.stride < 0) {
      lowest_ += last * digit.stride;
      first_row_ += last * digit.rows;
      first_col_ += last * digit.cols;
      digit = {-digit.stride, digit.size, -digit.rows, -digit.cols};
    }
    int place = rank_++;
    for (; place > 0 && digits_[place - 1].stride < digit.stride; --place)
      digits_[place] = digits_[place - 1];
    digits_[place] = digit;
  };
  add({p.c.col_stride, p.n, 0, 1});
  add({p.c.row_stride, p.m, 1, 0});
  Index rows = p.m;
  for (int axis = p.stack_rank; axis-- > 0; rows *= p.stack[axis].size)
    add({p.stack[axis].c, p.stack[axis].size, rows, 0});
}

void RowMap::visit(Matrix block, Index rows, Index cols) const {
  if (block.has_contiguous_cols() && rows > 1) {
    block = block.transposed();
    swap(rows, cols);
  }
  for (Index i = 0; i < rows; ++i)
    for (Index j = 0, count; j < cols; j += count) {
      Byte* const values = block.at(i, j);
      Index offset = values - lowest_, row = first_row_, col = first_col_;
      for (const Digit* digit = digits_; digit < digits_ + rank_; offset %= digit++->stride) {
        const Index steps = offset / digit->stride;
        row += steps * digit->rows;
        col += steps * digit->cols;
      }
      count = block.has_contiguous_rows() ? clamp<Index>(row_length_ - col, 1, cols - j) : 1;
      function_(values, count, row, col, context_);
    }
}

}  // namespace gemmkit
