// What a caller asks for: C = activation(alpha * A * B + beta * C + bias) + residual.
#pragma once

#include "core/epilogue.h"

namespace gemmkit {

// A depth x width operand stored as panels of `panel_width` columns, each as deep as the operand,
// so that it serves any blocking. A packed A is stored as its transpose. See engine/prepack.h.
struct Packed {
  Byte* data = nullptr;  // `bytes` long, aligned to a cache line.
  Index depth = 0, width = 0;
  DType type = DType::f32;  // Of the values it stands for; float32 when quantised.
  int bits = 0;             // 8 or 4 when quantised, else 0.
  Index group = 0;          // Consecutive k that share one scale, when quantised.
  bool has_unsigned_codes = false;
  bool has_offsets = false;    // One beside each scale, which is added to the group's weights.
  bool quantizes_lhs = false;  // Products quantise A too, and multiply codes by codes.

  // `lay_out` sets the rest.
  bool stores_signed = true;
  bool stores_eights = false;  // As in CodeTiles.
  int code_shift = 0;          // From a stored code to the true one.
  Index lanes = 0, panel_width = 0, panel_bytes = 0, bytes = 0;

  // Whether a weight is just its stored code times its scale, if it is quantised at all.
  bool is_symmetric() const { return !has_unsigned_codes && !has_offsets; }
  bool has_format_of(const Packed& x) const {
    return bits == x.bits && group == x.group && is_symmetric() == x.is_symmetric() &&
           quantizes_lhs == x.quantizes_lhs;
  }
};

// The stride of a lone row or column is arbitrary, and must not sway the plan.
inline Matrix with_plain_strides(Matrix matrix, Index rows, Index cols) {
  if (rows == 1) matrix.row_stride = 0;
  if (cols == 1) matrix.col_stride = size_of(matrix.type);
  return matrix;
}

// One axis of a stack of products, with each operand's stride along it in bytes (0: broadcast).
struct StackAxis {
  Index size = 1;
  Index a = 0, b = 0, c = 0, residual = 0;

  bool operator==(const StackAxis&) const = default;
};
inline constexpr int max_stack_axes = 64;

// An operand that is a tensor: its lines, which are the rows of A or the columns of B, and its
// depth each run through several axes, outermost first. It is gathered as it is packed.
struct Scatter {
  struct Dimension {
    Index size, stride;
  };
  Dimension lines[max_stack_axes], depth[max_stack_axes];
  int line_rank = 0, depth_rank = 0;
};

// A part of a square matrix. Both triangles include the diagonal.
enum class Triangle : uint8_t { all, upper, lower };

// The same elements, as a part of the matrix's transpose.
constexpr Triangle flipped(Triangle part) {
  return part == Triangle::all ? part : part == Triangle::upper ? Triangle::lower : Triangle::upper;
}

// A is m x k, B is k x n and C is m x n. C's type decides the accumulator (core/type_rules.h); A
// and B are converted to it as they are read. The caller guarantees that C overlaps neither itself
// nor an input, and that m * n times the stack's size fits an Index.
struct Problem {
  Index m = 0, n = 0, k = 0;
  Matrix a, b, c;
  // When set, only the `type` of the matrix of that name is read; it must be the packed type.
  const Packed* packed_a = nullptr;
  const Packed* packed_b = nullptr;
  // When set, the strides of the matrix of that name are those of the innermost axes.
  const Scatter* scatter_a = nullptr;
  const Scatter* scatter_b = nullptr;
  Scalar alpha{1}, beta{0};
  bool conj_a = false, conj_b = false;
  Triangle c_part = Triangle::all;  // Unless `all`, m is n. The rest of C is not read or written.
  int32_t a_zero_point = 0, b_zero_point = 0;  // Subtracted from 8-bit operands.
  const Epilogue* epilogue = nullptr;
  const StackAxis* stack = nullptr;  // Outermost axis first.
  int stack_rank = 0;

  // C^T = B^T A^T, for plain matrices with no epilogue. The strides of a stack stay as they are.
  GEMMKIT_INLINE Problem turned() const {
    Problem other = *this;
    other.m = n;
    other.n = m;
    other.conj_a = conj_b;
    other.conj_b = conj_a;
    other.a = b.transposed();
    other.b = a.transposed();
    other.c = c.transposed();
    other.c_part = flipped(c_part);
    return other;
  }
  bool is_scattered() const { return scatter_a || scatter_b; }
};

}  // namespace gemmkit
