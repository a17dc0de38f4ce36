#include "bindings/api/mapped_function.h"

#include <utility>

namespace gemmkit::bindings {
namespace {

constinit thread_local MappedFunction* running_function = nullptr;

// The calls of gemm_map on all threads. The last to end puts the program's hook back.
constinit std::atomic<int> mapping_calls{0};

// Keeps two threads from changing the hook at once, where no GIL does.
struct HookLock {
#ifdef Py_GIL_DISABLED
  HookLock() { PyCriticalSection_Begin(&section, Py_Ellipsis); }
  ~HookLock() { PyCriticalSection_End(&section); }
  PyCriticalSection section;
#endif
};

bool wraps(PyObject* object, PyCFunction function) {
  return object && PyCFunction_Check(object) && PyCFunction_GetFunction(object) == function;
}

}  // namespace

// It is written in C, since Ctrl-C could interrupt a hook in Python, and be lost after all.
PyObject* MappedFunction::hook(PyObject* replaced, PyObject* report) {
  MappedFunction* const self = running_function;
  // The function's own frame is gone by now. With any other, the report is of a finaliser or the
  // like, which it has only set off.
  const PyFrameObject* const frame = PyEval_GetFrame();
  if (!self || (frame && frame != self->frame_)) return PyObject_CallOneArg(replaced, report);
  PyObject* const exception = PyObject_GetAttrString(report, "exc_value");
  if (!exception) return nullptr;
  PyObject* none = nullptr;
  if (!self->exception_.compare_exchange_strong(none, exception)) Py_DECREF(exception);
  self->interrupt_->raise();
  Py_RETURN_NONE;
}

bool MappedFunction::begin() {
  static PyMethodDef definition{"gemm_map_unraisablehook", hook, METH_O, nullptr};
  frame_ = PyEval_GetFrame();
  [[maybe_unused]] const HookLock lock;
  PyObject* current = PySys_GetObject("unraisablehook");
  if (!wraps(current, hook)) {
    if (!current || current == Py_None) current = PySys_GetObject("__unraisablehook__");
    PyObject* const wrapper = PyCFunction_New(&definition, current ? current : Py_None);
    const bool is_set = wrapper && PySys_SetObject("unraisablehook", wrapper) == 0;
    Py_XDECREF(wrapper);
    if (!is_set) return false;
  }
  ++mapping_calls;
  return true;
}

bool MappedFunction::end() {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  {
    [[maybe_unused]] const HookLock lock;
    PyObject* const current = PySys_GetObject("unraisablehook");
    if (--mapping_calls == 0 && wraps(current, hook))
      PySys_SetObject("unraisablehook", PyCFunction_GetSelf(current));
  }
  PyErr_Restore(type, value, traceback);
  PyObject* const exception = exception_.exchange(nullptr);
  // What a signal handler raised meanwhile comes first.
  if (exception && !type) PyErr_SetObject(PyExceptionInstance_Class(exception), exception);
  Py_XDECREF(exception);
  return !PyErr_Occurred();
}

void MappedFunction::call(void* values, int64_t count, int64_t row, int64_t col, void* context) {
  auto* const self = static_cast<MappedFunction*>(context);
  if (self->interrupt_->raised()) return;
  MappedFunction* const outer = std::exchange(running_function, self);
  self->function_(values, count, row, col, self->context_);
  running_function = outer;
}

}  // namespace gemmkit::bindings
