// The correctly rounded square root of each lane of float64, without the C library.
#pragma once

#include "core/types.h"

namespace gemmkit {
namespace {

#if defined(__AVX512F__)
constexpr unsigned widest_root_bytes = 64;
#elif defined(__AVX__)
constexpr unsigned widest_root_bytes = 32;
#elif defined(__x86_64__) || defined(__aarch64__)
constexpr unsigned widest_root_bytes = 16;
#else
constexpr unsigned widest_root_bytes = 0;
#endif

// In assembly, since the baseline's header of intrinsics needs a hosted C library.
template <class V>
GEMMKIT_INLINE V square_root(V v) {
  if constexpr (sizeof v > widest_root_bytes) {
    for (unsigned lane = 0; lane < sizeof v / sizeof v[0]; ++lane)
      v[lane] = __builtin_sqrt(v[lane]);
  } else {
#if defined(__AVX__)
    asm("vsqrtpd %0, %0" : "+v"(v));
#elif defined(__x86_64__)
    asm("sqrtpd %0, %0" : "+x"(v));
#elif defined(__aarch64__)
    asm("fsqrt %0.2d, %0.2d" : "+w"(v));
#endif
  }
  return v;
}

}  // namespace
}  // namespace gemmkit
