// Plans and overrides as Python dicts, for the files that pybind11 binds.
#pragma once

#include "bindings/common/python.h"

#include <pybind11/pybind11.h>

#include "bindings/common/objects.h"
#include "core/plan.h"

namespace gemmkit::bindings {

namespace py = pybind11;

void add_dlpack(py::module_& module);
void add_predict(py::module_& module);
void add_tuning(py::module_& module);

inline KeptPlan& kept_plan_of(py::handle plan) {
  if (!PyObject_TypeCheck(plan.ptr(), kept_plan_type)) throw py::type_error("Expected a Plan.");
  return *reinterpret_cast<KeptPlan*>(plan.ptr());
}

// The fields of a Plan, or of PlanOverrides, by name.
template <class Described>
py::dict dict_of(const Described& described) {
  py::dict dict;
  describe(described, [&](const char* name, auto value) { dict[name] = value; });
  return dict;
}

// Python has checked the names and the values.
inline PlanOverrides overrides_of(const py::dict& choices) {
  PlanOverrides overrides;
  for (const OverrideField& field : override_fields) {
    if (!choices.contains(field.name)) continue;
    const py::object value = choices[field.name];
    overrides.*field.value =
        field.words ? field.read(Token(value.cast<std::string>().c_str())) : value.cast<Index>();
  }
  return overrides;
}

// A message may quote a path, which need not be UTF-8.
inline py::str text_of(const std::string& message) {
  return py::reinterpret_steal<py::str>(PyUnicode_DecodeFSDefault(message.c_str()));
}

}  // namespace gemmkit::bindings
