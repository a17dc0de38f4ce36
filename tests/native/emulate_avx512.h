// Included before an AVX-512 or AVX-VNNI source that is compiled for plain AVX2. It replaces each
// intrinsic that simd/ uses by a loop over the lanes, written from the instruction's definition.
// One that is missing here fails to compile, with "target specific option mismatch".
#pragma once

#include <immintrin.h>

#include "core/types.h"

#define GEMMKIT_EMULATES_INTRINSICS

namespace emulated {
namespace {

template <class T, class V>
struct Lanes {
  static constexpr int count = sizeof(V) / sizeof(T);
  T at[count];
};

template <class T, class V>
Lanes<T, V> lanes(V v) {
  return __builtin_bit_cast(Lanes<T, V>, v);
}

template <class T, class V, class Lane>
V generate(Lane lane) {
  Lanes<T, V> result;
  for (int i = 0; i < result.count; ++i) result.at[i] = static_cast<T>(lane(i));
  return __builtin_bit_cast(V, result);
}

template <class V>
[[gnu::noinline]] V fmadd(V a, V b, V c) {
  for (unsigned i = 0; i < sizeof a / sizeof a[0]; ++i) {
    if constexpr (sizeof a[0] == 4)
      c[i] = __builtin_fmaf(a[i], b[i], c[i]);
    else
      c[i] = __builtin_fma(a[i], b[i], c[i]);
  }
  return c;
}

// Memory under a clear bit of the mask is not touched.
template <int Size, class V>
[[gnu::noinline]] V masked_load(V fill, uint64_t mask, const void* p) {
  for (unsigned i = 0; i < sizeof fill; ++i)
    if (mask >> i / Size & 1) reinterpret_cast<char*>(&fill)[i] = static_cast<const char*>(p)[i];
  return fill;
}

template <int Size, class V>
[[gnu::noinline]] void masked_store(void* p, uint64_t mask, V v) {
  for (unsigned i = 0; i < sizeof v; ++i)
    if (mask >> i / Size & 1) static_cast<char*>(p)[i] = reinterpret_cast<const char*>(&v)[i];
}

template <class From, class To, class Result = __m512i, class V>
[[gnu::noinline]] Result convert(V v) {
  const auto source = lanes<From>(v);
  return generate<To, Result>([&](int i) { return source.at[i]; });
}

[[gnu::noinline, maybe_unused]] __m512 widen_float16(__m256i v) {
  const auto halves = lanes<uint16_t>(v);
  return generate<float, __m512>([&](int i) { return _cvtsh_ss(halves.at[i]); });
}

template <int Rounding>
[[gnu::noinline]] __m256i narrow_float16(unsigned mask, __m512 v) {
  return generate<uint16_t, __m256i>(
      [&](int i) { return mask >> i & 1 ? _cvtss_sh(v[i], Rounding) : 0; });
}

// Adds the products of the A's and B's within each 32-bit lane, wrapping.
template <class A, class B, class V>
[[gnu::noinline]] V dot(V sum, V a, V b) {
  constexpr int group = 4 / sizeof(A);
  auto total = lanes<uint32_t>(sum);
  const auto x = lanes<A>(a);
  const auto y = lanes<B>(b);
  for (int i = 0; i < x.count; ++i) total.at[i / group] += x.at[i] * y.at[i];
  return __builtin_bit_cast(V, total);
}

[[gnu::noinline, maybe_unused]] __m512i dot_byte_pairs(__m512i a, __m512i b) {
  const auto x = lanes<uint8_t>(a);
  const auto y = lanes<int8_t>(b);
  return generate<int16_t, __m512i>([&](int i) {
    const int sum = x.at[2 * i] * y.at[2 * i] + x.at[2 * i + 1] * y.at[2 * i + 1];
    return gemmkit::clamp<int>(sum, INT16_MIN, INT16_MAX);
  });
}

// The odd pair comes first, and subnormal inputs and results count as zero.
[[gnu::noinline, maybe_unused]] __m512 dot_bfloat16(__m512 sum, __m512bh a, __m512bh b) {
  const auto flush = [](float x) { return __builtin_fabsf(x) < 0x1p-126f ? x * 0 : x; };
  const auto widen = [&](uint32_t half) { return flush(__builtin_bit_cast(float, half << 16)); };
  const auto x = lanes<uint16_t>(a), y = lanes<uint16_t>(b);
  for (int i = x.count; i-- > 0;)
    sum[i / 2] = flush(__builtin_fmaf(widen(x.at[i]), widen(y.at[i]), flush(sum[i / 2])));
  return sum;
}

inline __m512i permute(__m512i indices, __m512i v) {
  const auto from = __v16su(indices), lanes = __v16su(v);
  __v16su result;
  for (int i = 0; i < 16; ++i) result[i] = lanes[from[i] % 16];
  return __m512i(result);
}

inline __m512i insert_block(__m512i v, __m128i block, int place) {
  v[2 * place] = block[0];
  v[2 * place + 1] = block[1];
  return v;
}

}  // namespace
}  // namespace emulated

#define __AVXVNNI__ 1
#define __AVX512VNNI__ 1
#define __AVX512BF16__ 1

#undef _mm512_inserti32x4
#undef _mm512_maskz_cvtps_ph

#define _mm512_fmadd_ps emulated::fmadd
#define _mm512_fmadd_pd emulated::fmadd
#define _mm512_permutexvar_epi32 emulated::permute
#define _mm512_inserti32x4 emulated::insert_block
#define _mm512_castsi128_si512(block) emulated::insert_block(__m512i{}, block, 0)
#define _mm512_mask_loadu_epi32 emulated::masked_load<4>
#define _mm256_mask_loadu_epi32 emulated::masked_load<4>
#define _mm_mask_loadu_epi32 emulated::masked_load<4>
#define _mm512_mask_loadu_epi8 emulated::masked_load<1>
#define _mm256_mask_loadu_epi8 emulated::masked_load<1>
#define _mm_mask_loadu_epi8 emulated::masked_load<1>
#define _mm512_mask_storeu_epi32 emulated::masked_store<4>
#define _mm512_mask_storeu_epi8 emulated::masked_store<1>
#define _mm256_mask_storeu_epi32 emulated::masked_store<4>
#define _mm_mask_storeu_epi32 emulated::masked_store<4>
#define _mm256_mask_storeu_epi8 emulated::masked_store<1>
#define _mm_mask_storeu_epi8 emulated::masked_store<1>
#define _mm512_cvtepi8_epi32 emulated::convert<int8_t, int32_t>
#define _mm512_cvtepu8_epi32 emulated::convert<uint8_t, int32_t>
#define _mm512_cvtepu8_epi16 emulated::convert<uint8_t, int16_t>
#define _mm512_cvtepu16_epi32 emulated::convert<uint16_t, int32_t>
#define _mm512_cvtps_pd emulated::convert<float, double, __m512d>
#define _mm512_cvtph_ps emulated::widen_float16
#define _mm512_maskz_cvtps_ph(mask, v, rounding) emulated::narrow_float16<rounding>(mask, v)
#define _mm512_madd_epi16(a, b) emulated::dot<int16_t, int16_t>(__m512i{}, a, b)
#define _mm512_maddubs_epi16 emulated::dot_byte_pairs
#define _mm512_dpbusd_epi32 emulated::dot<uint8_t, int8_t>
#define _mm256_dpbusd_avx_epi32 emulated::dot<uint8_t, int8_t>
#define _mm512_dpbf16_ps emulated::dot_bfloat16
