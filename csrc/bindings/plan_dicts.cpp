#include "bindings/plan_dicts.h"

namespace gemmkit::bindings {
namespace {

PyObject* object_of(bool value) { return PyBool_FromLong(value); }
PyObject* object_of(Index value) { return PyLong_FromLongLong(value); }
PyObject* object_of(const char* value) { return PyUnicode_FromString(value); }

// A failure clears the dict.
template <class Value>
void put(PyObject*& dict, const char* name, Value value) {
  if (!dict) return;
  PyObject* item = object_of(value);
  if (!item || PyDict_SetItemString(dict, name, item) != 0) Py_CLEAR(dict);
  Py_XDECREF(item);
}

}  // namespace

PyObject* dict_of(const Plan& plan) {
  PyObject* dict = PyDict_New();
  describe(plan, [&](const char* name, auto value) { put(dict, name, value); });
  return dict;
}

PyObject* dict_of(const PlanOverrides& forced) {
  PyObject* dict = PyDict_New();
  for (const OverrideField& field : override_fields)
    if (forced.*field.value != PlanOverrides::unset) put(dict, field.name, forced.*field.value);
  return dict;
}

PyObject* dict_of(const Signature& signature) {
  PyObject* dict = PyDict_New();
  for (const SignatureField& field : signature_fields)
    put(dict, field.name, signature.*field.value);
  return dict;
}

bool read_forced(PyObject* dict, PlanOverrides& forced) {
  for (const OverrideField& field : override_fields) {
    if (PyObject* value = PyDict_GetItemString(dict, field.name))
      forced.*field.value = PyLong_AsLongLong(value);
    if (PyErr_Occurred()) return false;
  }
  return true;
}

}  // namespace gemmkit::bindings
