// Makes the overrides of `with` blocks follow Python's context, as np.errstate does.
//
// They live in a ContextVar, and the runtime keeps a copy for each thread. CPython counts every
// switch of context in the thread's state, so a stale copy is detected without the GIL.
#include "bindings/common/python.h"

#include "runtime/settings.h"

namespace gemmkit::bindings {
namespace {

PyObject* overrides_variable = nullptr;  // Holds a tuple with a value for each setting.

runtime::ContextId id_of(const PyThreadState* thread) {
  return {thread, thread->id, thread->context_ver};
}

// Needs the GIL. Runs no Python code.
void copy_overrides() {
  PyObject* values = nullptr;
  PyContextVar_Get(overrides_variable, nullptr, &values);
  for (int setting = 0; setting < runtime::setting_count; ++setting)
    runtime::exchange_override(
        setting, values ? PyLong_AsLongLong(PyTuple_GetItem(values, setting)) : runtime::unset);
  Py_XDECREF(values);
}

[[gnu::noinline]] void refresh_with_or_without_gil(runtime::ContextId& copied) {
  if (!Py_IsInitialized()) return;  // At exit, Python frees the states of daemon threads.
  const PyThreadState* thread = PyGILState_GetThisThreadState();
  if (!thread || id_of(thread) == copied) return;
  const PyGILState_STATE state = PyGILState_Ensure();
  copy_overrides();
  copied = id_of(thread);
  PyGILState_Release(state);
}

// The runtime calls this before it reads a setting. Tiny products hold the GIL, and for them the
// state of its holder is the quickest to find.
void refresh_overrides(runtime::ContextId& copied) {
  const PyThreadState* holder = PyThreadState_GetUnchecked();
  if (!holder || holder != copied.state || id_of(holder) != copied)
    refresh_with_or_without_gil(copied);
}

// set_overrides(values) sets the variable, which CPython does not count as a switch.
PyObject* set_overrides(PyObject*, PyObject* values) {
  // PyGILState does not work in a subinterpreter, so there a block covers its whole thread.
  if (PyInterpreterState_Get() == PyInterpreterState_Main())
    runtime::context_hook = refresh_overrides;
  PyObject* token = PyContextVar_Set(overrides_variable, values);
  if (!token) return nullptr;
  Py_DECREF(token);
  copy_overrides();
  return PyErr_Occurred() ? nullptr : Py_NewRef(Py_None);
}

}  // namespace

bool add_context(PyObject* module) {
  static PyMethodDef functions[] = {{"set_overrides", set_overrides, METH_O, nullptr}, {}};
  overrides_variable = PyContextVar_New("gemmkit.overrides", nullptr);
  return PyModule_AddObjectRef(module, "OVERRIDES", overrides_variable) == 0 &&
         PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace gemmkit::bindings
