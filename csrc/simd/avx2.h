// AVX2 with FMA and F16C.
#pragma once

#include "core/outline.h"
#include "simd/x86.h"

namespace gemmkit::avx2 {
namespace {

alignas(cache_line) constexpr int32_t mask_window[] = {
    -1, -1, -1, -1, -1, -1, -1, -1, 0, 0, 0, 0, 0, 0, 0, 0, -1, -1, -1, -1, -1, -1, -1, -1};

struct Isa : X86Isa<avx2_registers.bytes>, TiledFor<avx2_registers> {
  static constexpr bool rotates = true;
  GEMMKIT_INLINE static Words rotate(Words v, unsigned count) {
    const Words lanes = {0, 1, 2, 3, 4, 5, 6, 7};
    return Words(_mm256_permutevar8x32_epi32(__m256i(v), __m256i(lanes + count)));
  }

  GEMMKIT_INLINE static Words join(const VectorOf<uint32_t, 4> (&blocks)[2]) {
    return Words(_mm256_set_m128i(__m128i(blocks[1]), __m128i(blocks[0])));
  }

  template <class T, int Lanes>
  GEMMKIT_INLINE static VectorOf<T, Lanes> load_first(const Byte* p, int count,
                                                      VectorOf<T, Lanes> fill) {
    // Two masks from a table, or the compiler would blend, which takes two more registers.
    using Mask = VectorOf<int32_t, sizeof fill / 4>;
    const Byte* window = reinterpret_cast<const Byte*>(mask_window + 8) - count * sizeof(T);
    if constexpr (sizeof fill == bytes && sizeof(T) >= 4) {
      const Mask mask = read<Mask>(window), spare = read<Mask>(window + 32);
      const auto loaded = _mm256_maskload_ps(reinterpret_cast<const float*>(p), __m256i(mask));
      return VectorOf<T, Lanes>(Mask(loaded) | (Mask(fill) & spare));
    } else if constexpr (sizeof fill == 16 && sizeof(T) >= 4) {
      const Mask mask = read<Mask>(window), spare = read<Mask>(window + 32);
      const auto loaded = _mm_maskload_ps(reinterpret_cast<const float*>(p), __m128i(mask));
      return VectorOf<T, Lanes>(Mask(loaded) | (Mask(fill) & spare));
    } else {
      return Portable::load_first<T, Lanes>(p, count, fill);
    }
  }

  // A masked store takes some forty operations on AMD before Zen 4.
  static constexpr bool stores_in_pieces = true;

  // The first `size` bytes of each vector, a multiple of four and less than all.
  template <class V, int Rows>
  GEMMKIT_INLINE static void store_first_of_each(Byte* first, Index stride, const V (&v)[Rows],
                                                 unsigned size) {
    __m128i rest[Rows];
    const auto for_each_row = [&](const Byte* p, auto visit) __attribute__((always_inline)) {
#pragma GCC unroll 16
      for (int i = 0; i < Rows; ++i, p += stride) {
        if constexpr (Rows > 1) pin(p);
        visit(const_cast<Byte*>(p), i);
      }
    };
#pragma GCC unroll 16
    for (int i = 0; i < Rows; ++i) rest[i] = low_half(v[i]);
    if constexpr (sizeof(V) == bytes)
      if (size & 16)
        for_each_row(first, [&](Byte* p, int i) {
          write(p, rest[i]);
          rest[i] = _mm256_extracti128_si256(__m256i(v[i]), 1);
        });
    if (size & 8)
      for_each_row(first + (size & 16), [&](Byte* p, int i) {
        write(p, rest[i][0]);
        rest[i] = _mm_srli_si128(rest[i], 8);
      });
    if (size & 4)
      for_each_row(first + (size & 24),
                   [&](Byte* p, int i) { write(p, _mm_cvtsi128_si32(rest[i])); });
  }

  template <class V>
  GEMMKIT_INLINE static __m128i low_half(V v) {
    if constexpr (sizeof v == bytes)
      return _mm256_castsi256_si128(__m256i(v));
    else
      return __m128i(v);
  }

  template <class T, int Lanes>
  GEMMKIT_INLINE static void store_first(Byte* p, VectorOf<T, Lanes> v, int count) {
    if constexpr (sizeof v >= 16 && sizeof(T) >= 4)
      count == Lanes ? write(p, v) : store_first_of_each(p, 0, {v}, count * sizeof(T));
    else
      Portable::store_first<T, Lanes>(p, v, count);
  }

  using Portable::widen;
  template <class To>
  GEMMKIT_INLINE static To widen(VectorOf<int8_t, 8> v) {
    return To(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(int64_t(v))));
  }
  template <class To>
  GEMMKIT_INLINE static To widen(VectorOf<uint8_t, 8> v) {
    return To(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(int64_t(v))));
  }
  template <class To>
  GEMMKIT_INLINE static To widen(VectorOf<uint8_t, 16> v) {
    return To(_mm256_cvtepu8_epi16(__m128i(v)));
  }
  template <class To>
  GEMMKIT_INLINE static To widen(Halves v) {
    return To(_mm256_cvtepu16_epi32(__m128i(v)));
  }
  template <class To>
  GEMMKIT_INLINE static To widen(VectorOf<float, 4> v) {
    return _mm256_cvtps_pd(v);
  }

  GEMMKIT_INLINE static Floats widen_float16(Halves v) { return _mm256_cvtph_ps(__m128i(v)); }
  GEMMKIT_INLINE static Halves narrow_float16(Floats v) {
    return Halves(_mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
  }

  // On 16-bit values, since the 8-bit form of this instruction saturates.
  GEMMKIT_INLINE static Words dot(Words a, Words b, Words sum) {
    return sum + Words(_mm256_madd_epi16(__m256i(a), __m256i(b)));
  }

  static constexpr bool has_byte_pairs = true;
  GEMMKIT_INLINE static Words dot_byte_pairs(Words signed_bytes, Words unsigned_bytes) {
    return Words(_mm256_maddubs_epi16(__m256i(unsigned_bytes), __m256i(signed_bytes)));
  }
};

#ifdef __AVXVNNI__
struct VnniIsa : Isa {
  using DotLhs = int8_t;
  GEMMKIT_INLINE static Words dot(Words a, Words b, Words sum) {
#ifdef GEMMKIT_EMULATES_INTRINSICS
    return Words(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(b), __m256i(a)));
#else  // For the reason that `fma_in_place` gives.
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(b), "x"(a));
    return sum;
#endif
  }
};
#endif

}  // namespace
}  // namespace gemmkit::avx2
