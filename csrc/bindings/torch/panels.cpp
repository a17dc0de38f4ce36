// Packed matrices in memory that PyTorch owns.
#include "bindings/torch/operands.h"
#include "engine/prepack.h"

namespace gemmkit::bindings {
namespace {

PyObject* refuse() {
  if (!PyErr_Occurred())
    PyErr_SetString(PyExc_ValueError, "The tensors do not fit the packed weight.");
  return nullptr;
}

template <class Work>
PyObject* finish_or_stop(Work work) {
  return run_interruptibly(work) ? Py_NewRef(Py_None) : nullptr;
}

// torch_panel_shape(panels, format, depth): the columns that a panel holds, and its length. Only
// the type of `panels` counts.
PyObject* panel_shape(PyObject*, PyObject* args) {
  PyObject *capsule, *format;
  long long depth;
  if (!PyArg_ParseTuple(args, "OOL", &capsule, &format, &depth)) return nullptr;
  TensorView panels;
  Packed packed;
  if (!panels.read(capsule, 0, TensorView::max_rank) ||
      !lay_out_panels(format, panels.type, depth, 1, packed))
    return PyErr_Format(PyExc_ValueError, "No packed layout has this type, format and depth.");
  return Py_BuildValue("LL", static_cast<long long>(packed.panel_width),
                       static_cast<long long>(packed.panel_bytes / size_of(panels.type)));
}

// (panels, format, depth, values, scales). With scales, the values are codes: two in a byte if
// they have 4 bits.
bool read_whole(PyObject* args, Packed& packed, QuantizedParts& parts) {
  PyObject *panels, *format, *given_values, *given_scales;
  long long depth;
  TensorView values, scales;
  if (!PyArg_ParseTuple(args, "OOLOO", &panels, &format, &depth, &given_values, &given_scales) ||
      !values.read(given_values, 2) || !read_panels(panels, format, depth, values.cols(), packed))
    return false;
  parts.codes = values.matrix();
  if (given_scales == Py_None) return values.type == packed.type && values.rows() == depth;
  parts.has_nibbles = packed.bits == 4;
  if (!packed.bits || values.type != DType::i8 || !scales.read(given_scales, 2) ||
      values.rows() != ceil_div(depth, parts.has_nibbles ? 2 : 1))
    return false;
  parts.scales = scales.matrix();
  return scales.type == DType::f32 && scales.rows() == ceil_div(packed.depth, packed.group) &&
         scales.cols() == packed.width;
}

PyObject* pack_tensor(PyObject*, PyObject* args) {
  Packed packed;
  QuantizedParts parts;
  if (!read_whole(args, packed, parts) || (packed.bits && !parts.scales.data)) return refuse();
  return finish_or_stop([&](CancelPoller poller) {
    if (packed.bits) return pack_quantized(packed, parts, poller);
    pack(packed, parts.codes, runtime::machine(), poller);
  });
}

PyObject* unpack_tensor(PyObject*, PyObject* args) {
  Packed packed;
  QuantizedParts parts;
  if (!read_whole(args, packed, parts)) return refuse();
  return finish_or_stop([&](CancelPoller poller) {
    if (parts.scales.data) return unpack_quantized(packed, parts, poller);
    unpack(packed, parts.codes, runtime::machine(), poller);
  });
}

// torch_look_up(panels, format, width, indices, out): each row of `out` gets one column.
PyObject* look_up(PyObject*, PyObject* args) {
  PyObject *panels, *format, *given_indices, *given_out;
  long long width;
  if (!PyArg_ParseTuple(args, "OOLOO", &panels, &format, &width, &given_indices, &given_out))
    return nullptr;
  TensorView indices, out;
  Packed packed;
  if (!indices.read(given_indices, 1) || indices.type != DType::i64 || !indices.is_contiguous() ||
      !out.read(given_out, 2) || out.rows() != indices.sizes[0] ||
      !read_panels(panels, format, out.cols(), width, packed) || out.type != packed.type)
    return refuse();
  const auto* const columns = reinterpret_cast<const Index*>(indices.data);
  for (Index i = 0; i < out.rows(); ++i)
    if (columns[i] < 0 || columns[i] >= width)
      return PyErr_Format(PyExc_IndexError, "Index %lld is out of range for %lld embeddings.",
                          static_cast<long long>(columns[i]), width);
  return finish_or_stop([&](CancelPoller poller) {
    unpack_lines(packed, Along::depth, columns, out.rows(), out.matrix().transposed(),
                 runtime::machine(), poller);
  });
}

}  // namespace

bool add_torch_panels(PyObject* module) {
  static PyMethodDef functions[] = {{"torch_panel_shape", panel_shape, METH_VARARGS, nullptr},
                                    {"torch_pack", pack_tensor, METH_VARARGS, nullptr},
                                    {"torch_unpack", unpack_tensor, METH_VARARGS, nullptr},
                                    {"torch_look_up", look_up, METH_VARARGS, nullptr},
                                    {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace gemmkit::bindings
