// Arrays over DLPack capsules. np.from_dlpack lacks bfloat16, and before NumPy 2.2 cannot write.
#include "bindings/python.h"

#include <cstdint>

namespace gemmkit::bindings {
namespace {

// The layouts that the DLPack standard fixes.
struct Tensor {
  void* data;
  int32_t device_type, device_id;
  int32_t rank;
  uint8_t type_code, bits;
  uint16_t lanes;
  int64_t* shape;
  int64_t* strides;  // In elements; null if C-ordered.
  uint64_t byte_offset;
};

struct VersionedTensor {
  uint32_t major, minor;
  void* manager;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  Tensor tensor;
};

constexpr uint64_t read_only_flag = 1, is_copied_flag = 2;

// Null, with an exception, if it is not a capsule that we can read.
const Tensor* open_capsule(PyObject* capsule, bool& is_writable) {
  is_writable = true;
  if (!PyCapsule_IsValid(capsule, "dltensor_versioned"))
    return static_cast<const Tensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
  auto* managed =
      static_cast<VersionedTensor*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
  if (managed->major != 1) {
    PyErr_Format(PyExc_BufferError, "DLPack version %u is not supported", managed->major);
    return nullptr;
  }
  is_writable = !(managed->flags & (read_only_flag | is_copied_flag));
  return &managed->tensor;
}

// array_over_capsule(capsule, find_dtype), where find_dtype(code, bits, lanes) returns a dtype.
// The capsule becomes the array's base and is left unconsumed, so that it frees the tensor itself.
PyObject* array_over_capsule(PyObject*, PyObject* args) {
  PyObject *capsule, *find_dtype;
  if (!PyArg_ParseTuple(args, "OO", &capsule, &find_dtype)) return nullptr;
  bool is_writable;
  const Tensor* tensor = open_capsule(capsule, is_writable);
  if (!tensor) return nullptr;
  if (tensor->rank < 0 || tensor->rank > NPY_MAXDIMS)
    return PyErr_Format(PyExc_BufferError, "it has %d dimensions", tensor->rank);

  npy_intp shape[NPY_MAXDIMS], strides[NPY_MAXDIMS];
  bool is_empty = false;
  for (int axis = 0; axis < tensor->rank; ++axis) {
    shape[axis] = tensor->shape[axis];
    is_empty |= shape[axis] == 0;
    if (tensor->strides &&
        __builtin_mul_overflow(tensor->strides[axis], tensor->bits / 8, &strides[axis]))
      return PyErr_Format(PyExc_BufferError, "its strides overflow");
  }
  if (!tensor->data && !is_empty) return PyErr_Format(PyExc_BufferError, "it has no data");

  PyObject* dtype =
      PyObject_CallFunction(find_dtype, "iii", tensor->type_code, tensor->bits, tensor->lanes);
  PyArray_Descr* descr = nullptr;
  const bool has_descr = dtype && PyArray_DescrConverter(dtype, &descr);
  Py_XDECREF(dtype);
  if (!has_descr) return nullptr;
  if (is_empty) return PyArray_Empty(tensor->rank, shape, descr, 0);

  PyObject* array = PyArray_NewFromDescr(&PyArray_Type, descr, tensor->rank, shape,
                                         tensor->strides ? strides : nullptr,
                                         static_cast<char*>(tensor->data) + tensor->byte_offset,
                                         is_writable ? NPY_ARRAY_WRITEABLE : 0, nullptr);
  if (array && PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array), Py_NewRef(capsule)))
    Py_CLEAR(array);
  return array;
}

}  // namespace

bool add_dlpack(PyObject* module) {
  static PyMethodDef functions[] = {
      {"array_over_capsule", array_over_capsule, METH_VARARGS, nullptr}, {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace gemmkit::bindings
