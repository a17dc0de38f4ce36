#include "bindings/repeat.h"

#include "bindings/array.h"
#include "bindings/float_errors.h"
#include "bindings/forced.h"
#include "bindings/plan_cache.h"

namespace gemmkit::bindings {
namespace {

Header header_of(PyArrayObject* array) {
  const npy_intp *shape = PyArray_DIMS(array), *strides = PyArray_STRIDES(array);
  return {PyArray_DESCR(array), {shape[0], shape[1]}, {strides[0], strides[1]}};
}

PyArrayObject* as_matrix(PyObject* object) {
  auto* array = reinterpret_cast<PyArrayObject*>(object);
  return PyArray_CheckExact(object) && PyArray_NDIM(array) == 2 ? array : nullptr;
}

Byte* data_of(PyArrayObject* array) { return static_cast<Byte*>(PyArray_DATA(array)); }

// Whether the arrays are still what the Problem says: a handler of an error may have reshaped one.
bool is_product_of(const Problem& problem, PyArrayObject* a, PyArrayObject* b, PyArrayObject* c) {
  const auto is_seen_as = [](PyArrayObject* array, const Matrix& matrix, Index rows, Index cols) {
    Matrix now;
    Index now_rows, now_cols;
    return read_matrix(reinterpret_cast<PyObject*>(array), now, now_rows, now_cols) &&
           now_rows == rows && now_cols == cols && now.type == matrix.type &&
           (rows == 1 || now.row_stride == matrix.row_stride) &&
           (cols == 1 || now.col_stride == matrix.col_stride);
  };
  return is_seen_as(a, problem.a, problem.m, problem.k) &&
         is_seen_as(b, problem.b, problem.k, problem.n) &&
         is_seen_as(c, problem.c, problem.m, problem.n);
}

}  // namespace

void remember_matmul(PyObject* first, PyObject* second, PyObject* result, const Problem& problem) {
  PyArrayObject *a = as_matrix(first), *b = as_matrix(second), *c = as_matrix(result);
  const tuning::Aids* aids = tuning::current_aids();
  if (!a || !b || !c || !PyArray_IS_C_CONTIGUOUS(c) || (aids && aids->log)) return;
  PyArray_Descr* builtin = PyArray_DescrFromType(PyArray_TYPE(c));
  Py_DECREF(builtin);  // NumPy keeps it.
  if (PyArray_DESCR(a) != builtin || PyArray_DESCR(b) != builtin || PyArray_DESCR(c) != builtin)
    return;
  const uint64_t stamp = runtime::settings_stamp();
  CachedPlan* entry = find_plan(problem, {});
  if (!entry || !entry->circumstances.threads || !entry->plan.skips_driver ||
      !is_product_of(problem, a, b, c))
    return;
  entry->stamp = stamp, ++entry->changes;
  entry->a = header_of(a), entry->b = header_of(b), entry->c = header_of(c);
}

bool repeat_matmul(PyObject* first, PyObject* second, PyObject* out, PyObject*& result) {
  PyArrayObject *a = as_matrix(first), *b = as_matrix(second);
  if (!a || !b) return false;
  CachedPlan& entry = place_of(PyArray_DIM(a, 0), PyArray_DIM(b, 1), PyArray_DIM(a, 1),
                               PyArray_STRIDE(a, 1), PyArray_STRIDE(b, 1));
  if (header_of(a) != entry.a || header_of(b) != entry.b ||
      entry.stamp != runtime::settings_stamp() || forced_choices() ||
      (entry.plan.arithmetic.strict && runtime::float_mode() != runtime::ieee_mode))
    return false;

  // Finding a buffer or allocating one may run Python code, and so other products.
  const uint64_t changes = entry.changes;
  npy_intp shape[] = {entry.c.shape[0], entry.c.shape[1]};
  PyArray_Descr* descr = entry.c.descr;
  Extent read_a, read_b, written;
  if (!stays_in_buffer(a, read_a) || !stays_in_buffer(b, read_b)) return false;
  if (out) {
    PyArrayObject* c = as_matrix(out);
    if (!c || header_of(c) != entry.c || !is_plainly_writable(c) || !stays_in_buffer(c, written) ||
        written.meets(read_a) || written.meets(read_b))
      return false;
    result = Py_NewRef(out);
  } else {
    Py_INCREF(descr);
    result = PyArray_NewFromDescr(&PyArray_Type, descr, 2, shape, nullptr, nullptr, 0, nullptr);
    if (!result) return true;
  }
  if (entry.changes != changes) [[unlikely]] {
    Py_DECREF(result);
    return false;
  }

  const Problem& problem = entry.model.moved_to(data_of(a), data_of(b),
                                                data_of(reinterpret_cast<PyArrayObject*>(result)));
  runtime::take_float_flags();
  execute_without_driver(problem, entry.plan, runtime::machine());
  const runtime::FloatFlags flags = runtime::take_float_flags();
  if (flags && !report_float_errors(flags)) Py_CLEAR(result);
  return true;
}

}  // namespace gemmkit::bindings
