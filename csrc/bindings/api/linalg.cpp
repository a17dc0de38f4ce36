#include "bindings/api/linalg.h"

#include <initializer_list>

namespace gemmkit::bindings {
namespace {

using Fn = LinalgFunction;
using Op = LinalgOperation;

// NumPy's own error and named tuples. They live as long as the process.
PyObject* linalg_error;
PyTypeObject* result_types[linalg_function_count];

const char* failure_of(Op operation) {
  return operation == Op::cholesky ? "Matrix is not positive definite"
         : operation == Op::eigh   ? "Eigenvalues did not converge"
         : operation == Op::svd    ? "SVD did not converge"
                                   : "Singular matrix";
}

PyArrayObject* as_factorable(PyObject* object) {
  PyArrayObject* array = as_plain_array(object);
  if (!array || !PyArray_ISNOTSWAPPED(array) || PyArray_SIZE(array) == 0) return nullptr;
  const int type = PyArray_TYPE(array);
  const bool is_typed =
      type == NPY_FLOAT || type == NPY_DOUBLE || type == NPY_CFLOAT || type == NPY_CDOUBLE;
  Extent extent;
  return is_typed && stays_in_buffer(array, extent) ? array : nullptr;
}

// Reads a request's arrays into a problem, and makes its results. It has no destructor: see run.h.
class LinalgArrays {
 public:
  LinalgProblem problem{};

  bool read(const LinalgRequest& request) {
    PyArrayObject* const a = as_factorable(request.a);
    if (!a || PyArray_NDIM(a) < 2) return false;
    type_ = PyArray_TYPE(a);
    const Index m = PyArray_DIM(a, PyArray_NDIM(a) - 2), n = PyArray_DIM(a, PyArray_NDIM(a) - 1);
    const Fn function = request.function;
    if (m != n && function != Fn::qr && function != Fn::svd && function != Fn::svdvals)
      return false;
    rank_ = PyArray_NDIM(a) - 2;
    PyArrayObject* const b = request.b ? as_factorable(request.b) : nullptr;
    Index sides = 1;
    if (function == Fn::solve) {
      if (!b || PyArray_TYPE(b) != type_ || PyArray_NDIM(b) == 0) return false;
      side_rank_ = min(PyArray_NDIM(b), 2);
      const int leading = PyArray_NDIM(b) - side_rank_;
      if (PyArray_DIM(b, leading) != n) return false;
      if (side_rank_ == 2) sides = PyArray_DIM(b, leading + 1);
      rank_ = max(rank_, leading);
    }
    for (int axis = 0; axis < rank_; ++axis) axes_[axis] = {1, {}};
    problem.shape = linalg_shape(function, request.variant, m, n, sides);
    problem.axes = axes_;
    problem.rank = rank_;
    return place(operand::a, a, 2) && (!b || place(operand::b, b, side_rank_));
  }

  // False with an exception, and then none is left.
  bool make_results() {
    const Index m = problem.shape.m, n = problem.shape.n, width = problem.shape.width;
    const Index k = min(m, n);
    const int real = type_ == NPY_FLOAT || type_ == NPY_CFLOAT ? NPY_FLOAT : NPY_DOUBLE;
    using namespace operand;
    switch (problem.shape.operation) {
      case Op::solve:
        return side_rank_ == 1 ? add(x, type_, {n}) : add(x, type_, {n, width});
      case Op::det:
        return add(x, type_, {});
      case Op::slogdet:
        return add(x, type_, {}) && add(y, real, {});
      case Op::qr:
        return (width == 0 || add(x, type_, {m, width})) && add(y, type_, {max(k, width), n});
      case Op::reflectors:
        return add(x, type_, {m, n}) && add(y, type_, {k});
      case Op::eigh:
        return add(x, real, {n}) && (width == 0 || add(y, type_, {n, n}));
      case Op::svd:
        if (width == 0) return add(y, real, {k});
        return add(x, type_, {m, min(m, width)}) && add(y, real, {k}) &&
               add(z, type_, {min(n, width), n});
      default:
        return add(x, type_, {n, n});
    }
  }

