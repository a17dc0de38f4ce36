// A Problem in the one form that the planner and the routes work on.
#pragma once

#include "core/machine.h"
#include "core/plan.h"
#include "core/problem.h"

namespace gemmkit {

inline const KernelTable* table_of(const Machine& machine, bool strict) {
  const KernelTable* table = machine.backend->kernels;
  return strict && table->strict ? table->strict : table;
}

// A stack that shares an operand is folded into m or n, the innermost other axes are merged
// into `inner`, and a dimension of length 1 counts as contiguous. `outer` has the other axes.
struct Job : Problem {
  Job(const Problem& problem, const Machine& machine, bool strict);
  Job(const Job&) = delete;

  // Turns it into the product of the transposes, in the other order.
  void transpose();

  // Whether a real operand meets a complex one whose parts, like those of C, can pass for adjacent
  // columns or rows. That real product has half the multiplications, and converts nothing.
  bool has_real_view() const;
  void view_as_real();

  // The offsets of one product of the stack; its `size` is how many follow evenly, itself included.
  StackAxis locate(Index product) const;

  // One of the `stack_rank` axes outside `inner`, with A and B as they were given.
  const StackAxis& outer(int level) const { return stack[level]; }

  bool has_sum() const { return m > 0 && n > 0 && k > 0 && products > 0 && !alpha.is_zero(); }

  // Whether the kernels can read `lhs` as it is, in A's place.
  bool reads_lhs(const Matrix& lhs, const Packed* packed) const {
    return !packed && lhs.type == kernels->lhs &&
           (kernels->group == 1 || (lhs.has_contiguous_rows() && k % kernels->group == 0));
  }

  // The kernels that read `rhs` as it is stored, if its rows are contiguous.
  const TileSet* tiles_for(const Matrix& rhs, const Packed* packed) const;

  // Whether the dot and stream kernels do the work of packing themselves, and so take no packed B.
  bool shifts_rhs_in_place() const { return kernels->rhs_in_place == RhsInPlace::bytes; }

  // Whether the dot kernels can read `rhs` as it is stored.
  bool dots_read(const Matrix& rhs) const;
  // Whether the interleaved ones can, for its `cols` columns.
  bool has_interleaved_dots_for(const Matrix& rhs, Index cols) const {
    return kernels->tiles.has_interleaved_dots && rhs.type == kernels->rhs && 1 < cols &&
           cols <= dot_cols && rhs.has_contiguous_rows() && rhs.row_stride == cols * rhs.col_stride;
  }
  // The transposing tiles that can, for `rows` of C; or null.
  const TileSet* transposing_for(const Matrix& rhs, Index rows) const;

  // The kernels that a schedule runs.
  const TileSet& tiles(const Schedule& schedule) const {
    if (schedule.transposes_rhs) return *transposing_for(b, m);
    return schedule.pack_rhs || kernels->group > 1 ? kernels->tiles : *tiles_for(b, packed_b);
  }

  // Whether C can hold sums between chunks, and take them straight from registers.
  bool has_plain_output() const {
    return c.type == kernels->accumulator && c.has_contiguous_rows();
  }

  // Whether sums reach a column-major `output` by transposes in registers, and not one by one.
  bool transposes_output(const Matrix& output) const {
    return output.has_contiguous_cols() && output.type == kernels->accumulator &&
           kernels->parts == 1 && !epilogue;
  }

  // The part of C that a schedule has to compute.
  Triangle computed_part(const Schedule& schedule) const {
    return schedule.symmetric ? Triangle::upper : c_part;
  }

  // For each row of A or each column of B. Only tiles apply those.
  bool has_own_zero_points() const { return epilogue && epilogue->has_zero_points(); }
  ZeroPoints zero_points() const {
    return kernels->zero_points(a.type, a_zero_point, b.type, b_zero_point);
  }

  // The family that takes one k at a time for these types.
  Family plain_family() const {
    return kernels->group == 1 ? family : kernels->is_exact ? Family::int32 : Family::f32;
  }

  void use(Family chosen) {
    family = chosen;
    kernels = table->families[static_cast<int>(chosen)];
  }

  const KernelTable* table;
  const MatrixUnit* matrix_unit;  // Null if the backend has none.
  const bool emulates_fma;
  const FamilyKernels* kernels = nullptr;  // Null if no family takes these types.
  Family family = Family::f32;
  StackAxis inner;
  Index products = 1;
  bool transposed = false;

 private:
  void choose_family();
  void fold_stack();
  bool fold(const StackAxis& axis);
  void fold_in_any_order();
  void own_stack();

  // These are left unwritten unless they are needed, since every call pays for this type.
  union {
    Epilogue own_epilogue_;
  };
  union {
    StackAxis own_stack_[max_stack_axes + 1];
  };
  union {
    Scatter own_scatter_;
  };
};

}  // namespace gemmkit
