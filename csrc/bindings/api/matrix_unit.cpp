// The limits here come from published benchmarks of Accelerate, and have not been timed. They lean
// towards NumPy, since a call that is left to it is never slower than without install().
#include "bindings/api/matrix_unit.h"

#include <memory>
#include <new>

#include "bindings/common/array.h"
#include "call/call.h"

namespace gemmkit::bindings {
namespace {

// The unit adds outer products of 8 float64 values, so a thinner product leaves part of it idle.
constexpr double min_side = 8;
// In multiply-adds. NEON and the unit are about level at a side of 16, and at 64 the unit is three
// times as fast as a core's peak.
constexpr double min_product_work = 32 * 32 * 32;
// NumPy's einsum runs some tens of microseconds of Python before it multiplies.
constexpr double min_einsum_work = 256 * 256 * 256;
// A factorisation's panels cannot use the unit. At a side of 256 it is two to three times as fast.
constexpr double min_factorisation_work = 128 * 128 * 128;

bool is_blas_type(DType type) {
  return type == DType::f32 || type == DType::f64 || is_complex(type);
}

bool fills_unit(double m, double n, double k) {
  return min(m, min(n, k)) >= min_side && m * n * k >= min_product_work;
}

bool has_blas_layout(const Matrix& x, Index rows, Index cols) {
  const Index size = size_of(x.type);
  const auto has_lines = [&](Index inner, Index outer, Index length) {
    return inner == size && outer % size == 0 && outer / size >= length;
  };
  return has_lines(x.col_stride, x.row_stride, cols) || has_lines(x.row_stride, x.col_stride, rows);
}

// Before version 2.3, np.matmul runs a plain loop on the operands that its BLAS cannot read.
bool matmul_copies_operands() {
  constexpr int numpy_2_3_api = 0x14;
  return PyArray_RUNTIME_VERSION >= numpy_2_3_api;
}

bool is_strict() { return runtime::current_settings().strict; }

}  // namespace

bool suits_matrix_unit(PyArrayObject* a, PyArrayObject* b, bool transposes_b) {
  // The common type of such an operand and any other number is one of these too.
  const auto has_blas_type = [](PyArrayObject* x) {
    const int number = PyArray_TYPE(x);
    return number == NPY_FLOAT || number == NPY_DOUBLE || number == NPY_CFLOAT ||
           number == NPY_CDOUBLE;
  };
  const int a_rank = PyArray_NDIM(a);
  const int b_rank = PyArray_NDIM(b);
  if (a_rank < 2 || b_rank < 2 || !(has_blas_type(a) || has_blas_type(b))) return false;
  const double m = double(PyArray_DIM(a, a_rank - 2));
  const double k = double(PyArray_DIM(a, a_rank - 1));
  const double n = double(PyArray_DIM(b, b_rank - 1 - transposes_b));
  return fills_unit(m, n, k) && !is_strict();
}

bool suits_matrix_unit(const Problem& p) {
  if (!is_blas_type(p.c.type) || !fills_unit(double(p.m), double(p.n), double(p.k))) return false;
  const bool reaches_blas = matmul_copies_operands() ||
                            (has_blas_layout(p.a, p.m, p.k) && has_blas_layout(p.b, p.k, p.n) &&
                             has_blas_layout(p.c, p.m, p.n));
  return reaches_blas && !is_strict();
}

bool suits_matrix_unit(const LinalgProblem& problem) {
  const LinalgShape& shape = problem.shape;
  const Index side = min(shape.m, shape.n);
  const Index depth = shape.operation == LinalgOperation::solve ? max(side, shape.width) : side;
  const double work = double(shape.m) * double(shape.n) * double(depth);
  return double(side) >= min_side && work >= min_factorisation_work && !is_strict();
}

bool suits_matrix_unit(const TensorSum& sum) {
  IndexSet all = 0;
  for (int i = 0; i < sum.count; ++i) all |= sum.factors[i]->index_set();
  if (sum.is_strict || !is_blas_type(sum.type) || elements_of(all, sum.lengths) < min_einsum_work)
    return false;
  const runtime::StrictRounding rounding(true);  // No mode may break a tie between two orders.
  const std::unique_ptr<const Network> network(new (std::nothrow) Network(sum));
  if (!network) return false;
  double on_unit = 0;
  double elsewhere = 0;
  network->for_each_step([&](const Network::StepSizes& step) {
    const double work = step.products * step.m * step.n * step.k;
    (fills_unit(step.m, step.n, step.k) ? on_unit : elsewhere) += work;
  });
  return on_unit >= min_einsum_work && on_unit > elsewhere;
}

}  // namespace gemmkit::bindings