  // Hands over the one result, or a tuple of this type.
  PyObject* finish(PyTypeObject* tuple_type) {
    if (result_count_ == 1) return PyArray_Return(results_[0]);
    PyObject* const items = PyTuple_New(result_count_);
    if (!items) return abandon();
    bool is_whole = true;
    for (int i = 0; i < result_count_; ++i) {
      PyObject* const item = PyArray_Return(results_[i]);
      is_whole &= item != nullptr;
      PyTuple_SET_ITEM(items, i, item);
    }
    // tuple.__new__(type, items), which is all that a named tuple's own __new__ does.
    PyObject* const arguments = is_whole ? PyTuple_Pack(1, items) : nullptr;
    PyObject* const tuple =
        arguments ? PyTuple_Type.tp_new(tuple_type, arguments, nullptr) : nullptr;
    Py_XDECREF(arguments);
    Py_DECREF(items);
    return tuple;
  }

  PyObject* abandon() {
    while (result_count_ > 0) Py_DECREF(results_[--result_count_]);
    return nullptr;
  }

 private:
  // False if its leading axes do not broadcast with the others'.
  bool place(int which, PyArrayObject* array, int core_rank) {
    const int leading = PyArray_NDIM(array) - core_rank;
    Matrix& matrix = problem.operands[which] = corner_of(array);
    matrix.row_stride = core_rank > 0 ? PyArray_STRIDE(array, leading) : 0;
    matrix.col_stride =
        core_rank > 1 ? PyArray_STRIDE(array, leading + 1) : PyArray_ITEMSIZE(array);
    for (int axis = 0; axis < leading; ++axis) {
      LinalgAxis& along = axes_[rank_ - leading + axis];
      const Index size = PyArray_DIM(array, axis);
      if (size == 1) continue;
      if (along.size != 1 && along.size != size) return false;
      along.size = size;
      along.strides[which] = PyArray_STRIDE(array, axis);
    }
    return true;
  }

  bool add(int which, int type, std::initializer_list<Index> core) {
    npy_intp shape[NPY_MAXDIMS];
    int rank = 0;
    for (; rank < rank_; ++rank) shape[rank] = axes_[rank].size;
    for (const Index size : core) shape[rank++] = size;
    PyArrayObject* const result = as_array(PyArray_SimpleNew(rank, shape, type));
    if (!result) {
      abandon();
      return false;
    }
    results_[result_count_++] = result;
    return place(which, result, int(core.size()));
  }

