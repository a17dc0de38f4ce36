#include "bindings/common/product.h"

#include <initializer_list>

#include "bindings/common/array.h"
#include "bindings/common/objects.h"

namespace gemmkit::bindings {
namespace {

// An array, or a packed operand posing as one.
struct Operand {
  Byte* data;
  int rank;
  const npy_intp* shape;
  const npy_intp* strides;
  PyArray_Descr* descr;
  DType type;

  bool read(PyObject* object) {
    PyArrayObject* array = as_plain_array(object);
    if (!array) return false;
    data = static_cast<Byte*>(PyArray_DATA(array));
    rank = PyArray_NDIM(array);
    shape = PyArray_DIMS(array);
    strides = PyArray_STRIDES(array);
    descr = PyArray_DESCR(array);
    return read_type(descr, type);
  }

  bool read_factor(PyObject* object, bool is_lhs, const Packed*& packed) {
    if (as_plain_array(object)) return read(object) && rank > 0;
    static constexpr npy_intp no_strides[2] = {};
    const PackedObject* found = as_packed(object);
    if (!found || found->is_lhs != is_lhs) return false;
    *this = {nullptr, 2, found->shape, no_strides, found->descr, found->packed.type};
    packed = &found->packed;
    return true;
  }

  // Axes count from the last, which is 1. One that is missing has size 1, as in broadcasting.
  Index size(int axis) const { return axis <= rank ? shape[rank - axis] : 1; }
  Index stride(int axis) const { return size(axis) == 1 ? 0 : strides[rank - axis]; }

  // An axis of 0 is one that a 1-D factor dropped.
  Matrix matrix(int row_axis, int col_axis, Index rows, Index cols) const {
    return with_plain_strides(
        {data, row_axis ? stride(row_axis) : 0, col_axis ? stride(col_axis) : 0, type}, rows, cols);
  }
};

// Which of C's axes, counted from the last, are its rows and columns: 0 if dropped.
struct ResultAxes {
  int rows, cols, count;

