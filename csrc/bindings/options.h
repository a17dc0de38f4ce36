// Reads the options of a product. Like read_product, these decline without an exception.
#pragma once

#include "bindings/product.h"

namespace gemmkit::bindings {

inline DType accumulator_of(DType c) { return is_half(c) ? DType::f32 : c; }

// Whether every value of a floating-point type is also one of an accumulator's.
inline bool widens_to(DType type, DType accumulator) {
  if (is_integral(type) || (is_complex(type) && !is_complex(accumulator))) return false;
  const auto is_double = [](DType t) { return t == DType::f64 || t == DType::c128; };
  return !is_double(type) || is_double(accumulator);
}

// These leave the target alone if the value is null.
bool read_integer(PyObject* value, long lowest, long highest, int32_t& target);
bool read_flag(PyObject* value, bool& target);
bool read_scalar(PyObject* value, DType c, Scalar& target);

// The scalars and the epilogue, but for the residual, once the sizes and types are known.
bool read_options(Rules rules, const Arguments& arguments, Product& product);

}  // namespace gemmkit::bindings
