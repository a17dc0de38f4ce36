// The steps between a model's products, with bits that depend neither on a value's place in its
// array, nor on the threads, nor on zeros before or after the terms of a sum. Arrays are dense.
#pragma once

#include "composite/host.h"

namespace gemmkit {

struct DenseArray {
  Byte* data;
  DType type;
};

// out[i] = activation(in[i]), for any real floating-point type.
Status activate_each(DenseArray in, DenseArray out, Index count, Activation activation,
                     const CompositeHost& host);

// out[i, k] = sum(in[i, :, k]) / divisor, added in float64. The arrays are float32 or float64.
struct AxisSum {
  DenseArray in, out;
  Index outer, length, inner;
  double divisor;
};
Status sum_along_axis(const AxisSum& sum, const CompositeHost& host);

// The softmax of each row, for float32 and the half types.
Status softmax_of_rows(DenseArray in, DenseArray out, Index rows, Index length,
                       const CompositeHost& host);

}  // namespace gemmkit
