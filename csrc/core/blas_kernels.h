// The steps of BLAS that are no products: composite/triangular.cpp and composite/symmetric.cpp.
#pragma once

#include "core/types.h"

namespace gemmkit {

inline constexpr Index triangle_block = 64;  // The most rows. Part of strict mode's definition.
inline constexpr int triangle_panel_vectors = 3;

// B = alpha * T * B or alpha * inverse(T) * B, for a lower triangle T of `size` rows.
struct TriangleRun {
  Matrix triangle, b;
  Index size, cols;
  bool is_unit, conj;
  bool is_upside_down;  // The triangle's first row is for the last row of B.
  Scalar alpha;
  Byte* panel;  // Aligned scratch: `triangle_panel_vectors` for each row.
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

// Writes a square with contiguous rows from its lower triangle, the only part that is read.
struct MirrorRun {
  Matrix lower;
  Index size;
  bool conj_lower, conj_upper;  // Whether each half of the result is conjugated.
  Byte* whole;
  Index whole_row;
};

struct BlasKernels {
  TriangleKernel solve, multiply;
  void (*symmetric)(const SymmetricRun&);  // Hermitian, for complex numbers.
  void (*mirror)(const MirrorRun&);
};

}  // namespace gemmkit
