#include "bindings/common/array.h"
#include "bindings/common/run.h"

namespace gemmkit::bindings {
namespace {

PyArrayObject* as_matrix(PyObject* object) {
  auto* array = reinterpret_cast<PyArrayObject*>(object);
  return PyArray_CheckExact(object) && PyArray_NDIM(array) == 2 ? array : nullptr;
}

// The array whose whole buffer this one is, as a transpose is that of its base; or null. Two
// such buffers are the same or apart.
PyObject* owner_of(PyArrayObject* array) {
  if (!PyArray_ISONESEGMENT(array)) return nullptr;
  if (PyArray_CHKFLAGS(array, NPY_ARRAY_OWNDATA)) return reinterpret_cast<PyObject*>(array);
  PyArrayObject* base = PyArray_BASE(array) ? as_matrix(PyArray_BASE(array)) : nullptr;
  const bool is_whole =
      base && PyArray_CHKFLAGS(base, NPY_ARRAY_OWNDATA) &&
      PyArray_DATA(base) == PyArray_DATA(array) && PyArray_DESCR(base) == PyArray_DESCR(array) &&
      PyArray_DIM(base, 0) * PyArray_DIM(base, 1) == PyArray_DIM(array, 0) * PyArray_DIM(array, 1);
  return is_whole ? PyArray_BASE(array) : nullptr;
}

// `c` may be null.
bool is_memory_safe(PyArrayObject* a, PyArrayObject* b, PyArrayObject* c) {
  if (c && (!PyArray_ISONESEGMENT(c) || !is_plainly_writable(c))) return false;
  PyObject *first = owner_of(a), *second = owner_of(b), *third = c ? owner_of(c) : Py_None;
  if (first && second && third) return third != first && third != second;
  Extent read_a, read_b, written;
  return stays_in_buffer(a, read_a) && stays_in_buffer(b, read_b) &&
         (!c || (stays_in_buffer(c, written) && !written.meets(read_a) && !written.meets(read_b)));
}

// An array that was unpickled has a descriptor of its own.
bool is_type_of(const PyArray_Descr* descr, PyArrayObject* array) {
  const PyArray_Descr* own = PyArray_DESCR(array);
  return own == descr || (own->type_num == descr->type_num && own->byteorder == descr->byteorder);
}

GEMMKIT_INLINE Matrix matrix_of(PyArrayObject* array, DType type) {
  return with_plain_strides({static_cast<Byte*>(PyArray_DATA(array)), PyArray_STRIDE(array, 0),
                             PyArray_STRIDE(array, 1), type},
                            PyArray_DIM(array, 0), PyArray_DIM(array, 1));
}

}  // namespace

[[gnu::flatten]] PyObject* run_plain_matmul(PyObject* first, PyObject* second, PyObject* out,
                                            int threads, const char* warns_as) {
  constexpr Index max_side = 1 << 16;  // No count of bytes or multiplications can then overflow.
  PyArrayObject *a = as_matrix(first), *b = as_matrix(second), *c = out ? as_matrix(out) : nullptr;
  if (!a || !b || (out && !c) || !is_memory_safe(a, b, c)) return declined();

  PyArray_Descr* descr = PyArray_DESCR(a);
  const npy_intp m = PyArray_DIM(a, 0), k = PyArray_DIM(a, 1), n = PyArray_DIM(b, 1);
  DType type;
  if (!is_type_of(descr, b) || !read_type(descr, type) || type == DType::bf16 ||
      PyArray_DIM(b, 0) != k || (m | n | k) >= max_side)
    return declined();
  if (c && (!is_type_of(descr, c) || PyArray_DIM(c, 0) != m || PyArray_DIM(c, 1) != n))
    return declined();
  Py_INCREF(out ? out : reinterpret_cast<PyObject*>(descr));
  if (!out) {
    const npy_intp shape[] = {m, n};
    out = PyArray_NewFromDescr(&PyArray_Type, descr, 2, shape, nullptr, nullptr, 0, nullptr);
    if (!out) return nullptr;
  }

  Problem problem;  // Designated initialisers would clear it first.
  problem.m = m;
  problem.n = n;
  problem.k = k;
  problem.a = matrix_of(a, type);
  problem.b = matrix_of(b, type);
  problem.c = matrix_of(reinterpret_cast<PyArrayObject*>(out), type);
  const auto multiply = [&](runtime::Call& call) { return call.multiply(problem); };
  return result_of(run({.threads = threads}, warns_as, multiply), out);
}

}  // namespace gemmkit::bindings
