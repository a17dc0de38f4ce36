// NumPy's other products: the dot family and einsum. Both gemmkit's functions and install()'s hooks
// come here. Each returns the result, null with an exception, or NotImplemented for a call that
// NumPy should compute or refuse. The arrays may be of any subclass.
#pragma once

#include "bindings/common/array.h"
#include "bindings/common/run.h"
#include "composite/network.h"

namespace gemmkit::bindings {

enum class DotKind { dot, inner, vdot };

struct TensorCall {
  runtime::CallOptions options;
  PyArrayObject* out = nullptr;
  const char* warns_as = nullptr;  // What floating-point errors are reported under, if at all.
  bool is_hooked = false;          // Then NumPy keeps what it does better, outside strict mode.

  bool is_strict() const {
    return options.strict < 0 ? runtime::current_settings().strict : options.strict;
  }
  Handlers handlers_while_writing(const void* data) const {
    return is_hooked && out && data == PyArray_DATA(out) ? Handlers::afterwards
                                                         : Handlers::meanwhile;
  }
};

PyObject* run_dot(DotKind kind, PyArrayObject* a, PyArrayObject* b, const TensorCall& call);

struct EinsumKeywords {
  PyObject *dtype = nullptr, *order = nullptr, *casting = nullptr;
  PyObject* optimize = nullptr;  // Null for the function of NumPy that has no such keyword.
};
// `args` are np.einsum's positional ones.
PyObject* run_einsum(PyObject* const* args, Py_ssize_t count, const EinsumKeywords& keywords,
                     const TensorCall& call);

inline bool has_string_subscripts(PyObject* const* args) {
  return PyUnicode_Check(args[0]) || PyBytes_Check(args[0]);
}
inline bool is_word(PyObject* x, const char* word) {
  return PyUnicode_Check(x) && PyUnicode_CompareWithASCIIString(x, word) == 0;
}

// The `threads`, `strict` and `workspace` of gemmkit's functions, and their `out`.
bool read_tensor_call(PyObject* out, PyObject* const* options, TensorCall& call);

inline PyArrayObject* as_array(PyObject* object) {
  return reinterpret_cast<PyArrayObject*>(object);
}
inline PyObject* as_object(PyArrayObject* array) { return reinterpret_cast<PyObject*>(array); }

// The array's address and type, without strides. The engine must have that type.
inline Matrix corner_of(PyArrayObject* array) {
  Matrix corner{static_cast<Byte*>(PyArray_DATA(array))};
  read_type(PyArray_DESCR(array), corner.type);
  return corner;
}

// Whether a result can be written straight to `out` while these are read. False with no exception.
bool can_write_beside(PyArrayObject* out, PyArrayObject* const* inputs, int count);

// A new reference to the array, or to a copy if the engine cannot convert it to `type` as it reads.
PyArrayObject* readable_as(PyArrayObject* array, PyArray_Descr* type);

// Takes the reference of `result`. Copies it to `out` if that is another array, and makes a scalar
// of one without dimensions.
PyObject* deliver(Outcome outcome, PyArrayObject* result, PyArrayObject* out);

// Plans and runs it. provide(network) gives the result, or null with an exception set.
Outcome run_network(const TensorSum& sum, const TensorCall& call,
                    FunctionRef<const NamedTensor*, const Network&> provide);

// NumPy sums these at the speed of the cache, with less to set up. Its BLAS takes threads, which
// change the bits, only for longer ones: OpenBLAS above 10,000 terms.
inline bool is_short_inner_product(Index length, int type_number) {
  if (type_number == NPY_HALF) return length <= 16;
  return length <= (PyTypeNum_ISINTEGER(type_number) ? 512 : 10'000);
}

// Whether NumPy's plain loop over integers is done before the engine has widened and packed them.
bool is_quicker_in_numpy(const Problem& problem, bool is_loop);

}  // namespace gemmkit::bindings
