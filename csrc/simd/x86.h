// What AVX2 and AVX-512 share.
#pragma once

// GCC 12 takes the deliberately undefined operands in its own header for mistakes.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "simd/portable.h"

namespace gemmkit {
namespace {

template <int Bytes>
struct X86Isa : Portable<Bytes> {
  static constexpr bool unrolls_tiles = true;

  template <class V>
  GEMMKIT_INLINE static V fma(V a, V b, V c) {
    constexpr bool is_single = sizeof a[0] == 4;
    if constexpr (sizeof a == 64 && is_single)
      return _mm512_fmadd_ps(a, b, c);
    else if constexpr (sizeof a == 64)
      return _mm512_fmadd_pd(a, b, c);
    else if constexpr (sizeof a == 32 && is_single)
      return _mm256_fmadd_ps(a, b, c);
    else if constexpr (sizeof a == 32)
      return _mm256_fmadd_pd(a, b, c);
    else if constexpr (sizeof a == 16 && is_single)
      return _mm_fmadd_ps(a, b, c);
    else
      return _mm_fmadd_pd(a, b, c);
  }

  // The instruction has three forms, which overwrite different operands. Left to choose, GCC moves
  // the sums of an unrolled loop from register to register, and spills some.
  // The tests that run the wider ISAs on AVX2 can replace intrinsics, but not assembly.
#ifndef GEMMKIT_EMULATES_INTRINSICS
  template <class V>
  GEMMKIT_INLINE static V fma_in_place(V a, V b, V sum) {
    if constexpr (sizeof a[0] == 4)
      asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    else
      asm("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
#endif
};

}  // namespace
}  // namespace gemmkit
