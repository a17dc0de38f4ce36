// AArch64's Advanced SIMD, and its dot product of bytes.
#pragma once

#include <arm_neon.h>

#include "core/outline.h"
#include "simd/portable.h"

namespace gemmkit::neon {
namespace {

struct Isa : Portable<neon_registers.bytes>, TiledFor<neon_registers> {
  using Doubles = VectorOf<double, 2>;

  GEMMKIT_INLINE static Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
  GEMMKIT_INLINE static Doubles fma(Doubles a, Doubles b, Doubles c) { return vfmaq_f64(c, a, b); }

  // With one lane of `a`, which may also be a scalar. Compilers would broadcast that first.
  static constexpr bool multiplies_by_lane = true;
  template <int Lane, class A, class V>
  GEMMKIT_INLINE static V fma_lane(A a, V b, V sum) {
    if constexpr (sizeof b[0] == 4)
      asm("fmla %0.4s, %1.4s, %2.s[%3]" : "+w"(sum) : "w"(b), "w"(a), "n"(Lane));
    else
      asm("fmla %0.2d, %1.2d, %2.d[%3]" : "+w"(sum) : "w"(b), "w"(a), "n"(Lane));
    return sum;
  }

  // GCC would convert these one lane at a time.
  using Portable::widen;
  template <class To>
  GEMMKIT_INLINE static To widen(VectorOf<int8_t, 4> v) {
    return To(vmovl_s16(vget_low_s16(vmovl_s8(int8x8_t(vdup_n_u32(uint32_t(v)))))));
  }
  template <class To>
  GEMMKIT_INLINE static To widen(VectorOf<uint8_t, 4> v) {
    return To(vmovl_u16(vget_low_u16(vmovl_u8(uint8x8_t(vdup_n_u32(uint32_t(v)))))));
  }
  template <class To>
  GEMMKIT_INLINE static To widen(VectorOf<uint8_t, 8> v) {
    return To(vmovl_u8(v));
  }
  template <class To>
  GEMMKIT_INLINE static To widen(Halves v) {
    return To(vmovl_u16(v));
  }
  template <class To>
  GEMMKIT_INLINE static To widen(VectorOf<float, 2> v) {
    return vcvt_f64_f32(v);
  }

  GEMMKIT_INLINE static Floats widen_float16(Halves v) { return vcvt_f32_f16(float16x4_t(v)); }
  // Unlike x86's, this instruction follows the rounding mode.
  GEMMKIT_INLINE static Halves narrow_float16(Floats v) { return Halves(vcvt_f16_f32(v)); }

  // Each product fits 16 bits, and the pairs are added in 32.
  GEMMKIT_INLINE static Words dot(Words a, Words b, Words sum) {
    return Words(vpadalq_s16(int32x4_t(sum), vmulq_s16(int16x8_t(a), int16x8_t(b))));
  }
};

#ifdef __ARM_FEATURE_DOTPROD
struct DotIsa : Isa {
  using DotLhs = int8_t;
  using DotRhs = int8_t;
  GEMMKIT_INLINE static Words dot(Words a, Words b, Words sum) {
    return Words(vdotq_s32(int32x4_t(sum), int8x16_t(b), int8x16_t(a)));
  }
  template <int Lane, class A>
  GEMMKIT_INLINE static Words dot_lane(A a, Words b, Words sum) {
    asm("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sum) : "w"(b), "w"(a), "n"(Lane));
    return sum;
  }
};
#endif

}  // namespace
}  // namespace gemmkit::neon
