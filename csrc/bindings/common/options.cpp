#include "bindings/common/product.h"

#include <cmath>
#include <cstring>
#include <iterator>
#include <new>

#include "bindings/common/array.h"

namespace gemmkit::bindings {
namespace {

constexpr double default_slope = 0.01;

bool read_real(PyObject* value, double& target) {
  if (!value) return true;
  if (PyFloat_Check(value)) {
    target = PyFloat_AS_DOUBLE(value);
  } else if (PyLong_CheckExact(value)) {
    int overflow = 0;
    target = static_cast<double>(PyLong_AsLongLongAndOverflow(value, &overflow));
    return !overflow;
  } else if (PyArray_IsScalar(value, Float)) {
    target = PyArrayScalar_VAL(value, Float);
  } else {
    return false;
  }
  return true;
}

bool read_flag(PyObject* value, bool& target) {
  if (value) target = value == Py_True;
  return !value || PyBool_Check(value);
}

bool read_scalar(PyObject* value, DType c, Scalar& target) {
  if (!value) return true;
  if (is_integral(c)) {
    int32_t number = 0;
    if (!read_integer(value, INT32_MIN, INT32_MAX, number)) return false;
    target.real = number;
    return true;
  }
  if (read_real(value, target.real)) return true;
  if (!is_complex(c) || !PyComplex_Check(value)) return false;
  target = {PyComplex_RealAsDouble(value), PyComplex_ImagAsDouble(value)};
  return true;
}

bool spells(PyObject* value, const char* word) {
  const auto length = static_cast<Py_ssize_t>(std::strlen(word));
  return PyUnicode_CheckExact(value) && PyUnicode_IS_COMPACT_ASCII(value) &&
         PyUnicode_GET_LENGTH(value) == length &&
         std::memcmp(PyUnicode_DATA(value), word, length) == 0;
}

bool read_axis(PyObject* axis, bool& per_row) {
  per_row = axis && spells(axis, "row");
  return !axis || per_row || spells(axis, "col");
}

// One value per row or per column of C.
bool read_vector(PyObject* value, bool per_row, const Problem& problem, Matrix& vector) {
  PyArrayObject* array = as_plain_array(value);
  if (!array || PyArray_NDIM(array) != 1) return false;
  const Index stride = PyArray_STRIDE(array, 0);
  vector = {static_cast<Byte*>(PyArray_DATA(array)), per_row ? stride : 0, per_row ? 0 : stride};
  return PyArray_DIM(array, 0) == (per_row ? problem.m : problem.n) &&
         read_type(PyArray_DESCR(array), vector.type);
}

bool read_bias(const Arguments& arguments, const Product& product, Matrix& bias) {
  bool per_row;
  if (!read_axis(arguments[arg::bias_axis], per_row)) return false;
  return !arguments[arg::bias] ||
         (read_vector(arguments[arg::bias], per_row, product.problem, bias) &&
          is_in(bias.type, product.addends));
}

bool read_activation(const Arguments& arguments, DType c, Epilogue& epilogue) {
  if (PyObject* name = arguments[arg::activation]) {
    size_t found = 1;
    while (found < std::size(activation_names) && !spells(name, activation_names[found])) ++found;
    if (found == std::size(activation_names) || is_complex(c)) return false;
    epilogue.activation = static_cast<Activation>(found);
  }
  const bool has_slope = arguments[arg::slope];
  const bool has_bound = arguments.has_any(arg::set(arg::low, arg::high));
  if (epilogue.activation == Activation::leaky_relu) {
    epilogue.slope = default_slope;
    return !has_bound && read_real(arguments[arg::slope], epilogue.slope) &&
           std::isfinite(epilogue.slope);
  }
  if (epilogue.activation == Activation::clamp) {
    epilogue.low = -HUGE_VAL;
    epilogue.high = HUGE_VAL;
    return !has_slope && has_bound && read_real(arguments[arg::low], epilogue.low) &&
           read_real(arguments[arg::high], epilogue.high) && epilogue.low <= epilogue.high;
  }
  return !has_slope && !has_bound;
}

bool read_zero_point(PyObject* value, DType type, int32_t& target) {
  if (type == DType::i8) return read_integer(value, INT8_MIN, INT8_MAX, target);
  return read_integer(value, 0, type == DType::u8 ? UINT8_MAX : 0, target);
}

bool are_finite(PyArrayObject* floats) {
  Extent extent;
  if (!stays_in_buffer(floats, extent)) return false;
  const Index count =
      PyArray_STRIDE(floats, 0) ? PyArray_DIM(floats, 0) : min<Index>(PyArray_DIM(floats, 0), 1);
  bool finite = true;
  for (Index i = 0; i < count; ++i) {
    float value;
    std::memcpy(&value, PyArray_GETPTR1(floats, i), sizeof value);
    finite &= std::isfinite(value);
  }
  return finite;
}

bool read_scales(PyObject* value, bool per_row, const Problem& problem, Matrix& scales) {
  return read_vector(value, per_row, problem, scales) && scales.type == DType::f32 &&
         are_finite(as_plain_array(value));
}

bool read_scale(const Arguments& arguments, Product& product) {
  PyObject* value = arguments[arg::scale];
  Matrix& scale = product.epilogue.scale;
  bool per_row;
  if (!value || !read_axis(arguments[arg::scale_axis], per_row)) return false;
  if (double number = 0; read_real(value, number)) {
    product.scale = static_cast<float>(number);
    scale = {reinterpret_cast<Byte*>(&product.scale), 0, 0, DType::f32};
    return std::isfinite(product.scale);
  }
  if (!PyTuple_CheckExact(value)) return read_scales(value, per_row, product.problem, scale);
  return product.is_validated && PyTuple_GET_SIZE(value) == 2 &&
         read_scales(PyTuple_GET_ITEM(value, 0), true, product.problem, scale) &&
         read_scales(PyTuple_GET_ITEM(value, 1), false, product.problem,
                     product.epilogue.second_scale);
}

// Reads one zero point for the whole operand, or an int32 vector with one per row or column.
bool read_zero_points(PyObject* value, bool is_lhs, Product& product) {
  Problem& p = product.problem;
  if (!value || !as_plain_array(value))
    return read_zero_point(value, (is_lhs ? p.a : p.b).type,
                           is_lhs ? p.a_zero_point : p.b_zero_point);
  Matrix& points = is_lhs ? product.epilogue.a_zero_points : product.epilogue.b_zero_points;
  return product.is_validated && read_vector(value, is_lhs, p, points) && points.type == DType::i32;
}

bool read_requantization(const Arguments& arguments, Product& product) {
  return read_scale(arguments, product) &&
         read_zero_point(arguments[arg::zero_point], product.problem.c.type,
                         product.epilogue.zero_point) &&
         read_zero_points(arguments[arg::a_zero_point], true, product) &&
         read_zero_points(arguments[arg::b_zero_point], false, product);
}

}  // namespace

bool read_integer(PyObject* value, long lowest, long highest, int32_t& target) {
  if (!value) return true;
  if (!PyLong_CheckExact(value)) return false;
  int overflow = 0;
  const long number = PyLong_AsLongAndOverflow(value, &overflow);
  target = static_cast<int32_t>(number);
  return !overflow && lowest <= number && number <= highest;
}

bool read_options(Rules rules, const Arguments& arguments, Product& product) {
  Problem& problem = product.problem;
  const DType c = problem.c.type;
  if (!read_scalar(arguments[arg::alpha], c, problem.alpha) ||
      !read_scalar(arguments[arg::beta], c, problem.beta) ||
      !read_flag(arguments[arg::conj_a], problem.conj_a) ||
      !read_flag(arguments[arg::conj_b], problem.conj_b))
    return false;
  if (!arguments[arg::c] && !problem.beta.is_zero()) return false;
  problem.conj_a &= is_complex(problem.a.type);
  problem.conj_b &= is_complex(problem.b.type);

  Epilogue& epilogue = *new (&product.epilogue) Epilogue;
  if (!read_bias(arguments, product, epilogue.bias)) return false;
  if (!(rules == Rules::requant ? read_requantization(arguments, product)
                                : read_activation(arguments, c, epilogue)))
    return false;
  if (!epilogue.is_empty()) problem.epilogue = &epilogue;
  return true;
}

}  // namespace gemmkit::bindings
