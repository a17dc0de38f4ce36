// AVX-512 F, BW, DQ and VL, and the dot products of VNNI and BF16.
#pragma once

#include "core/outline.h"
#include "simd/x86.h"

namespace gemmkit::avx512 {
namespace {

struct Isa : X86Isa<avx512_registers.bytes>, TiledFor<avx512_registers> {
  static constexpr bool folds_broadcasts = true, rotates = true;
  GEMMKIT_INLINE static Words rotate(Words v, unsigned count) {
    const Words lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return Words(_mm512_permutexvar_epi32(__m512i(lanes + count), __m512i(v)));
  }

  GEMMKIT_INLINE static Words join(const VectorOf<uint32_t, 4> (&blocks)[4]) {
    __m512i v = _mm512_castsi128_si512(__m128i(blocks[0]));
    v = _mm512_inserti32x4(v, __m128i(blocks[1]), 1);
    v = _mm512_inserti32x4(v, __m128i(blocks[2]), 2);
    return Words(_mm512_inserti32x4(v, __m128i(blocks[3]), 3));
  }

  GEMMKIT_INLINE static uint64_t first_bits(int count) { return ~uint64_t{0} >> (64 - count); }

  template <class T, int Lanes>
  GEMMKIT_INLINE static VectorOf<T, Lanes> load_first(const Byte* p, int count,
                                                      VectorOf<T, Lanes> fill) {
    using V = VectorOf<T, Lanes>;
    const int size = count * int{sizeof(T)};
    if constexpr (sizeof(V) == 64 && sizeof(T) >= 4)
      return V(_mm512_mask_loadu_epi32(__m512i(fill), first_bits(size >> 2), p));
    else if constexpr (sizeof(V) == 64)
      return V(_mm512_mask_loadu_epi8(__m512i(fill), first_bits(size), p));
    else if constexpr (sizeof(V) == 32 && sizeof(T) >= 4)
      return V(_mm256_mask_loadu_epi32(__m256i(fill), first_bits(size >> 2), p));
    else if constexpr (sizeof(V) == 32)
      return V(_mm256_mask_loadu_epi8(__m256i(fill), first_bits(size), p));
    else if constexpr (sizeof(V) == 16 && sizeof(T) < 4)
      return V(_mm_mask_loadu_epi8(__m128i(fill), first_bits(size), p));
    else if constexpr (sizeof(V) == 16)
      return V(_mm_mask_loadu_epi32(__m128i(fill), first_bits(size >> 2), p));
    else
      return Portable::load_first<T, Lanes>(p, count, fill);
  }

  template <class T, int Lanes>
  GEMMKIT_INLINE static void store_first(Byte* p, VectorOf<T, Lanes> v, int count) {
    const int size = count * int{sizeof(T)};
    if constexpr (sizeof v == 64 && sizeof(T) >= 4) {
      // Even the lanes that are masked off cost time if they reach into another cache line.
      if (size <= 32)
        _mm256_mask_storeu_epi32(p, first_bits(size >> 2),
                                 read<__m256i>(reinterpret_cast<Byte*>(&v)));
      else
        _mm512_mask_storeu_epi32(p, first_bits(size >> 2), __m512i(v));
    } else if constexpr (sizeof v == 64)
      _mm512_mask_storeu_epi8(p, first_bits(size), __m512i(v));
    else if constexpr (sizeof v == 32 && sizeof(T) >= 4)
      _mm256_mask_storeu_epi32(p, first_bits(size >> 2), __m256i(v));
    else if constexpr (sizeof v == 32)
      _mm256_mask_storeu_epi8(p, first_bits(size), __m256i(v));
    else if constexpr (sizeof v == 16 && sizeof(T) < 4)
      _mm_mask_storeu_epi8(p, first_bits(size), __m128i(v));
    else if constexpr (sizeof v == 16)
      _mm_mask_storeu_epi32(p, first_bits(size >> 2), __m128i(v));
    else
      Portable::store_first<T, Lanes>(p, v, count);
  }

  using Portable::widen;
  template <class To>
  GEMMKIT_INLINE static To widen(VectorOf<int8_t, 16> v) {
    return To(_mm512_cvtepi8_epi32(__m128i(v)));
  }
  template <class To>
  GEMMKIT_INLINE static To widen(VectorOf<uint8_t, 16> v) {
    return To(_mm512_cvtepu8_epi32(__m128i(v)));
  }
  template <class To>
  GEMMKIT_INLINE static To widen(VectorOf<uint8_t, 32> v) {
    return To(_mm512_cvtepu8_epi16(__m256i(v)));
  }
  template <class To>
  GEMMKIT_INLINE static To widen(Halves v) {
    return To(_mm512_cvtepu16_epi32(__m256i(v)));
  }
  template <class To>
  GEMMKIT_INLINE static To widen(VectorOf<float, 8> v) {
    return _mm512_cvtps_pd(v);
  }

  GEMMKIT_INLINE static Floats widen_float16(Halves v) { return _mm512_cvtph_ps(__m256i(v)); }
  GEMMKIT_INLINE static Halves narrow_float16(Floats v) {
    return Halves(_mm512_maskz_cvtps_ph(0xffff, v, _MM_FROUND_TO_NEAREST_INT));
  }

  // On 16-bit values, since the 8-bit form of this instruction saturates.
  GEMMKIT_INLINE static Words dot(Words a, Words b, Words sum) {
    return sum + Words(_mm512_madd_epi16(__m512i(a), __m512i(b)));
  }

  static constexpr bool has_byte_pairs = true;
  GEMMKIT_INLINE static Words dot_byte_pairs(Words signed_bytes, Words unsigned_bytes) {
    return Words(_mm512_maddubs_epi16(__m512i(unsigned_bytes), __m512i(signed_bytes)));
  }
};

#ifdef __AVX512VNNI__
struct VnniIsa : Isa {
  using DotLhs = int8_t;
  GEMMKIT_INLINE static Words dot(Words a, Words b, Words sum) {
#ifdef GEMMKIT_EMULATES_INTRINSICS
    return Words(_mm512_dpbusd_epi32(__m512i(sum), __m512i(b), __m512i(a)));
#else  // For the reason that `fma_in_place` gives.
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(b), "v"(a));
    return sum;
#endif
  }
};
#endif

#ifdef __AVX512BF16__
struct Bf16Isa : Isa {
  // Each lane of `a` and `b` holds two bfloat16 values.
  GEMMKIT_INLINE static Floats dot_bfloat16(Floats a, Floats b, Floats sum) {
#ifdef GEMMKIT_EMULATES_INTRINSICS
    return _mm512_dpbf16_ps(sum, __m512bh(a), __m512bh(b));
#else
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#endif
  }
};
#endif

}  // namespace
}  // namespace gemmkit::avx512
