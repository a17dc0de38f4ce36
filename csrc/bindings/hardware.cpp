// What the benchmarks and the tuners need to know about the hardware.
#include "bindings/python.h"
#include "core/kernel_table.h"
#include "runtime/machine.h"

namespace gemmkit::bindings {
namespace {

// fma_peak(wide, rounds) runs the peak loop in float64 or float32, and returns the flops done.
PyObject* fma_peak(PyObject*, PyObject* args) {
  int wide, rounds;
  if (!PyArg_ParseTuple(args, "pi", &wide, &rounds)) return nullptr;
  const int family = static_cast<int>(wide ? Family::f64 : Family::f32);
  PyThreadState* state = PyEval_SaveThread();
  const Index flops = runtime::machine().backend->kernels->families[family]->peak(rounds);
  PyEval_RestoreThread(state);
  return PyLong_FromLongLong(flops);
}

PyObject* usable_cpus(PyObject*, PyObject*) { return PyLong_FromLongLong(runtime::usable_cpus()); }

}  // namespace

bool add_hardware(PyObject* module) {
  static PyMethodDef functions[] = {{"fma_peak", fma_peak, METH_VARARGS, nullptr},
                                    {"usable_cpus", usable_cpus, METH_NOARGS, nullptr},
                                    {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace gemmkit::bindings
