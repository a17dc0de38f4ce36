#include "linalg/steps.h"

#include "composite/triangular.h"

namespace gemmkit {
namespace {

bool is_single(DType type) { return type == DType::f32 || type == DType::c64; }

template <class From, class To>
void convert_scalars(const Byte* from, Index from_stride, Byte* to, Index to_stride, Index count) {
  for (Index i = 0; i < count; ++i) {
    From value;
    __builtin_memcpy(&value, from + i * from_stride, sizeof value);
    const To converted = To(value);
    __builtin_memcpy(to + i * to_stride, &converted, sizeof converted);
  }
}

// At most one of the two is in single precision.
void copy_row(const Matrix& from, const Matrix& to, Index count) {
  if (from.type == to.type && from.has_contiguous_rows() && to.has_contiguous_rows())
    return void(__builtin_memcpy(to.data, from.data, count * size_of(to.type)));
  const auto convert = is_single(from.type) ? convert_scalars<float, double>
                       : is_single(to.type) ? convert_scalars<double, float>
                                            : convert_scalars<double, double>;
  convert(from.data, from.col_stride, to.data, to.col_stride, count);
  if (is_complex(to.type))
    convert(from.data + size_of(from.type) / 2, from.col_stride, to.data + size_of(to.type) / 2,
            to.col_stride, count);
}

// A matrix whose elements all are `value`.
Matrix repeated(const double (&value)[2], DType type) {
  return {reinterpret_cast<Byte*>(const_cast<double*>(value)), 0, 0, type};
}

void clear_row(const Matrix& row, Index count) {
  if (row.has_contiguous_rows()) return void(__builtin_memset(row.data, 0, count * row.col_stride));
  copy_row(repeated({0, 0}, is_complex(row.type) ? DType::c128 : DType::f64), row, count);
}

// A transposition goes by strips, whose cache lines last from row to row.
void copy_rows(const Matrix& from, const Matrix& to, Span rows, Index cols, Triangle part) {
  const Index strip = from.has_contiguous_rows() && to.has_contiguous_rows() ? cols : 64;
  for (Index first = 0; first < cols; first += strip) {
    const Index last = min(first + strip, cols);
    for (Index row = rows.begin; row < rows.end; ++row) {
      const Index begin = part == Triangle::upper ? clamp(row, first, last) : first;
      const Index end = part == Triangle::lower ? clamp(row + 1, first, last) : last;
      if (first < begin) clear_row(to.from(row, first), begin - first);
      if (begin < end) copy_row(from.from(row, begin), to.from(row, begin), end - begin);
      if (end < last) clear_row(to.from(row, end), last - end);
    }
  }
}

bool is_one_run(const Matrix& matrix, Index cols) {
  return matrix.row_stride == cols * matrix.col_stride;
}

// Short rows would each cost a call, so they are joined, or the copy goes down the columns.
void copy_block(const Matrix& from, const Matrix& to, Index rows, Index cols) {
  if (is_one_run(from, cols) && is_one_run(to, cols))
    copy_row(from, to, rows * cols);
  else if (cols < min<Index>(rows, 8))
    copy_rows(from.transposed(), to.transposed(), {0, cols}, rows, Triangle::all);
  else
    copy_rows(from, to, {0, rows}, cols, Triangle::all);
}

void clear_block(const Matrix& to, Index rows, Index cols) {
  if (is_one_run(to, cols)) return clear_row(to, rows * cols);
  for (Index row = 0; row < rows; ++row) clear_row(to.from(row, 0), cols);
}

}  // namespace

Byte* FactorMemory::take(Index count, Index size) {
  Byte* const taken = memory_ ? memory_ + used_ : nullptr;
  const Index bytes = saturating_product(count, size);
  const bool is_too_much = bytes > largest_index / 4 || used_ > largest_index / 4;
  used_ = is_too_much ? largest_index : used_ + round_up(bytes, cache_line);
  return taken;
}

// A long row takes an odd number of cache lines, so that a column does not crowd a few sets.
Matrix FactorMemory::take_matrix(Index rows, Index cols) {
  const Index size = size_of(type_), bytes = min(saturating_product(cols, size), largest_index / 4);
  const Index stride = cols < 32 ? bytes : (ceil_div(bytes, cache_line) | 1) * cache_line;
  return {take(rows, stride), stride, size, type_};
}

Byte* FactorMemory::take_panel(Index rows, Index cols) {
  return take(panel_column_elements(rows), cols * size_of(type_));
}

Matrix FactorMemory::take_stand_in(const Matrix& result, Index rows, Index cols) {
  const bool serves = result.type == type_ && (result.has_contiguous_rows() || cols == 1);
  return serves ? Matrix{} : take_matrix(rows, cols);
}

void FactorSteps::for_rows(Index rows, Index row_bytes, FunctionRef<void, Span> body) {
  if (stops_before(rows * row_bytes / 8)) return;
  // A byte that is not in L2 takes about as long as a multiply-add in a product.
  const double bytes = double(rows) * double(row_bytes);
  const int workers = useful_workers(host_.settings, bytes / 4);
  const double wanted = max(bytes / (1 << 24), workers > 1 ? 4.0 * workers : 1.0);
  const Index tasks = Index(min(wanted, double(ceil_div(rows, 8))));
  for_each_task(host_.executor, workers, tasks,
                [&](Index task, int) { body(part_of(rows, 8, tasks, task)); });
  if (tasks > 1) stops_before(CancelPoller::interval + 1);  // Tasks may have been skipped.
}

void FactorSteps::copy(const Matrix& from, const Matrix& to, Index rows, Index cols,
                       Triangle part) {
  if (from.data == to.data) return;
  if (to.has_contiguous_cols() && !to.has_contiguous_rows())
    return copy(from.transposed(), to.transposed(), cols, rows, flipped(part));
  const Index crossed_rows = part == Triangle::all ? 0 : cols;  // By the diagonal.
  for_rows(rows, cols * size_of(type), [&](Span some) {
    const Index middle = clamp(crossed_rows, some.begin, some.end);
    copy_rows(from, to, {some.begin, middle}, cols, part);
    if (middle == some.end) return;
    if (part == Triangle::upper)
      clear_block(to.from(middle, 0), some.end - middle, cols);
    else
      copy_block(from.from(middle, 0), to.from(middle, 0), some.end - middle, cols);
  });
}

void FactorSteps::set_identity(const Matrix& to, Index rows, Index cols) {
  for_rows(rows, cols * size_of(type),
           [&](Span some) { clear_block(to.from(some.begin, 0), some.size(), cols); });
  set_diagonal_to_one(to, min(rows, cols));
}

void FactorSteps::set_nan(const Matrix& to, Index rows, Index cols) {
  copy(repeated({__builtin_nan(""), __builtin_nan("")}, type), to, rows, cols);
}

void FactorSteps::set_diagonal_to_one(const Matrix& to, Index size) {
  copy_row(repeated({1, 0}, type), {to.data, 0, to.row_stride + to.col_stride, to.type}, size);
}

void FactorSteps::multiply(const Problem& problem) {
  if (status_ == Status::ok) status_ = host_.multiply(problem);
}

void FactorSteps::divide(const Matrix& t, Triangle part, bool is_unit, const Matrix& b, Index m,
                         Index n, bool conj) {
  if (status_ != Status::ok) return;
  status_ = run_triangular({.solves = true,
                            .m = m,
                            .n = n,
                            .t = t,
                            .b = b,
                            .part = part,
                            .is_unit = is_unit,
                            .conj = conj,
                            .alpha = {1}},
                           host_);
}

bool FactorSteps::stops_before(Index work) {
  if (status_ == Status::ok && poller_.stops_before(work)) status_ = Status::interrupted;
  return status_ != Status::ok;
}

LinalgOutcome run_by_recursion(const LinalgProblem& problem, Span matrices,
                               const CompositeHost& host, Scratch& copies) {
  switch (problem.shape.operation) {
    case LinalgOperation::cholesky:
      return run_cholesky(problem, matrices, host, copies);
    case LinalgOperation::qr:
    case LinalgOperation::reflectors:
    case LinalgOperation::form_q:
      return run_qr(problem, matrices, host, copies);
    default:
      return run_lu(problem, matrices, host, copies);
  }
}

}  // namespace gemmkit
