// An operand as lines that run the way it lies in memory, in the accumulator's type.
#pragma once

#include "route/subproblem.h"

namespace gemmkit {

struct Lines {
  Lines(const FamilyKernels& kernels, const Matrix& x, Index rows, Index cols)
      : kernels(kernels),
        are_columns(magnitude(x.row_stride) < magnitude(x.col_stride)),
        matrix(are_columns ? x.transposed() : x),
        count(are_columns ? cols : rows),
        length(are_columns ? rows : cols) {}

  // A piece of one line, in place or in `buffer`. Beyond the operand's edges it has zeros.
  const Byte* read(Index line, Span piece, Byte* buffer) const {
    const Index size = size_of(kernels.accumulator);
    const Index present = line < count ? clamp<Index>(length - piece.begin, 0, piece.size()) : 0;
    if (present == piece.size() && matrix.type == kernels.accumulator &&
        matrix.has_contiguous_rows())
      return matrix.at(line, piece.begin);
    if (present > 0)
      kernels.pack_lhs(matrix.from(line, piece.begin), 1, present, {buffer, 0, present, 0});
    __builtin_memset(buffer + present * size, 0, (piece.size() - present) * size);
    return buffer;
  }

  const FamilyKernels& kernels;
  const bool are_columns;
  const Matrix matrix;
  const Index count, length;
};

}  // namespace gemmkit
