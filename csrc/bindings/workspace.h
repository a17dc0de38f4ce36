// gemmkit.Workspace.
#pragma once

#include "bindings/python.h"

#include "runtime/memory.h"

namespace gemmkit::bindings {

// Null if it is something else.
runtime::Workspace* as_workspace(PyObject* object);

}  // namespace gemmkit::bindings
