// The steps of BLAS that are no products: composite/triangular.cpp and composite/symmetric.cpp.
#pragma once

#include "core/types.h"

namespace gemmkit {

// A lower triangle against a panel of `size` rows, in place. Negative strides make it an upper one.
struct TriangleRun {
  Matrix triangle;
  Index size;
  bool is_unit, conj;
  Byte* panel;
  Index panel_row;
  int vectors;  // Across the panel, up to the main tile's.
};
using TriangleKernel = void (*)(const TriangleRun&);

// y += A x for some columns of the stored triangle, and their mirror images. The columns of A, and
// x and y, are contiguous. `first` is a multiple of 4.
struct SymmetricRun {
  const Byte* a;
  Index a_col, size, first, end;
  bool is_lower, conj;
  const Byte* x;
  Byte* y;
};

struct BlasKernels {
  TriangleKernel solve, multiply;
  void (*symmetric)(const SymmetricRun&);  // Hermitian, for complex numbers.
};

}  // namespace gemmkit