  ResultAxes(const Operand& a, const Operand& b)
      : rows(a.rank == 1 ? 0 : 1 + (b.rank > 1)), cols(b.rank > 1), count(max(rows, cols)) {}
};

// NumPy has no bfloat16 loop, and treats it as float32.
PyArray_Descr* promoted_type(const Operand& a, const Operand& b) {
  PyArray_Descr* first = a.type == DType::bf16 ? builtin_type(NPY_FLOAT) : a.descr;
  PyArray_Descr* second = b.type == DType::bf16 ? builtin_type(NPY_FLOAT) : b.descr;
  if (first == second) return first;
  PyArray_Descr* promoted = PyArray_PromoteTypes(first, second);
  if (!promoted) {
    PyErr_Clear();
    return nullptr;
  }
  const int number = promoted->type_num;
  Py_DECREF(promoted);
  return builtin_type(number);
}

PyArray_Descr* requested_type(PyObject* dtype) {
  PyArray_Descr* descr = nullptr;
  DType type;
  const bool is_known = PyArray_DescrConverter(dtype, &descr) && read_type(descr, type);
  PyArray_Descr* found = is_known && type != DType::bf16 ? builtin_type(descr->type_num) : nullptr;
  Py_XDECREF(descr);
  PyErr_Clear();
  return found;
}

// The type of a C that was not given, or null.
PyArray_Descr* default_type(Rules rules, const Arguments& arguments, const Operand& a,
                            const Operand& b) {
  if (rules == Rules::int8) return builtin_type(NPY_INT32);
  if (rules == Rules::requant)
    return arguments[arg::dtype] ? requested_type(arguments[arg::dtype]) : builtin_type(NPY_INT8);
  return rules == Rules::floating && a.type == b.type ? a.descr : promoted_type(a, b);
}

// Whether C has the type that NumPy's promotion, or the `dtype` argument, asks for.
bool has_expected_type(Rules rules, const Arguments& arguments, const Operand& a, const Operand& b,
                       DType c) {
  const bool is_promoted = rules == Rules::matmul && (a.type != c || b.type != c);
  if (!is_promoted && !arguments[arg::dtype]) return true;
  const PyArray_Descr* descr =
      is_promoted ? promoted_type(a, b) : requested_type(arguments[arg::dtype]);
  DType expected;
  if (!descr || !read_type(descr, expected)) return false;
  // Rounding a float32 sum straight to a half type is what NumPy's cast to `out` would do.
  return expected == c || (is_promoted && expected == DType::f32 && is_half(c));
}

// Fills in the sizes, A, B, their side of the stack and C's shape.
bool read_factors(const Operand& a, const Operand& b, Product& product) {
  Problem& problem = product.problem;
  const int depth_axis = b.rank == 1 ? 1 : 2;
  problem.m = a.size(2);
  problem.k = a.size(1);
  problem.n = b.rank == 1 ? 1 : b.size(1);
  if (b.size(depth_axis) != problem.k) return false;
  problem.a = a.matrix(2, 1, problem.m, problem.k);
  problem.b = b.matrix(depth_axis, 1, problem.k, problem.n);

  Index work;
  bool overflow = __builtin_mul_overflow(max<Index>(problem.m, 1), max<Index>(problem.n, 1), &work);
  overflow |= __builtin_mul_overflow(work, max<Index>(problem.k, 1), &work);
  int rank = 0;
  for (int axis = max(a.rank, b.rank); axis > 2; --axis, ++rank) {
    const Index size = a.size(axis) == 1 ? b.size(axis) : a.size(axis);
    if (b.size(axis) != 1 && b.size(axis) != size) return false;
    product.stack[rank] = {.size = size, .a = a.stride(axis), .b = b.stride(axis)};
    product.result_shape[rank] = size;
    overflow |= __builtin_mul_overflow(work, max<Index>(size, 1), &work);
  }
  problem.stack = product.stack;
  problem.stack_rank = rank;
  if (a.rank > 1) product.result_shape[rank++] = problem.m;
  if (b.rank > 1) product.result_shape[rank++] = problem.n;
  product.result_rank = rank;
  return !overflow;
}

// Describes the C that would be allocated. False if its size overflows.
bool imagine_result(Rules rules, Product& product, Operand& c) {
  const Problem& problem = product.problem;
  npy_intp* const strides = product.result_strides;
  c = {nullptr, product.result_rank, product.result_shape, strides, product.result_type, {}};
  if (!c.descr || !read_type(c.descr, c.type)) return false;
  // matmul orders the stack axes as the inputs order theirs.
  int order[NPY_MAXDIMS];
  const int ordered = rules == Rules::matmul && problem.stack_rank > 1 ? problem.stack_rank : 0;
  const auto stride = [&](int operand, int axis) {
    return operand ? problem.stack[axis].b : problem.stack[axis].a;
  };
  order_as_iterator(ordered, 2, stride, order);
  product.is_c_ordered = ordered == 0;
  npy_intp bytes = size_of(c.type);
  for (int place = c.rank; place-- > 0;) {
    const int axis = place < ordered ? order[ordered - 1 - place] : place;
    strides[axis] = bytes;
    if (__builtin_mul_overflow(bytes, max<npy_intp>(c.shape[axis], 1), &bytes)) return false;
  }
  return true;
}

bool has_result_shape(const Operand& c, const Product& product) {
  if (c.rank != product.result_rank) return false;
  for (int axis = 0; axis < c.rank; ++axis)
    if (c.shape[axis] != product.result_shape[axis]) return false;
  return true;
}

// Lays an operand of C's shape, or one that broadcasts to it, over the matrix and the stack.
Matrix lay_over_result(const Operand& operand, ResultAxes axes, Index StackAxis::* stride,
                       Product& product) {
  const int rank = product.problem.stack_rank;
  for (int axis = 0; axis < rank; ++axis)
    product.stack[axis].*stride = operand.stride(axes.count + rank - axis);
  return operand.matrix(axes.rows, axes.cols, product.problem.m, product.problem.n);
}

bool read_residual(PyObject* object, const Operand& c, ResultAxes axes, Product& product) {
  Operand residual;
  if (!residual.read(object) || residual.rank > c.rank || !is_in(residual.type, product.addends))
    return false;
  for (int axis = 1; axis <= residual.rank; ++axis)
    if (residual.size(axis) != 1 && residual.size(axis) != c.size(axis)) return false;
  product.epilogue.residual = lay_over_result(residual, axes, &StackAxis::residual, product);
  product.problem.epilogue = &product.epilogue;
  return true;
}

bool memory_is_safe(const Arguments& arguments) {
  auto* c = reinterpret_cast<PyArrayObject*>(arguments[arg::c]);
  Extent written;
  if (c) {
    if (!is_plainly_writable(c)) return false;
    if (!stays_in_buffer(c, written)) return false;
    if (!PyArray_ISONESEGMENT(c) && !written.is_empty() && !has_distinct_elements(layout_of(c)))
      return false;
  }
  const auto is_safe = [&](arg::Name name) {
    PyArrayObject* input = arguments[name] ? as_plain_array(arguments[name]) : nullptr;
    if (!input) return true;
    Extent read;
    return stays_in_buffer(input, read) &&
           (!read.meets(written) || are_interleaved(layout_of(c), layout_of(input)));
  };
  if (!is_safe(arg::a) || !is_safe(arg::b)) return false;
  return !arguments.has_any(arg::set(arg::bias, arg::residual, arg::scale)) ||
         (is_safe(arg::bias) && is_safe(arg::residual) && is_safe(arg::scale));
}

// Knowing that both factors are matrices lets the compiler drop every loop over axes.
template <bool AreMatrices>
bool read_rest(Rules rules, const Arguments& arguments, Trust trust, Operand a, Operand b,
               Product& product) {
  if constexpr (AreMatrices) a.rank = b.rank = 2;
  if (!read_factors(a, b, product)) return false;
  Problem& problem = product.problem;
  Operand c;
  if (arguments[arg::c]) {
    if (!c.read(arguments[arg::c]) || !has_result_shape(c, product)) return false;
  } else {
    product.result_type = default_type(rules, arguments, a, b);
    if (!imagine_result(rules, product, c)) return false;
  }
  const TypeRule* rule = find_type_rule(rules, a.type, b.type, c.type);
  if (!rule || (trust == Trust::none && !has_expected_type(rules, arguments, a, b, c.type)))
    return false;
  product.addends = rule->addends;
  const ResultAxes axes(a, b);
  problem.c = lay_over_result(c, axes, &StackAxis::c, product);

  if (rules == Rules::requant || arguments.has_any(~(arg::operands | arg::call_options))) {
    product.is_validated = trust == Trust::validated;
    if (!read_options(rules, arguments, product)) return false;
    if (arguments[arg::residual] && !read_residual(arguments[arg::residual], c, axes, product))
      return false;
  }
  return trust == Trust::validated || memory_is_safe(arguments);
}

}  // namespace

[[gnu::flatten]] bool read_product(Rules rules, const Arguments& arguments, Trust trust,
                                   Product& product) {
  Operand a, b;
  if (arguments.has_any(~(arg::operands | arg::options_of(rules))) ||
      !a.read_factor(arguments[arg::a], true, product.problem.packed_a) ||
      !b.read_factor(arguments[arg::b], false, product.problem.packed_b))
    return false;
  return a.rank == 2 && b.rank == 2 ? read_rest<true>(rules, arguments, trust, a, b, product)
                                    : read_rest<false>(rules, arguments, trust, a, b, product);
}

PyObject* provide_result(const Arguments& arguments, Product& product) {
  if (arguments[arg::c]) return Py_NewRef(arguments[arg::c]);
  Py_INCREF(product.result_type);
  PyObject* c = PyArray_NewFromDescr(
      &PyArray_Type, product.result_type, product.result_rank, product.result_shape,
      product.is_c_ordered ? nullptr : product.result_strides, nullptr, 0, nullptr);
  if (c) product.problem.c.data = static_cast<Byte*>(PyArray_DATA(as_plain_array(c)));
  return c;
}

}  // namespace gemmkit::bindings
