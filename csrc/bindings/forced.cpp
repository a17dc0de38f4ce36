#include "bindings/forced.h"

#include <optional>

#include "bindings/plan_dicts.h"

namespace gemmkit::bindings {
namespace {

thread_local std::optional<PlanOverrides> choices;
bool was_ever_forced = false;  // Spares ordinary programs the look at thread-local storage.

// exchange_forced(choices) takes a dict, and returns the one that it replaces.
PyObject* exchange_forced(PyObject*, PyObject* wanted) {
  PlanOverrides forced;
  if (!read_forced(wanted, forced)) return nullptr;
  PyObject* before = dict_of(choices.value_or(PlanOverrides{}));
  if (!before) return nullptr;
  choices = PyObject_IsTrue(wanted) ? std::optional(forced) : std::nullopt;
  was_ever_forced = true;
  return before;
}

}  // namespace

const PlanOverrides* forced_choices() { return was_ever_forced && choices ? &*choices : nullptr; }

void refuse_forced_choices() {
  PyErr_SetString(PyExc_ValueError, "No plan for this product has the forced choices.");
}

bool add_forced(PyObject* module) {
  static PyMethodDef functions[] = {{"exchange_forced", exchange_forced, METH_O, nullptr}, {}};
  return PyModule_AddFunctions(module, functions) == 0;
}

}  // namespace gemmkit::bindings
