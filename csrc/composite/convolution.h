// A convolution of up to three dimensions, as the product of the filters and the image's patches.
// The patches exist only as packed panels. The sum is a strict product's, over the channels and
// then the taps in C order, so its bits depend neither on the batch nor on any stride.
#pragma once

#include "composite/host.h"

namespace gemmkit {

// Output i takes tap t from input i * stride + t * dilation - padding, or 0 if there is none.
struct ConvolutionAxis {
  Index inputs = 1, outputs = 1, taps = 1;
  Index stride = 1, dilation = 1, padding = 0;
  Index input_step = 0, output_step = 0;  // In bytes.
};

struct ConvolutionProblem {
  Index samples, groups;
  Index channels, filters;  // In each group. Neither is 0.
  ConvolutionAxis axes[3];  // Outermost first.
  // A row for each sample and a column for each channel, at the first pixel. `out` overlaps
  // nothing.
  Matrix image, out;
  // Both have a row for each filter, in the accumulator's type. The bias may be absent.
  Matrix weights, bias;
};

inline const FamilyKernels& kernels_for(const ConvolutionProblem& p, const CompositeHost& host) {
  const Family family = p.weights.type == DType::f64 ? Family::f64 : Family::f32;
  return *host.table().families[static_cast<int>(family)];
}

Status convolve(ConvolutionProblem problem, const CompositeHost& host);

}  // namespace gemmkit
