// Maxima, lane by lane and across the lanes.
#pragma once

#include "simd/shuffles.h"

namespace gemmkit {

// `most` stays if `x` is NaN.
template <class Vector>
GEMMKIT_INLINE Vector larger(Vector most, Vector x) {
  return most < x ? x : most;
}

// In every lane.
template <class S, int Distance = S::lanes / 2, class V = typename S::Vector>
GEMMKIT_INLINE V largest_lane(V v) {
  if constexpr (Distance == 0)
    return v;
  else
    return largest_lane<S, Distance / 2>(
        larger(v, S::template shuffle<pick::across<Distance>>(v, v)));
}

}  // namespace gemmkit
