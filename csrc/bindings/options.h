// Reads the options of a product. Like read_product, these decline without an exception.
#pragma once

#include "bindings/product.h"

namespace gemmkit::bindings {

// These leave the target alone if the value is null.
bool read_integer(PyObject* value, long lowest, long highest, int32_t& target);
bool read_flag(PyObject* value, bool& target);
bool read_scalar(PyObject* value, DType c, Scalar& target);

// The scalars and the epilogue, but for the residual, once the sizes and types are known.
bool read_options(Rules rules, const Arguments& arguments, Product& product);

}  // namespace gemmkit::bindings
