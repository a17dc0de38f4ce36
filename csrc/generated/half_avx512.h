// A vocabulary that only generated kernels use: AVX-512 on vectors of half its width. A row of C
// that fills no more than that then takes fewer loads that straddle two cache lines.
#pragma once

#include "simd/avx2.h"
#include "simd/avx512.h"

namespace gemmkit::avx512 {
namespace {

struct HalfIsa : avx2::Isa {
  template <class T, int Lanes>
  GEMMKIT_INLINE static VectorOf<T, Lanes> load_first(const Byte* p, int count,
                                                      VectorOf<T, Lanes> fill) {
    return avx512::Isa::load_first<T, Lanes>(p, count, fill);
  }

  template <class T, int Lanes>
  GEMMKIT_INLINE static void store_first(Byte* p, VectorOf<T, Lanes> v, int count) {
    avx512::Isa::store_first<T, Lanes>(p, v, count);
  }
};

}  // namespace
}  // namespace gemmkit::avx512
