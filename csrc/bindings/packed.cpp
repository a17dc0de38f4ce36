#include <new>

#include "bindings/array.h"
#include "bindings/run.h"
#include "engine/prepack.h"
#include "runtime/machine.h"

namespace gemmkit::bindings {
namespace {

PackedObject& storage(PyObject* self) { return *reinterpret_cast<PackedObject*>(self); }

// What a packed operand is made from or read into: its values, or its codes, scales and offsets.
// Python has checked all this. It is checked again because a mistake would corrupt memory.
bool read_contents(const PackedObject& self, PyObject* values, PyObject* scales, PyObject* offsets,
                   QuantizedParts& found) {
  const Packed& packed = self.packed;
  Index rows = 0, cols = 0;
  bool fits = read_matrix(values, found.codes, rows, cols) &&
              rows == (found.has_nibbles ? ceil_div(self.shape[0], 2) : self.shape[0]) &&
              cols == self.shape[1];
  if (self.is_lhs) found.codes = found.codes.transposed();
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

// PackedStorage(values, is_lhs, scales=None, bits=0, group=0, offsets=None, quantizes_lhs=False,
// depth=-1) With a depth, `values` has two codes in each byte.
PyObject* create(PyTypeObject* type, PyObject* args, PyObject*) {
  PyObject *values, *scales = Py_None, *offsets = Py_None;
  int is_lhs, bits = 0, quantizes_lhs = 0;
  long long group = 0, depth = -1;
  if (!PyArg_ParseTuple(args, "Op|OiLOpL", &values, &is_lhs, &scales, &bits, &group, &offsets,
                        &quantizes_lhs, &depth))
    return nullptr;
  Matrix source;
  Index rows, cols;
  if (!read_matrix(values, source, rows, cols) || (scales == Py_None) != (bits == 0))
    return PyErr_Format(PyExc_TypeError, "Use pack_lhs, pack_rhs or quantize to pack an operand.");
  if (depth >= 0) rows = depth;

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

  QuantizedParts contents;
  contents.has_nibbles = bits && depth >= 0;
  if (!allocate(self) || !read_contents(self, values, scales, offsets, contents)) {
    Py_DECREF(object);
    return nullptr;
  }
  const bool finished = run_interruptibly([&](CancelPoller poller) {
    if (bits) return pack_quantized(self.packed, contents, poller);
    pack(self.packed, contents.codes, runtime::machine(), poller);
  });
  if (!finished) Py_CLEAR(object);
  return object;
}

void destroy(PyObject* self) {
  storage(self).buffer.~Buffer();
  Py_XDECREF(storage(self).descr);
  free_instance(self);
}

// _unpack_into(values, scales=None, offsets=None)
PyObject* unpack_into(PyObject* self, PyObject* args) {
  PyObject *values, *scales = Py_None, *offsets = Py_None;
  QuantizedParts contents;
  if (!PyArg_ParseTuple(args, "O|OO", &values, &scales, &offsets) ||
      !read_contents(storage(self), values, scales, offsets, contents))
    return nullptr;
  const Packed& packed = storage(self).packed;
  const bool finished = run_interruptibly([&](CancelPoller poller) {
    if (scales == Py_None) return unpack(packed, contents.codes, runtime::machine(), poller);
    unpack_quantized(packed, contents, poller);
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
  static PyMethodDef methods[] = {{"_unpack_into", unpack_into, METH_VARARGS, nullptr}, {}};
  static PyGetSetDef properties[] = {
      {"shape", get_shape, nullptr, "The shape of the matrix that it stands for.", nullptr},
      {"side", get_side, nullptr, "'lhs' if it stands for a, 'rhs' if for b.", nullptr},
      {}};
  static PyMemberDef members[] = {
      {"dtype", T_OBJECT, offsetof(PackedObject, descr), READONLY, "The type of its values."},
      {"nbytes", T_LONGLONG, offsetof(PackedObject, packed.bytes), READONLY, "Its size in memory."},
      {"_bits", T_INT, offsetof(PackedObject, packed.bits), READONLY, nullptr},
      {"_group", T_LONGLONG, offsetof(PackedObject, packed.group), READONLY, nullptr},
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
