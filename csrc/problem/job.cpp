#include "problem/job.h"

#include "core/type_rules.h"
#include "problem/packed_layout.h"

namespace gemmkit {
namespace {

void make_lone_dimensions_contiguous(Matrix& matrix, Index rows, Index cols) {
  if (rows == 1) matrix.row_stride = size_of(matrix.type);
  if (cols == 1) matrix.col_stride = size_of(matrix.type);
}

// Wrapping arithmetic cannot tell signed from unsigned.
void drop_sign(Matrix& matrix, DType accumulator) {
  if (is_integral(matrix.type) && size_of(matrix.type) == size_of(accumulator))
    matrix.type = accumulator;
}

bool follows(Index stride, Index count, Index next) {
  Index end = 0;
  return !__builtin_mul_overflow(stride, count, &end) && end == next;
}

// Axes that can be the rows of one product, from `first` to before `end` of a list.
struct RowAxes {
  int first = 0, end = 0;
  Index rows = 1;
};

// The most rows that continue each other in C and the residual, and in `operand` unless it is null.
RowAxes find_rows(const StackAxis* axes, int count, Index StackAxis::* operand) {
  RowAxes best, run;
  for (int i = 0; i < count; ++i) {
    const auto continues = [&](Index StackAxis::* x) {
      return !x || follows(axes[i].*x, axes[i].size, axes[i - 1].*x);
    };
    if (i == 0 || !continues(&StackAxis::c) || !continues(&StackAxis::residual) ||
        !continues(operand))
      run = {i, i, 1};
    run.end = i + 1;
    run.rows *= axes[i].size;
    if (run.rows >= best.rows) best = run;
  }
  return best;
}

}  // namespace

Job::Job(const Problem& problem, const Machine& machine, bool strict)
    : Problem(problem),
      table(table_of(machine, strict)),
      matrix_unit(machine.backend->matrix_unit),
      emulates_fma(table != machine.backend->kernels) {
  if (epilogue && epilogue->is_empty()) epilogue = nullptr;
  if (epilogue) {
    own_epilogue_ = *epilogue;
    epilogue = &own_epilogue_;
  }
  choose_family();
  if (n == 1) c_part = Triangle::all;
  if (stack_rank > 0) fold_stack();
  make_lone_dimensions_contiguous(a, m, k);
  make_lone_dimensions_contiguous(b, k, n);
  make_lone_dimensions_contiguous(c, m, n);
}

void Job::choose_family() {
  const Rules rules = epilogue && epilogue->scale.data ? Rules::requant : Rules::matmul;
  const TypeRule* rule = find_type_rule(rules, a.type, b.type, c.type);
  if (!rule) return;
  // A count of true products must not wrap to false.
  use(c.type == DType::boolean && k > UINT32_MAX ? Family::int64 : rule->family);
  // A tensor's pieces may end in the middle of a group.
  if (is_scattered() && kernels->group > 1) use(Family::int32);
  if (const DType sum = kernels->accumulator; is_integral(sum)) {
    drop_sign(a, sum);
    drop_sign(b, sum);
    drop_sign(c, sum);
  }
  const auto fits = [&](const Packed* packed) {
    if (!packed) return true;
    if (!has_plain_panels(*packed)) return family == packing_family(packed->type);
    return packed->panel_width % (kernels->lanes * kernels->tiles.vectors) == 0;
  };
  const bool has_zero_points = a_zero_point != 0 || b_zero_point != 0 || has_own_zero_points();
  if (!fits(packed_a) || !fits(packed_b) || (has_zero_points && !kernels->takes_zero_points))
    kernels = nullptr;
}

// If the products along `axis` share B and continue each other's rows, makes them more rows.
bool Job::fold(const StackAxis& axis) {
  const Index a_next = transposed ? axis.b : axis.a, b_next = transposed ? axis.a : axis.b;
  if (b_next != 0 || packed_a || scatter_a || c_part != Triangle::all) return false;
  const auto continues = [&](const Matrix& matrix, Index next) {
    return m == 1 || follows(matrix.row_stride, m, next);
  };
  if (!continues(a, a_next) || !continues(c, axis.c)) return false;
  if (epilogue) {
    Epilogue& e = own_epilogue_;
    for (const auto matrix : shared_matrices)
      if ((e.*matrix).data && !continues(e.*matrix, 0)) return false;
    if (e.residual.data && !continues(e.residual, axis.residual)) return false;
    if (m == 1) {
      for (const auto matrix : shared_matrices) (e.*matrix).row_stride = 0;
      e.residual.row_stride = axis.residual;
    }
  }
  if (m == 1) {
    a.row_stride = a_next;
    c.row_stride = axis.c;
  }
  m *= axis.size;
  return true;
}

void Job::own_stack() {
  for (int axis = 0; axis < stack_rank; ++axis) own_stack_[axis] = stack[axis];
  stack = own_stack_;
}

// The axes along which B is shared, and the rows themselves, are all alike: any of them that line
// up in C can be the rows. If they do not line up in A too, A is gathered as it is packed.
void Job::fold_in_any_order() {
  // With this many rows, reading B once more for each product of the stack costs little.
  constexpr Index ample_rows = 128;
  constexpr Index few_rows = 4, deep_sum = 512;
  // Beside the sums with such a B, it costs little to move A or C.
  constexpr Index large_side = 128, large_elements = 1 << 16;
  if (m >= ample_rows || packed_a || is_scattered() || c_part != Triangle::all) return;
  if (epilogue) {
    if (epilogue->visitor) return;
    for (const auto matrix : shared_matrices)
      if ((epilogue->*matrix).data && (epilogue->*matrix).row_stride != 0 && m > 1) return;
  }
  const auto lhs = transposed ? &StackAxis::b : &StackAxis::a;
  const auto rhs = transposed ? &StackAxis::a : &StackAxis::b;
  // Outermost in C first.
  StackAxis shared[max_stack_axes + 1];
  int count = 0;
  const auto insert = [&](const StackAxis& axis) {
    if (axis.size == 1) return;
    int place = count++;
    for (; place > 0 && magnitude(shared[place - 1].c) < magnitude(axis.c); --place)
      shared[place] = shared[place - 1];
    shared[place] = axis;
  };
  for (int axis = 0; axis < stack_rank; ++axis)
    if (stack[axis].*rhs == 0) insert(stack[axis]);
  if (count == 0) return;
  StackAxis rows{.size = m, .c = c.row_stride};
  rows.*lhs = a.row_stride;
  if (epilogue && epilogue->residual.data) rows.residual = epilogue->residual.row_stride;
  insert(rows);

  const RowAxes in_c = find_rows(shared, count, nullptr), in_both = find_rows(shared, count, lhs);
  const bool is_large = min(n, k) >= large_side && saturating_product(k, n) >= large_elements;
  // In a dense stack of column-major matrices no rows line up. The stack's axis can still take the
  // place of a few rows, if the sum is deep enough to pay for storing C element by element.
  const bool trades_rows = is_large && m <= few_rows && k >= deep_sum && in_both.rows >= 2 * m &&
                           follows(c.col_stride, n, shared[in_both.end - 1].c);
  if (m > 1 && in_c.end - in_c.first < 2 && !trades_rows) return;
  // The families of several k at a time, and quantised activations, read only plain matrices.
  const bool gathers = is_large && in_both.rows < min(in_c.rows, ample_rows) && kernels &&
                       kernels->group == 1 && !(packed_b && packed_b->quantizes_lhs);
  const RowAxes chosen = gathers ? in_c : in_both;
  if (chosen.rows <= m) return;

  const StackAxis& innermost = shared[chosen.end - 1];
  m = chosen.rows;
  a.row_stride = innermost.*lhs;
  c.row_stride = innermost.c;
  if (epilogue) {
    for (const auto matrix : shared_matrices) (own_epilogue_.*matrix).row_stride = 0;
    own_epilogue_.residual.row_stride = innermost.residual;
  }
  if (gathers) {
    own_scatter_.line_rank = chosen.end - chosen.first;
    for (int i = chosen.first; i < chosen.end; ++i)
      own_scatter_.lines[i - chosen.first] = {shared[i].size, shared[i].*lhs};
    own_scatter_.depth_rank = 1;
    own_scatter_.depth[0] = {k, a.col_stride};
    scatter_a = &own_scatter_;
  }
  // The other axes that share B go inside, where it is still in the cache.
  int rank = 0;
  for (int axis = 0; axis < stack_rank; ++axis)
    if (stack[axis].*rhs != 0) own_stack_[rank++] = stack[axis];
  for (int i = 0; i < count; ++i)
    if (i < chosen.first || i >= chosen.end) own_stack_[rank++] = shared[i];
  stack = own_stack_;
  stack_rank = rank;
}

void Job::fold_stack() {
  for (int axis = 0; axis < stack_rank; ++axis)
    if (stack[axis].size == 0) products = 0;
  if (products == 0 || m == 0 || n == 0) return;
  for (; stack_rank > 0; --stack_rank) {
    const StackAxis& axis = stack[stack_rank - 1];
    if (axis.size == 1 || fold(axis)) continue;
    if (axis.a != 0) break;
    transpose();
    const bool folded = fold(axis);
    transpose();
    if (!folded) break;
  }
  // Tiny products are better left in the order of their stack.
  constexpr Index min_side = 32;
  if (stack_rank > 0 && k >= min_side) {
    if (n >= min_side && n >= m) {
      fold_in_any_order();
    } else if (m >= min_side) {
      transpose();
      fold_in_any_order();
      transpose();
    }
  }
  for (; stack_rank > 0; --stack_rank) {
    const StackAxis& axis = stack[stack_rank - 1];
    if (inner.size == 1)
      inner = axis;
    else if (axis.size == 1 ||
             (follows(inner.a, inner.size, axis.a) && follows(inner.b, inner.size, axis.b) &&
              follows(inner.c, inner.size, axis.c) &&
              follows(inner.residual, inner.size, axis.residual)))
      inner.size *= axis.size;
    else
      break;
  }
  products = inner.size;
  for (int axis = 0; axis < stack_rank; ++axis) products *= stack[axis].size;
  // Tiny products are run many to a call, along `inner`, so that should be a long axis.
  constexpr Index short_axis = 16, tiny_work = 4096;
  if (inner.size >= short_axis || saturating_product(m * n, k) > tiny_work) return;
  int longest = -1;
  for (int axis = 0; axis < stack_rank; ++axis)
    if (stack[axis].size > (longest < 0 ? 4 * inner.size : stack[longest].size)) longest = axis;
  if (longest < 0) return;
  own_stack();
  swap(inner, own_stack_[longest]);
}

void Job::transpose() {
  transposed = !transposed;
  c_part = flipped(c_part);
  swap(m, n);
  swap(a, b);
  a = a.transposed();
  b = b.transposed();
  c = c.transposed();
  swap(packed_a, packed_b);
  swap(scatter_a, scatter_b);
  swap(conj_a, conj_b);
  swap(a_zero_point, b_zero_point);
  swap(inner.a, inner.b);
  if (!epilogue) return;
  Epilogue& e = own_epilogue_;
  for (const auto matrix : shared_matrices) e.*matrix = (e.*matrix).transposed();
  e.residual = e.residual.transposed();
  swap(e.a_zero_points, e.b_zero_points);
}

bool Job::has_real_view() const {
  const DType part = c.type == DType::c64 ? DType::f32 : DType::f64;
  const auto is_split = [&](const Matrix& real, const Matrix& complex, const Matrix& result) {
    return real.type == part && complex.type == c.type && complex.has_contiguous_rows() &&
           result.has_contiguous_rows();
  };
  return is_complex(c.type) && alpha.imag == 0 && beta.imag == 0 && !conj_a && !conj_b &&
         !epilogue && !packed_a && !packed_b && !is_scattered() && c_part == Triangle::all &&
         (is_split(a, b, c) || is_split(b, a.transposed(), c.transposed()));
}

void Job::view_as_real() {
  const bool splits_rows = is_complex(a.type);
  const DType part = splits_rows ? b.type : a.type;
  (splits_rows ? m : n) *= 2;
  a.type = b.type = c.type = part;
  if (splits_rows)
    a.row_stride = c.row_stride = size_of(part);
  else
    b.col_stride = c.col_stride = size_of(part);
  use(part == DType::f32 ? Family::f32 : Family::f64);
}

StackAxis Job::locate(Index product) const {
  const Index i = product < inner.size ? product : product % inner.size;
  StackAxis at{inner.size - i, i * inner.a, i * inner.b, i * inner.c, i * inner.residual};
  if (product < inner.size) return at;
  product /= inner.size;
  for (int level = stack_rank - 1; level >= 0; --level) {
    const StackAxis& axis = outer(level);
    const Index j = product % axis.size;
    product /= axis.size;
    at.a += j * (transposed ? axis.b : axis.a);
    at.b += j * (transposed ? axis.a : axis.b);
    at.c += j * axis.c;
    at.residual += j * axis.residual;
  }
  return at;
}

const TileSet* Job::tiles_for(const Matrix& rhs, const Packed* packed) const {
  if (packed && packed->bits)
    return packed->is_symmetric() ? table->quantized[packed->bits == 4] : nullptr;
  if (kernels->group > 1) return packed ? &kernels->tiles : nullptr;
  if (rhs.type == kernels->rhs) return &kernels->tiles;
  if (kernels->rhs == DType::f32 && is_half(rhs.type)) return table->half[rhs.type == DType::bf16];
  return nullptr;
}

const TileSet* Job::transposing_for(const Matrix& rhs, Index rows) const {
  if (!kernels->transposing.vectors || !rhs.has_contiguous_cols() || rhs.has_contiguous_rows())
    return nullptr;
  if (rhs.type == kernels->rhs) return &kernels->transposing;
  if (kernels->rhs != DType::f32 || !is_half(rhs.type)) return nullptr;
  const TileSet* set = table->half_transposing[rhs.type == DType::bf16];
  return rows <= set->rows[1] ? set : nullptr;
}

bool Job::dots_read(const Matrix& rhs) const {
  if (!rhs.has_contiguous_cols()) return false;
  if (shifts_rhs_in_place()) return rhs.type != DType::boolean;
  if (kernels->rhs_in_place == RhsInPlace::whole_groups) return (k & (kernels->group - 1)) == 0;
  return tiles_for(rhs, nullptr) != nullptr;
}

}  // namespace gemmkit
