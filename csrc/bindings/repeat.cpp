#include "bindings/repeat.h"

#include "bindings/array.h"
#include "bindings/float_errors.h"
#include "bindings/forced.h"
#include "runtime/call.h"

namespace gemmkit::bindings {
namespace {

// The header of a matrix of one of NumPy's own types, whose descriptors are never freed.
struct Header {
  PyArray_Descr* descr;
  npy_intp shape[2], strides[2];

  static Header of(PyArrayObject* array) {
    const npy_intp *shape = PyArray_DIMS(array), *strides = PyArray_STRIDES(array);
    return {PyArray_DESCR(array), {shape[0], shape[1]}, {strides[0], strides[1]}};
  }
  bool operator==(const Header&) const = default;
};

struct Entry {
  uint64_t settings = 0;  // No stamp is 0.
  Header a, b, c;
  Problem problem;
  Plan plan;
};

// Guarded by the GIL.
constexpr int table_bits = 3;
Entry table[1 << table_bits];

PyArrayObject* as_matrix(PyObject* object) {
  auto* array = reinterpret_cast<PyArrayObject*>(object);
  return PyArray_CheckExact(object) && PyArray_NDIM(array) == 2 ? array : nullptr;
}

Entry& entry_for(PyArrayObject* a, PyArrayObject* b) {
  const uint64_t hash = (PyArray_DIM(a, 0) * 128 + PyArray_DIM(a, 1)) * 128 + PyArray_DIM(b, 1);
  return table[hash * 0x9e37'79b9'7f4a'7c15 >> (64 - table_bits)];
}

Byte* data_of(PyArrayObject* array) { return static_cast<Byte*>(PyArray_DATA(array)); }

}  // namespace

void remember_matmul(PyObject* first, PyObject* second, PyObject* result, const Problem& problem,
                     const Plan& plan) {
  PyArrayObject *a = as_matrix(first), *b = as_matrix(second), *c = as_matrix(result);
  if (!a || !b || !c || !plan.is_bare || !PyArray_IS_C_CONTIGUOUS(c)) return;
  PyArray_Descr* builtin = PyArray_DescrFromType(PyArray_TYPE(c));
  Py_DECREF(builtin);  // NumPy keeps it.
  if (PyArray_DESCR(a) == builtin && PyArray_DESCR(b) == builtin && PyArray_DESCR(c) == builtin)
    entry_for(a, b) = {
        runtime::settings_stamp(), Header::of(a), Header::of(b), Header::of(c), problem, plan};
}

bool repeat_matmul(PyObject* first, PyObject* second, PyObject* out, PyObject*& result) {
  PyArrayObject *a = as_matrix(first), *b = as_matrix(second);
  if (!a || !b) return false;
  Entry& entry = entry_for(a, b);
  Extent read_a, read_b, written;
  if (Header::of(a) != entry.a || Header::of(b) != entry.b || !stays_in_buffer(a, read_a) ||
      !stays_in_buffer(b, read_b) || entry.settings != runtime::settings_stamp() ||
      forced_choices() ||
      (entry.plan.arithmetic.strict && runtime::float_mode() != runtime::ieee_mode))
    return false;

  if (out) {
    PyArrayObject* c = as_matrix(out);
    if (!c || Header::of(c) != entry.c || !is_plainly_writable(c) || !stays_in_buffer(c, written) ||
        written.meets(read_a) || written.meets(read_b))
      return false;
    result = Py_NewRef(out);
  } else {
    Py_INCREF(entry.c.descr);
    result = PyArray_NewFromDescr(&PyArray_Type, entry.c.descr, 2, entry.c.shape, nullptr, nullptr,
                                  0, nullptr);
    if (!result) return true;
  }

  Problem& problem = entry.problem;
  problem.a.data = data_of(a), problem.b.data = data_of(b);
  problem.c.data = data_of(reinterpret_cast<PyArrayObject*>(result));
  runtime::take_float_flags();
  execute_bare(problem, entry.plan, runtime::machine());
  const runtime::FloatFlags flags = runtime::take_float_flags();
  if (flags && !report_float_errors(genuine_flags(problem, flags))) Py_CLEAR(result);
  return true;
}

}  // namespace gemmkit::bindings
