// Plans and forced choices as Python dicts.
#pragma once

#include "bindings/python.h"

#include "core/plan.h"
#include "generated/abi.h"

namespace gemmkit::bindings {

// New references, or null with an exception set.
PyObject* dict_of(const Plan& plan);
PyObject* dict_of(const PlanOverrides& forced);
PyObject* dict_of(const Signature& signature);

// Sets the fields that the dict names. False with an exception set.
bool read_forced(PyObject* dict, PlanOverrides& forced);

}  // namespace gemmkit::bindings
