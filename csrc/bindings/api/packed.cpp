#include <new>

#include "bindings/common/array.h"
#include "bindings/common/run.h"
#include "engine/prepack.h"
#include "runtime/machine.h"

namespace gemmkit::bindings {
namespace {

PackedObject& storage(PyObject* self) { return *reinterpret_cast<PackedObject*>(self); }

// What a packed operand is made from or read into: its values, or its codes, scales and offsets.
// Python has checked all this. It is checked again because a mistake would corrupt memory.
bool read_contents(const Packed& packed, bool is_lhs, PyObject* values, PyObject* scales,
                   PyObject* offsets, QuantizedParts& found) {
  Index rows = 0, cols = 0;
  bool fits = read_matrix(values, found.codes, rows, cols) &&
              (is_lhs ? cols : rows) == ceil_div(packed.depth, found.has_nibbles ? 2 : 1) &&
              (is_lhs ? rows : cols) == packed.width;
  if (is_lhs) found.codes = found.codes.transposed();
  const auto read_factors = [&](PyObject* array, Matrix& factors) {
    return read_matrix(array, factors, rows, cols) && factors.type == DType::f32 &&
           rows == ceil_div(packed.depth, packed.group) && cols == packed.width;
  };
  if (scales == Py_None)
    fits = fits && found.codes.type == packed.type;
  else
    fits = fits && packed.bits && is_byte(found.codes.type) && read_factors(scales, found.scales) &&
           (!packed.has_offsets || read_factors(offsets, found.offsets));
  if (!fits) PyErr_SetString(PyExc_ValueError, "The arrays do not fit the packed operand.");
  return fits;
}

bool allocate(PackedObject& self) {
  if (!lay_out(self.packed, runtime::machine())) {
    PyErr_Format(PyExc_ValueError, "Cannot pack a matrix of shape (%zd, %zd): it is too large.",
                 self.shape[0], self.shape[1]);
    return false;
  }
  self.buffer = runtime::Buffer(self.packed.bytes);
  self.packed.data = self.buffer.data();
  if (!self.packed.data)
    PyErr_Format(PyExc_MemoryError, "Cannot allocate %lld bytes for a packed operand.",
                 static_cast<long long>(self.packed.bytes));
  return self.packed.data;
}

// Packs arrays with `count` columns into the operand, from column `first`.
bool fill(const PackedObject& self, Index first, Index count, PyObject* values, PyObject* scales,
          PyObject* offsets, bool has_nibbles) {
  const Packed& whole = self.packed;
  const Index left = whole.width - first;
  const bool is_whole_panels =
      first % whole.panel_width == 0 && (count == left || count % whole.panel_width == 0);
  if (first < 0 || count < 0 || count > left || !is_whole_panels) {
    PyErr_SetString(PyExc_ValueError, "The columns are not whole panels of the packed operand.");
    return false;
  }
  const Packed part = columns_of(whole, first, count);
  QuantizedParts contents;
  contents.has_nibbles = has_nibbles;
  return read_contents(part, self.is_lhs, values, scales, offsets, contents) &&
         run_interruptibly([&](CancelPoller poller) {
           if (part.bits) return pack_quantized(part, contents, poller);
           pack(part, contents.codes, runtime::machine(), poller);
         });
}

// PackedStorage(values, is_lhs, scales=None, bits=0, group=0, offsets=None, quantizes_lhs=False,
//               depth=-1, width=-1)
// With a depth, `values` has two codes in each byte. With a width, the arrays have only the first
// columns of quantised weights, and `_fill` must add the others before the object is used.
PyObject* create(PyTypeObject* type, PyObject* args, PyObject*) {
  PyObject *values, *scales = Py_None, *offsets = Py_None;
  int is_lhs, bits = 0, quantizes_lhs = 0;
  long long group = 0, depth = -1, width = -1;
  if (!PyArg_ParseTuple(args, "Op|OiLOpLL", &values, &is_lhs, &scales, &bits, &group, &offsets,
                        &quantizes_lhs, &depth, &width))
    return nullptr;
  Matrix source;
  Index rows, cols;
  if (!read_matrix(values, source, rows, cols) || (scales == Py_None) != (bits == 0))
    return PyErr_Format(PyExc_TypeError, "Use pack_lhs, pack_rhs or quantize to pack an operand.");
  if (depth >= 0) rows = depth;
  const Index given = is_lhs ? rows : cols;
  if (width >= 0) cols = width;

  PyObject* object = type->tp_alloc(type, 0);
  if (!object) return nullptr;
  PackedObject& self = storage(object);
  new (&self.buffer) runtime::Buffer;
  self.packed = {.depth = is_lhs ? cols : rows,
                 .width = is_lhs ? rows : cols,
                 .type = bits ? DType::f32 : source.type,
                 .bits = bits,
                 .group = group,
                 .has_unsigned_codes = bits && source.type == DType::u8,
                 .has_offsets = offsets != Py_None,
                 .quantizes_lhs = quantizes_lhs != 0};
  self.descr = bits ? PyArray_DescrFromType(NPY_FLOAT) : PyArray_DESCR(as_plain_array(values));
  if (!bits) Py_INCREF(self.descr);
  self.shape[0] = rows;
  self.shape[1] = cols;
  self.is_lhs = is_lhs;

  if (!allocate(self) || !fill(self, 0, given, values, scales, offsets, bits && depth >= 0))
    Py_CLEAR(object);
  return object;
}

// _fill(first, count, codes, scales, offsets)
PyObject* fill_columns(PyObject* self, PyObject* args) {
  PyObject *codes, *scales, *offsets;
  long long first, count;
  if (!PyArg_ParseTuple(args, "LLOOO", &first, &count, &codes, &scales, &offsets)) return nullptr;
  if (!storage(self).packed.bits || scales == Py_None)
    return PyErr_Format(PyExc_TypeError, "Only quantised weights are filled in parts.");
  if (!fill(storage(self), first, count, codes, scales, offsets, false)) return nullptr;
  return Py_NewRef(Py_None);
}

void destroy(PyObject* self) {
  storage(self).buffer.~Buffer();
  Py_XDECREF(storage(self).descr);
  free_instance(self);
}

// _unpack_into(values, scales=None, offsets=None) Codes of 4 bits come two to a byte.
PyObject* unpack_into(PyObject* self, PyObject* args) {
  PyObject *values, *scales = Py_None, *offsets = Py_None;
  if (!PyArg_ParseTuple(args, "O|OO", &values, &scales, &offsets)) return nullptr;
  const Packed& packed = storage(self).packed;
  QuantizedParts contents;
  contents.has_nibbles = scales != Py_None && packed.bits == 4;
  if (!read_contents(packed, storage(self).is_lhs, values, scales, offsets, contents))
    return nullptr;
  const bool finished = run_interruptibly([&](CancelPoller poller) {
    if (scales == Py_None) return unpack(packed, contents.codes, runtime::machine(), poller);
    unpack_quantized(packed, contents, poller);
  });
  return finished ? Py_NewRef(Py_None) : nullptr;
}

// _unpack_columns_into(target, indices) The indices are one contiguous row of int64.
PyObject* unpack_columns_into(PyObject* object, PyObject* args) {
  PyObject *target_array, *index_array;
  if (!PyArg_ParseTuple(args, "OO", &target_array, &index_array)) return nullptr;
  const PackedObject& self = storage(object);
  Matrix target, row;
  Index rows, cols, index_rows, count;
  bool fits = read_matrix(target_array, target, rows, cols) && target.type == self.packed.type &&
              read_matrix(index_array, row, index_rows, count) && row.type == DType::i64 &&
              PyArray_ISCARRAY_RO(as_plain_array(index_array)) && index_rows == 1 &&
              rows == self.shape[0] && cols == count;
  const auto* indices = reinterpret_cast<const Index*>(row.data);
  for (Index i = 0; fits && i < count; ++i) fits = 0 <= indices[i] && indices[i] < self.shape[1];
  if (!fits) return PyErr_Format(PyExc_ValueError, "The arrays do not fit the packed operand.");
  const Along along = self.is_lhs ? Along::width : Along::depth;
  const bool finished = run_interruptibly([&](CancelPoller poller) {
    unpack_lines(self.packed, along, indices, count, target, runtime::machine(), poller);
  });
  return finished ? Py_NewRef(Py_None) : nullptr;
}

PyObject* get_shape(PyObject* self, void*) {
  return PyArray_IntTupleFromIntp(2, storage(self).shape);
}
PyObject* get_side(PyObject* self, void*) {
  return PyUnicode_FromString(storage(self).is_lhs ? "lhs" : "rhs");
}

}  // namespace

bool add_packed(PyObject* module) {
  static PyMethodDef methods[] = {
      {"_fill", fill_columns, METH_VARARGS, nullptr},
      {"_unpack_into", unpack_into, METH_VARARGS, nullptr},
      {"_unpack_columns_into", unpack_columns_into, METH_VARARGS, nullptr},
      {}};
  static PyGetSetDef properties[] = {
      {"shape", get_shape, nullptr, "The shape of the matrix that it stands for.", nullptr},
      {"side", get_side, nullptr, "'lhs' if it stands for a, 'rhs' if for b.", nullptr},
      {}};
  static PyMemberDef members[] = {
      {"dtype", T_OBJECT, offsetof(PackedObject, descr), READONLY, "The type of its values."},
      {"nbytes", T_LONGLONG, offsetof(PackedObject, packed.bytes), READONLY, "Its size in memory."},
      {"_bits", T_INT, offsetof(PackedObject, packed.bits), READONLY, nullptr},
      {"_group", T_LONGLONG, offsetof(PackedObject, packed.group), READONLY, nullptr},
      {"_panel_width", T_LONGLONG, offsetof(PackedObject, packed.panel_width), READONLY, nullptr},
      {"_is_unsigned", T_BOOL, offsetof(PackedObject, packed.has_unsigned_codes), READONLY,
       nullptr},
      {"_has_offsets", T_BOOL, offsetof(PackedObject, packed.has_offsets), READONLY, nullptr},
      {"_quantizes_lhs", T_BOOL, offsetof(PackedObject, packed.quantizes_lhs), READONLY, nullptr},
      {}};
  PyType_Slot slots[] = {{Py_tp_new, as_slot(create)}, {Py_tp_dealloc, as_slot(destroy)},
                         {Py_tp_methods, methods},     {Py_tp_getset, properties},
                         {Py_tp_members, members},     {}};
  packed_type = add_type(module, "gemmkit._native.PackedStorage", sizeof(PackedObject),
                         Py_TPFLAGS_BASETYPE, slots);
  return packed_type;
}

}  // namespace gemmkit::bindings
