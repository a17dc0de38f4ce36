// What is done to the sums on their way to C.
#pragma once

#include "core/types.h"

namespace gemmkit {

enum class Activation : uint8_t {
  none,
  relu,
  leaky_relu,
  clamp,
  gelu,
  gelu_tanh,
  silu,
  sigmoid,
  tanh,
};
inline constexpr const char* activation_names[] = {
    "none", "relu", "leaky_relu", "clamp", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh"};

// Every matrix here is m x n, and absent when its data is null. One value per column has a row
// stride of 0, one per row a column stride of 0.
struct Epilogue {
  Matrix bias;  // Of any type that widens to the accumulator's; so is the residual.
  Matrix residual;
  // float32, for 8-bit operands only. It turns the int32 sum, bias included, into C's type:
  // float32 as it is; int8 or uint8 rounded to even, moved by `zero_point` and clamped.
  Matrix scale;
  int32_t zero_point = 0;
  Activation activation = Activation::none;  // For real floating-point products only.
  double slope = 0;                          // Of leaky_relu.
  double low = 0, high = 0;                  // Of clamp.

  GEMMKIT_INLINE bool is_empty() const {
    return !bias.data && !residual.data && !scale.data && activation == Activation::none;
  }
};

}  // namespace gemmkit
