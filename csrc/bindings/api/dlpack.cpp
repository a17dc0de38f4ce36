// Arrays over DLPack capsules. np.from_dlpack lacks bfloat16, and before NumPy 2.2 cannot write.
#include "bindings/common/dicts.h"

#include "bindings/common/dlpack.h"

namespace gemmkit::bindings {
namespace {

// The DLPack standard fixes this layout too.
struct VersionedTensor {
  uint32_t major, minor;
  void* manager;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  DlpackTensor tensor;
};

constexpr uint64_t read_only_flag = 1, is_copied_flag = 2;

const DlpackTensor& open_capsule(const py::capsule& capsule, bool& is_writable) {
  is_writable = true;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor")) return *capsule.get_pointer<DlpackTensor>();
  if (!PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned"))
    throw py::buffer_error("its capsule holds no tensor");
  const VersionedTensor& managed = *capsule.get_pointer<VersionedTensor>();
  if (managed.major != 1)
    throw py::buffer_error("DLPack version " + std::to_string(managed.major) + " is not supported");
  is_writable = !(managed.flags & (read_only_flag | is_copied_flag));
  return managed.tensor;
}

// find_dtype(code, bits, lanes) returns a dtype. The capsule becomes the array's base and is left
// unconsumed, so that it frees the tensor itself.
py::object array_over_capsule(py::capsule capsule, const py::function& find_dtype) {
  bool is_writable;
  const DlpackTensor& tensor = open_capsule(capsule, is_writable);
  if (tensor.rank < 0 || tensor.rank > NPY_MAXDIMS)
    throw py::buffer_error("it has " + std::to_string(tensor.rank) + " dimensions");

  npy_intp shape[NPY_MAXDIMS], strides[NPY_MAXDIMS];
  bool is_empty = false;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    is_empty |= (shape[axis] = tensor.shape[axis]) == 0;
    if (tensor.strides &&
        __builtin_mul_overflow(tensor.strides[axis], tensor.bits / 8, &strides[axis]))
      throw py::buffer_error("its strides overflow");
  }
  if (!tensor.data && !is_empty) throw py::buffer_error("it has no data");

  py::object dtype = find_dtype(tensor.type_code, tensor.bits, tensor.lanes);
  auto* descr = reinterpret_cast<PyArray_Descr*>(dtype.release().ptr());
  const auto array = py::reinterpret_steal<py::object>(
      is_empty ? PyArray_Empty(tensor.rank, shape, descr, 0)
               : PyArray_NewFromDescr(&PyArray_Type, descr, tensor.rank, shape,
                                      tensor.strides ? strides : nullptr,
                                      static_cast<char*>(tensor.data) + tensor.byte_offset,
                                      is_writable ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (!array || (!is_empty && PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()),
                                                    capsule.release().ptr())))
    throw py::error_already_set();
  return array;
}

}  // namespace

void add_dlpack(py::module_& module) { module.def("array_over_capsule", array_over_capsule); }

}  // namespace gemmkit::bindings
