#include "bindings/sketch.h"

#include "engine/prepack.h"
#include "plan/cpu_profile.h"
#include "runtime/machine.h"
#include "runtime/settings.h"

namespace gemmkit::bindings {
namespace {

// Python has checked all this, and worded its errors.
bool refuse(const char* what) {
  if (!PyErr_Occurred()) PyErr_Format(PyExc_ValueError, "The %s is not valid.", what);
  return false;
}

bool read_hardware(PyObject* dict, predict::Hardware& hardware) {
  const auto item = [&](const char* name) {
    PyObject* value = PyDict_GetItemString(dict, name);
    return value ? value : Py_None;
  };
  const auto number = [&](const char* name) {
    return PyErr_Occurred() ? 0 : PyFloat_AsDouble(item(name));
  };
  const auto whole = [&](const char* name) -> Index {
    return PyErr_Occurred() ? 0 : PyLong_AsLongLong(item(name));
  };
  const char* isa = PyUnicode_AsUTF8(item("isa"));
  if (!isa) return false;
  const Caches caches{whole("l1d_bytes"), whole("l2_bytes"), whole("l3_bytes")};
  hardware.machine =
      predict::described_machine(isa, caches, item("has_near_l3") == Py_True, &runtime::machine());
  hardware.cores = hardware.machine.caches.cpus = static_cast<int>(whole("cores"));
  hardware.cores_per_l3 = static_cast<int>(whole("cores_per_l3"));
  for (const predict::HardwareRate& rate : predict::hardware_rates)
    hardware.*rate.value = number(rate.name);
  return (!PyErr_Occurred() && is_plausible(hardware)) || refuse("hardware");
}

// None, or (type, row stride, column stride, stride along the stack), with strides in elements.
bool read_matrix(PyObject* tuple, Byte* place, Matrix& matrix, Index* step = nullptr) {
  if (tuple == Py_None) return true;
  unsigned char type;
  long long rows, cols, next;
  if (!PyArg_ParseTuple(tuple, "bLLL", &type, &rows, &cols, &next) || type >= dtype_count)
    return refuse("matrix");
  const Index size = size_of(DType(type));
  matrix = {place, rows * size, cols * size, DType(type)};
  if (step) *step = next * size;
  return true;
}

}  // namespace

bool Sketch::read(PyObject* product, PyObject* processor) {
  return read_hardware(processor, hardware) && read_product(product);
}

bool Sketch::read_product(PyObject* product) {
  long long m, n, k, count, group;
  PyObject *a, *b, *c, *bias, *residual, *scale;
  int is_packed[2], bits, is_symmetric, has_beta, threads, strict;
  unsigned char activation;
  if (!PyArg_ParseTuple(product, "(LLLL)(OOO)(ppiL)(OOOb)(ppii)(ip)", &m, &n, &k, &count, &a, &b,
                        &c, &is_packed[0], &is_packed[1], &bits, &group, &bias, &residual, &scale,
                        &activation, &is_symmetric, &has_beta, &problem.a_zero_point,
                        &problem.b_zero_point, &threads, &strict) ||
      !read_matrix(a, places_, problem.a, &stack_.a) ||
      !read_matrix(b, places_ + !is_symmetric, problem.b, &stack_.b) ||
      !read_matrix(c, places_ + 2, problem.c, &stack_.c) ||
      !read_matrix(bias, places_ + 3, epilogue_.bias) ||
      !read_matrix(residual, places_ + 3, epilogue_.residual, &stack_.residual) ||
      !read_matrix(scale, places_ + 3, epilogue_.scale))
    return false;
  problem.m = m, problem.n = n, problem.k = k;
  problem.beta = {has_beta ? 0.5 : 0};
  epilogue_.activation = Activation(activation);
  if (!epilogue_.is_empty()) problem.epilogue = &epilogue_;
  stack_.size = count;
  problem.stack = &stack_, problem.stack_rank = count > 1;

  packed_[0] = {.depth = k, .width = m, .type = problem.a.type};
  packed_[1] = {.depth = k, .width = n, .type = problem.b.type, .bits = bits, .group = group};
  for (int side = 0; side < 2; ++side) {
    if (!is_packed[side]) continue;
    if (!lay_out(packed_[side], hardware.machine)) return refuse("prepacked operand");
    packed_[side].data = places_ + side;
    (side ? problem.packed_b : problem.packed_a) = &packed_[side];
  }

  settings = runtime::current_settings();
  settings.threads = clamp(threads, 1, max_threads);
  settings.strict = strict;
  return true;
}

PyObject* dict_of(const predict::Hardware& hardware) {
  const Caches& caches = hardware.machine.caches;
  PyObject* dict = Py_BuildValue(
      "{sssisisLsLsLsN}", "isa", hardware.machine.backend->name, "cores", hardware.cores,
      "cores_per_l3", hardware.cores_per_l3, "l1d_bytes", static_cast<long long>(caches.l1d),
      "l2_bytes", static_cast<long long>(caches.l2), "l3_bytes", static_cast<long long>(caches.l3),
      "has_near_l3", PyBool_FromLong(has_near_l3(*hardware.machine.profile)));
  for (const predict::HardwareRate& rate : predict::hardware_rates) {
    PyObject* value = dict ? PyFloat_FromDouble(hardware.*rate.value) : nullptr;
    if (!value || PyDict_SetItemString(dict, rate.name, value) != 0) Py_CLEAR(dict);
    Py_XDECREF(value);
  }
  return dict;
}

}  // namespace gemmkit::bindings
