// NumPy arrays in the engine's terms.
#pragma once

#include "bindings/common/python.h"

#include "core/problem.h"
#include "engine/check.h"

namespace gemmkit::bindings {

// ml_dtypes' bfloat16, recognised without importing it.
bool is_bfloat16(const PyArray_Descr* descr);

template <class Signed>
constexpr DType integer_type(bool is_unsigned) {
  const DType type = sizeof(Signed) == 8 ? DType::i64 : DType::i32;
  return static_cast<DType>(static_cast<int>(type) + is_unsigned);
}

// False for a type that the engine lacks, or the other byte order.
inline bool read_type(const PyArray_Descr* descr, DType& type) {
  // clang-format off
  static constexpr DType by_number[] = {
      DType::boolean, DType::i8, DType::u8, DType::i16, DType::u16, DType::i32, DType::u32,
      integer_type<long>(false), integer_type<long>(true), DType::i64, DType::u64,
      DType::f32, DType::f64};
  // clang-format on
  static_assert(NPY_BOOL == 0 && NPY_LONG == 7 && NPY_DOUBLE == 12);
  const int number = descr->type_num;
  if (0 <= number && number <= NPY_DOUBLE) {
    type = by_number[number];
  } else if (number == NPY_CFLOAT || number == NPY_CDOUBLE) {
    type = number == NPY_CFLOAT ? DType::c64 : DType::c128;
  } else if (number == NPY_HALF || is_bfloat16(descr)) {
    type = number == NPY_HALF ? DType::f16 : DType::bf16;
  } else if (NPY_SIZEOF_LONGDOUBLE == 8 &&
             (number == NPY_LONGDOUBLE || number == NPY_CLONGDOUBLE)) {
    // On Windows and Apple's Arm, NumPy itself calls them float64 and complex128.
    type = number == NPY_LONGDOUBLE ? DType::f64 : DType::c128;
  } else {
    return false;
  }
  return PyArray_ISNBO(descr->byteorder);
}

inline PyArray_Descr* builtin_type(int number) {
  PyArray_Descr* descr = PyArray_DescrFromType(number);
  Py_DECREF(descr);  // NumPy keeps it.
  return descr;
}

inline PyTypeObject* memmap_type = nullptr;

// Null for anything but an ndarray or a memmap: other subclasses may change what a product means.
inline PyArrayObject* as_plain_array(PyObject* object) {
  const bool is_plain = PyArray_CheckExact(object) || Py_IS_TYPE(object, memmap_type);
  return is_plain ? reinterpret_cast<PyArrayObject*>(object) : nullptr;
}

// A broadcast_arrays result is writable only with a warning, which sets a private flag.
inline bool is_plainly_writable(PyArrayObject* array) {
  constexpr int public_flags = 0xffff;
  return PyArray_ISWRITEABLE(array) && !(PyArray_FLAGS(array) & ~public_flags);
}

// False unless it is a 2-D array of one of the engine's types.
bool read_matrix(PyObject* object, Matrix& matrix, Index& rows, Index& cols);

inline Layout layout_of(PyArrayObject* array) {
  return {static_cast<const Byte*>(PyArray_DATA(array)), PyArray_NDIM(array), PyArray_DIMS(array),
          PyArray_STRIDES(array), PyArray_ITEMSIZE(array)};
}

// The axes 0 to `rank` - 1 as NumPy's iterator orders them in an array that it allocates, innermost
// first. stride(operand, axis) is 0 where an operand has no say.
template <class Stride>
void order_as_iterator(int rank, int operands, Stride stride, int* order) {
  for (int count = 0; count < rank; ++count) {
    const int axis = rank - 1 - count;
    int place = count;
    for (int other = count - 1; other >= 0; --other) {
      bool is_open = true, goes_inside = true;
      for (int operand = 0; operand < operands; ++operand) {
        const Index own = magnitude(stride(operand, axis)),
                    theirs = magnitude(stride(operand, order[other]));
        if (own && theirs) {
          is_open = false;
          goes_inside &= own < theirs;
        }
      }
      if (!goes_inside) break;
      if (!is_open) place = other;
    }
    for (int moved = count; moved > place; --moved) order[moved] = order[moved - 1];
    order[place] = axis;
  }
}

// The memory that an array is a view of, found through its bases. False if it cannot be told.
bool find_buffer(PyArrayObject* array, Extent& buffer);

// NumPy has made sure that the size in bytes does not overflow.
inline Extent extent_of_contiguous(PyArrayObject* array) {
  const npy_intp* shape = PyArray_DIMS(array);
  const auto begin = reinterpret_cast<uintptr_t>(PyArray_DATA(array));
  const npy_intp size = PyArray_NDIM(array) == 2 ? shape[0] * shape[1] : PyArray_SIZE(array);
  return {begin, begin + size * PyArray_ITEMSIZE(array)};
}

// Finds its extent. False if there is none, or it reaches outside its buffer.
inline bool stays_in_buffer(PyArrayObject* array, Extent& extent) {
  if (PyArray_ISONESEGMENT(array)) {
    extent = extent_of_contiguous(array);
  } else if (!find_extent(layout_of(array), extent)) {
    return false;
  }
  Extent buffer;
  if (!PyArray_BASE(array) || extent.is_empty() || !find_buffer(array, buffer)) return true;
  return buffer.begin <= extent.begin && extent.end <= buffer.end;
}

}  // namespace gemmkit::bindings
