// Packed matrices in memory that PyTorch owns.
#include "bindings/torch/operands.h"
#include "engine/prepack.h"

namespace gemmkit::bindings {
namespace {

template <class Work>
PyObject* finish_or_stop(Work work) {
  return run_interruptibly(work) ? Py_NewRef(Py_True) : nullptr;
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

// (panels, format, values, scales). With scales, the values are int8 codes.
bool read_whole(PyObject* const* args, Py_ssize_t count, Packed& packed, QuantizedParts& parts) {
  TensorView values, scales;
  if (count != 4 || !values.read(args[2], 2) ||
      !read_panels(args[0], args[1], values.rows(), values.cols(), packed))
    return false;
  parts.codes = values.matrix();
  if (args[3] == Py_None) return values.type == packed.type;
  if (!packed.bits || values.type != DType::i8 || !scales.read(args[3], 2)) return false;
  parts.scales = scales.matrix();
  return scales.type == DType::f32 && scales.rows() == ceil_div(packed.depth, packed.group) &&
         scales.cols() == packed.width;
}

PyObject* pack_tensor(PyObject*, PyObject* const* args, Py_ssize_t count) {
  Packed packed;
  QuantizedParts parts;
  if (!read_whole(args, count, packed, parts) || (packed.bits && !parts.scales.data))
    Py_RETURN_FALSE;
  return finish_or_stop([&](CancelPoller poller) {
    if (packed.bits) return pack_quantized(packed, parts, poller);
    pack(packed, parts.codes, runtime::machine(), poller);
  });
}

PyObject* unpack_tensor(PyObject*, PyObject* const* args, Py_ssize_t count) {
  Packed packed;
  QuantizedParts parts;
  if (!read_whole(args, count, packed, parts)) Py_RETURN_FALSE;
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
    Py_RETURN_FALSE;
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
  static PyMethodDef functions[] = {
      {"torch_panel_shape", panel_shape, METH_VARARGS, nullptr},
      {"torch_pack", as_method(pack_tensor), METH_FASTCALL, nullptr},
      {"torch_unpack", as_method(unpack_tensor), METH_FASTCALL, nullptr},
      {"torch_look_up", look_up, METH_VARARGS, nullptr},
      {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace gemmkit::bindings
