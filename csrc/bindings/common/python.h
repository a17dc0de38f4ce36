// The C APIs of CPython and NumPy, and what each file of the extension adds to the module.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL gemmkit_array_api
#define PY_UFUNC_UNIQUE_SYMBOL gemmkit_ufunc_api
#ifndef GEMMKIT_DEFINE_NUMPY_API
#define NO_IMPORT_ARRAY
#define NO_IMPORT_UFUNC
#endif
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>
#include <numpy/ufuncobject.h>

#if PY_VERSION_HEX < 0x030d0000
#define PyThreadState_GetUnchecked _PyThreadState_UncheckedGet
#endif

namespace gemmkit::bindings {

// The hot entries, which use the C API alone. Each returns false with an exception set.
bool add_arguments(PyObject* module);
bool add_attention(PyObject* module);
bool add_batched(PyObject* module);
bool add_context(PyObject* module);
bool add_dot(PyObject* module);
bool add_einsum(PyObject* module);
bool add_entries(PyObject* module);
bool add_kept_plan(PyObject* module);
bool add_linalg(PyObject* module);
bool add_mapped(PyObject* module);
bool add_packed(PyObject* module);
bool add_torch(PyObject* module);
bool add_workspace(PyObject* module);

// For the tables of the C API, which erase a function's type.
template <class Function>
PyCFunction as_method(Function* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}
template <class Function>
void* as_slot(Function* function) {
  return reinterpret_cast<void*>(function);
}

// The type lives as long as the process. Null on failure.
inline PyTypeObject* add_type(PyObject* module, const char* name, int size, unsigned long flags,
                              PyType_Slot* slots) {
  PyType_Spec spec{name, size, 0, static_cast<unsigned>(flags | Py_TPFLAGS_IMMUTABLETYPE), slots};
  auto* type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
  return type && PyModule_AddType(module, type) == 0 ? type : nullptr;
}

// The last step of every deallocator.
inline void free_instance(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  type->tp_free(self);
  Py_DECREF(type);
}

inline PyObject* declined() { return Py_NewRef(Py_NotImplemented); }

}  // namespace gemmkit::bindings
