#include "bindings/common/array.h"

#include <atomic>
#include <cstring>

namespace gemmkit::bindings {
namespace {

// More than any real chain of bases has; a chain through Python objects might be a loop.
constexpr int max_bases = 4096;

Extent extent_at(const void* data, Py_ssize_t bytes) {
  const auto begin = reinterpret_cast<uintptr_t>(data);
  return {begin, begin + bytes};
}

bool find_exported_buffer(PyObject* exporter, Extent& buffer) {
  if (!PyObject_CheckBuffer(exporter)) return false;
  Py_buffer view;
  if (PyObject_GetBuffer(exporter, &view, PyBUF_SIMPLE) != 0) {
    PyErr_Clear();
    return false;
  }
  buffer = extent_at(view.buf, view.len);
  PyBuffer_Release(&view);
  return true;
}

// The array that as_strided was given, which its helper object keeps alive; otherwise null.
PyObject* source_of_strided_view(PyObject* base) {
  if (std::strcmp(Py_TYPE(base)->tp_name, "DummyArray") != 0) return nullptr;
  PyObject* source = PyObject_GetAttrString(base, "base");
  if (!source) PyErr_Clear();
  const bool is_kept_alive = source && Py_REFCNT(source) > 1;
  Py_XDECREF(source);
  return is_kept_alive ? source : nullptr;
}

}  // namespace

bool is_bfloat16(const PyArray_Descr* descr) {
  static constinit std::atomic<const PyTypeObject*> known{nullptr};
  if (descr->typeobj == known.load(std::memory_order_relaxed)) return true;
  // Early versions of ml_dtypes, such as 0.5.0, leave the module out of the name.
  const char* name = descr->typeobj->tp_name;
  const bool is_early = PyTypeNum_ISUSERDEF(descr->type_num) && PyDataType_ELSIZE(descr) == 2 &&
                        std::strcmp(name, "bfloat16") == 0;
  if (!is_early && std::strcmp(name, "ml_dtypes.bfloat16") != 0) return false;
  known.store(descr->typeobj, std::memory_order_relaxed);
  return true;
}

bool read_matrix(PyObject* object, Matrix& matrix, Index& rows, Index& cols) {
  PyArrayObject* array = as_plain_array(object);
  if (!array || PyArray_NDIM(array) != 2) return false;
  matrix = {static_cast<Byte*>(PyArray_DATA(array)), PyArray_STRIDE(array, 0),
            PyArray_STRIDE(array, 1)};
  rows = PyArray_DIM(array, 0);
  cols = PyArray_DIM(array, 1);
  return read_type(PyArray_DESCR(array), matrix.type);
}

bool find_buffer(PyArrayObject* array, Extent& buffer) {
  PyObject* base = reinterpret_cast<PyObject*>(array);
  for (int depth = 0; base && depth < max_bases; ++depth) {
    if (PyArray_Check(base)) {
      array = reinterpret_cast<PyArrayObject*>(base);
      if (PyArray_CHKFLAGS(array, NPY_ARRAY_OWNDATA)) {
        buffer = extent_of_contiguous(array);  // Its axes may be in any order, but it has no gaps.
        return true;
      }
      base = PyArray_BASE(array);
    } else if (PyMemoryView_Check(base)) {
      // A released memoryview no longer holds its exporter, and says so when asked for it.
      static PyObject* const attribute = PyUnicode_InternFromString("obj");
      base = PyObject_GetAttr(base, attribute);
      if (!base) PyErr_Clear();
      Py_XDECREF(base);
    } else if (find_exported_buffer(base, buffer)) {
      // A base may merely keep the memory alive, and export some other.
      const auto data = reinterpret_cast<uintptr_t>(PyArray_DATA(array));
      return buffer.begin <= data && data <= buffer.end;
    } else {
      base = source_of_strided_view(base);
    }
  }
  return false;
}

}  // namespace gemmkit::bindings