  LinalgAxis axes_[NPY_MAXDIMS];
  int rank_ = 0, side_rank_ = 0, type_ = 0;
  PyArrayObject* results_[3];
  int result_count_ = 0;
};

// NumPy passes on the floating-point errors of a determinant, and of its cast to single precision.
Outcome report_flags(const LinalgRequest& request, const LinalgProblem& problem,
                     runtime::FloatFlags flags) {
  if (request.function == Fn::det || request.function == Fn::slogdet)
    return report(Status::ok, flags, linalg_function_names[int(request.function)]);
  const DType type = problem.operands[operand::a].type;
  const bool is_cast = type == DType::f32 || type == DType::c64;
  return report(Status::ok, is_cast ? flags & runtime::float_flag::overflow : 0, "cast");
}

// linalg(function, variant, a, b, threads, strict)
PyObject* linalg(PyObject*, PyObject* const* args, Py_ssize_t count) {
  TensorCall call;
  if (count != 6) return declined();
  PyObject* const options[] = {args[4], args[5], Py_None};
  const long function = PyLong_AsLong(args[0]), variant = PyLong_AsLong(args[1]);
  if (PyErr_Occurred()) return nullptr;
  if (function < 0 || function >= linalg_function_count ||
      !read_tensor_call(Py_None, options, call))
    return declined();
  PyObject* const b = Fn(function) == Fn::solve ? args[3] : nullptr;
  Index matrices;
  return run_linalg_request({Fn(function), LinalgVariant(variant), args[2], b, call.options},
                            matrices);
}

bool find_numpys_types() {
  PyObject* const module = PyImport_ImportModule("numpy.linalg._linalg");
  if (!module) return false;
  const auto find = [&](Fn function, const char* name) {
    PyObject* const type = PyObject_GetAttrString(module, name);
    return result_types[int(function)] = reinterpret_cast<PyTypeObject*>(type);
  };
  const bool has_all = (linalg_error = PyObject_GetAttrString(module, "LinAlgError")) &&
                       find(Fn::slogdet, "SlogdetResult") && find(Fn::qr, "QRResult") &&
                       find(Fn::eigh, "EighResult") && find(Fn::svd, "SVDResult");
  Py_DECREF(module);
  return has_all;
}

}  // namespace

LinalgShape linalg_shape(Fn function, LinalgVariant variant, Index m, Index n, Index sides) {
  const bool is_complete = variant == LinalgVariant::complete;
  switch (function) {
    case Fn::solve:
      return {Op::solve, m, n, sides};
    case Fn::inv:
      return {Op::invert, m, n, n};
    case Fn::det:
      return {Op::det, m, n, 0};
    case Fn::slogdet:
      return {Op::slogdet, m, n, 0};
    case Fn::cholesky:
      return {Op::cholesky, m, n, 0};
    case Fn::qr:
      if (variant == LinalgVariant::raw) return {Op::reflectors, m, n, 0};
      return {Op::qr, m, n, variant == LinalgVariant::r ? 0 : is_complete ? m : min(m, n)};
    case Fn::eigh:
      return {Op::eigh, m, n, n};
    case Fn::eigvalsh:
      return {Op::eigh, m, n, 0};
    case Fn::svd:
      return {Op::svd, m, n, is_complete ? max(m, n) : min(m, n)};
    default:
      return {Op::svd, m, n, 0};
  }
}

// The transpose of a Hermitian matrix is its conjugate, whose Cholesky factor is U's transpose.
void turn_to_lower(LinalgProblem& problem) {
  problem.operands[operand::a] = problem.operands[operand::a].transposed();
  if (problem.shape.operation == Op::cholesky)
    problem.operands[operand::x] = problem.operands[operand::x].transposed();
  else
    problem.shape.conj = true;
}

PyObject* run_linalg_request(const LinalgRequest& request, Index& matrices) {
  LinalgArrays arrays;
  LinalgProblem& problem = arrays.problem;
  if (!arrays.read(request)) return declined();
  if (is_spectral(problem.shape.operation) && !fits_lanes(problem.shape)) return declined();
  if (request.is_hooked && !takes_from_numpy(problem)) return declined();
  if (!arrays.make_results()) return nullptr;
  if (request.variant == LinalgVariant::upper) turn_to_lower(problem);
  matrices = problem.count();

  // Work of a few microseconds keeps the GIL, which another thread might not give back for long.
  constexpr double brief_work = 320'000;
  PythonCaller caller;
  runtime::CallOptions options = request.options;
  if (double(matrices) * work_per_matrix(problem) > brief_work) options.caller = &caller;
  LinalgOutcome outcome;
  runtime::take_float_flags();
  {
    runtime::Call call(options);
    outcome = runtime::run_linalg(call, problem);
  }
  const runtime::FloatFlags flags = runtime::take_float_flags();
  caller.end_long_work();

  if (outcome.status != Status::ok)
    report(outcome.status);
  else if (outcome.has_failed)
    PyErr_SetString(linalg_error, failure_of(problem.shape.operation));
  else if (report_flags(request, problem, flags) == Outcome::done)
    return arrays.finish(request.variant == LinalgVariant::raw
                             ? &PyTuple_Type
                             : result_types[int(request.function)]);
  return arrays.abandon();
}

bool add_linalg(PyObject* module) {
  static PyMethodDef functions[] = {{"linalg", as_method(linalg), METH_FASTCALL, nullptr}, {}};
  return find_numpys_types() && PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace gemmkit::bindings
