// Advanced SIMD with Armv8.6's product of small matrices of bytes.
#pragma once

#include "simd/neon.h"

namespace gemmkit::i8mm {
namespace {

struct Isa : neon::DotIsa {
  // `a` has eight k of each of two rows, and `b` of two columns. `sum` is their 2 x 2, row by row.
  GEMMKIT_INLINE static Words multiply_pairs(Words a, Words b, Words sum) {
    asm("smmla %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
  }

  // The first halves of two vectors, or the second. Clang would copy one and insert the other.
  template <int Second>
  GEMMKIT_INLINE static Words halves_of(Words a, Words b) {
    Words halves;
    if constexpr (Second)
      asm("zip2 %0.2d, %1.2d, %2.2d" : "=w"(halves) : "w"(a), "w"(b));
    else
      asm("zip1 %0.2d, %1.2d, %2.2d" : "=w"(halves) : "w"(a), "w"(b));
    return halves;
  }

  // (a[0] + a[1], a[2] + a[3], b[0] + b[1], b[2] + b[3]).
  GEMMKIT_INLINE static Words add_neighbours(Words a, Words b) { return vpaddq_u32(a, b); }
};

}  // namespace
}  // namespace gemmkit::i8mm
