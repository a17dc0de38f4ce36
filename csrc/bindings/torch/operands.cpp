#include "bindings/torch/operands.h"

#include "bindings/common/dlpack.h"
#include "engine/prepack.h"

namespace gemmkit::bindings {
namespace {

bool read_element_type(const DlpackTensor& tensor, DType& type) {
  struct Encoding {
    uint8_t code, bits;
    DType type;
  };
  static constexpr Encoding encodings[] = {
      {2, 32, DType::f32}, {2, 64, DType::f64},   {2, 16, DType::f16},    {4, 16, DType::bf16},
      {5, 64, DType::c64}, {5, 128, DType::c128}, {6, 8, DType::boolean}, {0, 8, DType::i8},
      {1, 8, DType::u8},   {0, 64, DType::i64}};
  for (const Encoding& encoding : encodings) {
    type = encoding.type;
    if (encoding.code == tensor.type_code && encoding.bits == tensor.bits) return tensor.lanes == 1;
  }
  return false;
}

// torch_share_threads(parallel, thread_number): the addresses of OpenMpEntries. Called at import.
PyObject* share_threads(PyObject*, PyObject* args) {
  unsigned long long parallel, thread_number;
  if (!PyArg_ParseTuple(args, "KK", &parallel, &thread_number)) return nullptr;
  openmp_entries.thread_number = reinterpret_cast<int (*)()>(thread_number);
  openmp_entries.parallel = reinterpret_cast<decltype(OpenMpEntries::parallel)>(parallel);
  Py_RETURN_NONE;
}

}  // namespace

bool TensorView::read(PyObject* capsule, int least_rank, int most_rank) {
  constexpr int cpu = 1;
  if (!PyCapsule_IsValid(capsule, "dltensor")) return false;
  const auto& tensor = *static_cast<DlpackTensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
  rank = tensor.rank;
  if (tensor.device_type != cpu || rank < least_rank || rank > most_rank ||
      !read_element_type(tensor, type))
    return false;
  Index elements = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    sizes[axis] = tensor.shape[axis];
    const Index stride = tensor.strides ? tensor.strides[axis] : elements;
    strides[axis] = sizes[axis] == 1 ? 0 : stride * size_of(type);
    elements *= sizes[axis];
  }
  data = static_cast<Byte*>(tensor.data) + tensor.byte_offset;
  return tensor.data || elements == 0;
}

bool TensorView::is_contiguous() const {
  bool is_in_order = true;
  Index bytes = size_of(type);
  for (int axis = rank - 1; axis >= 0; bytes *= sizes[axis--])
    is_in_order &= sizes[axis] == 1 || strides[axis] == bytes;
  return is_in_order || bytes == 0;
}

bool read_integers(PyObject* values, int count, Index* integers) {
  if (!PyTuple_Check(values) || PyTuple_GET_SIZE(values) != count) return false;
  for (int i = 0; i < count; ++i) {
    PyObject* const value = PyTuple_GET_ITEM(values, i);
    int overflow = 0;
    if (!PyLong_Check(value)) return false;
    integers[i] = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow) return false;
  }
  return true;
}

bool lay_out_panels(PyObject* format, DType type, Index depth, Index width, Packed& packed) {
  Index fields[3];
  if (!read_integers(format, 3, fields)) return false;
  const auto [bits, group, quantizes_lhs] = fields;
  if (bits ? type != DType::f32 : type > DType::bf16) return false;
  packed = {.depth = depth,
            .width = width,
            .type = type,
            .bits = int(bits),
            .group = group,
            .quantizes_lhs = quantizes_lhs != 0};
  return lay_out(packed, runtime::machine());
}

bool read_panels(PyObject* capsule, PyObject* format, Index depth, Index width, Packed& packed) {
  TensorView panels;
  if (!panels.read(capsule, 2) || !lay_out_panels(format, panels.type, depth, width, packed))
    return false;
  packed.data = panels.data;
  return panels.is_contiguous() && reinterpret_cast<uintptr_t>(panels.data) % cache_line == 0 &&
         panels.rows() == ceil_div(width, packed.panel_width) &&
         panels.cols() * size_of(panels.type) == packed.panel_bytes;
}

PyObject* compose_for_torch(PyObject* threads, bool is_strict,
                            FunctionRef<Status, const CompositeHost&> operation) {
  runtime::CallOptions options;
  const long allowed = PyLong_AsLong(threads);
  if (allowed == -1 && PyErr_Occurred()) return nullptr;
  options.threads = int(clamp<long>(allowed, 1, runtime::current_settings().threads));
  if (is_strict) options.strict = true;
  OpenMpTeam team(openmp_entries);
  if (openmp_entries.parallel) options.executor = &team;
  const auto on_team = [&](const CompositeHost& host) {
    team.stop_with(host.executor);
    return operation(host);
  };
  const Outcome outcome =
      run(options, nullptr, [&](runtime::Call& call) { return call.compose(on_team); });
  return outcome == Outcome::failed ? nullptr : PyBool_FromLong(outcome == Outcome::done);
}

bool add_torch(PyObject* module) {
  static PyMethodDef functions[] = {{"torch_share_threads", share_threads, METH_VARARGS, nullptr},
                                    {}};
  return PyModule_AddFunctions(module, functions) == 0 && add_torch_operators(module) &&
         add_torch_panels(module);
}

}  // namespace gemmkit::bindings
