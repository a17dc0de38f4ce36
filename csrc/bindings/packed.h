// The storage behind gemmkit.Packed.
#pragma once

#include "bindings/python.h"

#include "core/problem.h"
#include "runtime/memory.h"

namespace gemmkit::bindings {

struct PackedObject {
  PyObject ob_base;
  Packed packed;
  runtime::Buffer buffer;
  PyArray_Descr* descr;
  npy_intp shape[2];  // Of the operand that it stands for.
  bool is_lhs;
};

extern PyTypeObject* packed_type;

inline const PackedObject* as_packed(PyObject* object) {
  return PyObject_TypeCheck(object, packed_type) ? reinterpret_cast<PackedObject*>(object)
                                                 : nullptr;
}

}  // namespace gemmkit::bindings
