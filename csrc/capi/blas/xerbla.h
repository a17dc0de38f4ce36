// BLAS's error handlers. They belong to the program or its BLAS: gemmkit defines neither.
#pragma once

namespace gemmkit::capi {

struct BadArgument {
  const char* routine;
  int position;
  bool is_wide = false;  // Whether xerbla_ is known to take a 64-bit integer.
};

// Both return when the handler does. Where there is none to call, they print a line instead.
void report_to_xerbla(BadArgument bad);

// CBLAS computes a row-major product as a column-major one with its operands swapped. Handlers
// differ in which call they expect, so they need all three: `as_called`, `swapped`, and the Fortran
// call that the swapped one comes to.
void report_to_cblas_xerbla(BadArgument as_called, int swapped, BadArgument fortran,
                            bool row_major);

}  // namespace gemmkit::capi
