// A hook's operands that are not arrays yet. Converting one may read a file or run a Dask graph, so
// it is done once, and NumPy gets the same arrays if the hook declines.
//
// Each function sets `converted` to a new tuple of all the arguments, keywords' values included, or
// leaves it null if there is nothing to convert. It returns false with an exception set.
#pragma once

#include "bindings/common/arguments.h"

namespace gemmkit::bindings {

// For dot, inner and vdot. `self` is the first operand of ndarray.dot, and otherwise null.
bool convert_for_dot(PyObject* self, Vectorcall given, PyObject*& converted);

// It also makes a tuple of subscripts that are an iterator.
bool convert_for_einsum(Vectorcall given, PyObject*& converted);

}  // namespace gemmkit::bindings
