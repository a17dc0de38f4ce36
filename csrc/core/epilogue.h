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

// Called once for each finished block of C. `apply` gets its corner and its strides.
struct BlockVisitor {
  void (*apply)(const BlockVisitor& self, const Matrix& block, Index rows, Index cols);
};

// Every matrix here is m x n, and absent when its data is null. One value per column has a row
// stride of 0, one per row a column stride of 0.
struct Epilogue {
  Matrix bias;  // Of any type that widens to the accumulator's; so is the residual.
  Matrix residual;
  // float32, for 8-bit operands only. It turns the int32 sum, bias included, into C's type:
  // float32 as it is; int8 or uint8 rounded to even, moved by `zero_point` and clamped.
  Matrix scale;
  Matrix second_scale{};                    // Multiplies `scale` first.
  Matrix a_zero_points{}, b_zero_points{};  // int32: one for each row of A, or each column of B.
  int32_t zero_point = 0;
  Activation activation = Activation::none;  // For real floating-point products only.
  double slope = 0;                          // Of leaky_relu.
  double low = 0, high = 0;                  // Of clamp.
  const BlockVisitor* visitor = nullptr;

  GEMMKIT_INLINE bool is_empty() const {
    return !bias.data && !residual.data && !scale.data && activation == Activation::none &&
           !visitor;
  }
  GEMMKIT_INLINE bool has_zero_points() const { return a_zero_points.data || b_zero_points.data; }
};

// The matrices that all products of a stack share.
inline constexpr Matrix Epilogue::* shared_matrices[] = {
    &Epilogue::bias, &Epilogue::scale, &Epilogue::second_scale, &Epilogue::a_zero_points,
    &Epilogue::b_zero_points};

}  // namespace gemmkit
