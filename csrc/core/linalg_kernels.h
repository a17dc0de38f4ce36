// The kernels of linalg/. They compute in float64 or complex128 and never fuse a multiplication
// with an addition, so they give the same bits on every ISA.
#pragma once

#include "core/types.h"

namespace gemmkit {

// A is m x n, and k is the smaller of the two. A vector is a matrix of one column.
enum class LinalgOperation : uint8_t {
  solve,       // x = inverse(A) b, where b has `width` columns.
  invert,      // x = inverse(A), and `width` is n.
  det,         // x.
  slogdet,     // x is the sign, and y the logarithm.
  cholesky,    // x = L, from the lower triangle of A.
  qr,          // x is `width` columns of Q, and y is max(k, width) rows of R.
  reflectors,  // x and y are the A and tau that LAPACK's geqrf leaves. x may be A itself.
  form_q,      // x is `width` columns of Q, from such an A and its tau in b.
  eigh,  // x has the eigenvalues of A's lower triangle. Unless `width` is 0, y has the vectors.
  svd,   // y has the values. x and z are U and V^H, of which the larger has `width` vectors.
};

struct LinalgShape {
  LinalgOperation operation;
  Index m, n, width;
  bool conj = false;  // For `eigh`: it takes the conjugate of A.

  // No operand is larger than this by that.
  GEMMKIT_INLINE Index long_side() const { return max(m, n); }
  GEMMKIT_INLINE Index other_side() const { return max(min(m, n), width); }
};

// Places in a list of operands. The first two are read, and the others written.
namespace operand {
inline constexpr int a = 0, b = 1, x = 2, y = 3, z = 4, count = 5;
}

inline constexpr int max_linalg_lanes = 8;

// One matrix for each lane of a vector. Spare lanes repeat the last one.
struct LaneMatrices {
  Byte* data[max_linalg_lanes];
  Index row_stride, col_stride;
  DType type;
};

struct LaneGroup {
  LinalgShape shape;
  LaneMatrices operands[operand::count];
  Byte* scratch;  // For `lane_scratch_elements` in each lane.
};

GEMMKIT_INLINE Index lane_scratch_elements(const LinalgShape& shape) {
  return 3 * (shape.long_side() + 2) * (shape.other_side() + 2);
}

// A few columns of a large matrix, copied to where vectors run down them.
struct ColumnPanel {
  Matrix matrix;
  Index rows, cols;
  Byte* scratch;  // For columns of `panel_column_elements`.
};

// An odd number of cache lines, so that the columns do not share a few sets of L1.
GEMMKIT_INLINE Index panel_column_elements(Index rows) {
  return (ceil_div(rows, max_linalg_lanes) | 1) * max_linalg_lanes;
}

struct LinalgKernels {
  int lanes;
  // False if a matrix was singular or indefinite, or did not converge. Its results are then NaN.
  bool (*run_group)(const LaneGroup&);

  void (*load_panel)(const ColumnPanel&);
  void (*store_panel)(const ColumnPanel&);
  // LU. Row j was exchanged with row pivots[j]. False if a pivot was zero.
  bool (*eliminate_panel)(const ColumnPanel&, Index* pivots);
  bool (*cholesky_panel)(const ColumnPanel&);
  // One step of QR, whose factor it writes to `tau`.
  void (*reflect_panel)(const ColumnPanel&, Index column, Byte* tau);
  // Writes `det` or `slogdet` of a group whose A holds the factors of LU. `sign` is that of the
  // permutation, or 0 for a singular matrix.
  void (*write_determinant)(const LaneGroup&, double sign);
};

// Those of a backend's widest vectors. They serve strict mode too.
struct Backend;
const LinalgKernels& linalg_kernels(const Backend& backend, bool is_complex);

}  // namespace gemmkit
