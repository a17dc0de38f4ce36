#include "bindings/python.h"

#include <numpy/npy_math.h>

#include <cstring>

#include "bindings/float_errors.h"

namespace gemmkit::bindings {
namespace {

namespace flag = runtime::float_flag;

// By its bits, so that looking raises no flag.
template <class Bits>
bool is_nan(const Byte* at, Bits infinity) {
  Bits bits;
  std::memcpy(&bits, at, sizeof bits);
  return static_cast<Bits>(bits << 1) > static_cast<Bits>(infinity << 1);
}

bool is_nan(const Byte* at, DType type) {
  switch (type) {
    case DType::f16:
      return is_nan<uint16_t>(at, 0x7c00);
    case DType::bf16:
      return is_nan<uint16_t>(at, 0x7f80);
    case DType::f32:
      return is_nan<uint32_t>(at, 0x7f80'0000);
    case DType::f64:
      return is_nan<uint64_t>(at, 0x7ff0'0000'0000'0000);
    case DType::c64:
      return is_nan(at, DType::f32) || is_nan(at + sizeof(float), DType::f32);
    case DType::c128:
      return is_nan(at, DType::f64) || is_nan(at + sizeof(double), DType::f64);
    default:
      return false;
  }
}

bool holds_nan(const Problem& problem, Matrix c, int axis) {
  if (axis < problem.stack_rank) {
    for (Index i = 0; i < problem.stack[axis].size; ++i, c.data += problem.stack[axis].c)
      if (holds_nan(problem, c, axis + 1)) return true;
    return false;
  }
  for (Index row = 0; row < problem.m; ++row)
    for (Index col = 0; col < problem.n; ++col)
      if (is_nan(c.at(row, col), c.type)) return true;
  return false;
}

}  // namespace

runtime::FloatFlags genuine_flags(const Problem& problem, runtime::FloatFlags flags) {
  if (is_integral(problem.c.type)) return 0;
  if ((flags & flag::invalid) && !holds_nan(problem, problem.c, 0)) flags &= ~flag::invalid;
  return flags;
}

bool report_float_errors(runtime::FloatFlags flags) {
  const int errors = (flags & flag::invalid ? NPY_FPE_INVALID : 0) |
                     (flags & flag::overflow ? NPY_FPE_OVERFLOW : 0) |
                     (flags & flag::underflow ? NPY_FPE_UNDERFLOW : 0);
  return !errors || PyUFunc_GiveFloatingpointErrors("matmul", errors) == 0;
}

}  // namespace gemmkit::bindings
