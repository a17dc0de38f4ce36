// Convolutions whose filters each read one channel. A patch would then be packed for a single use,
// so the tiles read a padded copy of the channel instead. The bits are those of `convolve`.
#pragma once

#include "composite/convolution.h"

namespace gemmkit {

bool suits_depthwise(const ConvolutionProblem& problem);
Status convolve_depthwise(const ConvolutionProblem& problem, const CompositeHost& host);

}  // namespace gemmkit
