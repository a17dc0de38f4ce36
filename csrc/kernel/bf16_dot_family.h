// bfloat16 pairs on the ISA's dot product. Its rounding is the hardware's, so it is never strict.
#pragma once

#include "kernel/pack_grouped.h"
#include "kernel/real_family.h"

namespace gemmkit {

template <class Isa>
struct Bf16DotFamily : RealFamily<Simd<Isa, float>> {
  using Vector = typename Isa::Floats;
  static constexpr int group = 2, rhs_bits = 16;
  static constexpr bool padded = true;

  GEMMKIT_INLINE static Vector multiply_add(Vector a, Vector b, Vector sum) {
    return Isa::dot_bfloat16(a, b, sum);
  }
};

// For the dot form, in which each lane holds a pair.
template <class Isa>
struct Bf16Pairs : Simd<Isa, float> {
  using Vector = typename Isa::Floats;
  static constexpr int values_per_lane = 2;
  GEMMKIT_INLINE static Vector multiply_add(Vector a, Vector b, Vector sum) {
    return Isa::dot_bfloat16(a, b, sum);
  }
};

template <class Isa>
constexpr FamilyKernels bf16_dot_kernels() {
  FamilyKernels kernels = make_family<Bf16DotFamily<Isa>>(0.5);
  kernels.accumulator = DType::f32;
  kernels.lhs = kernels.rhs = DType::bf16;
  kernels.pack_lhs = pack_grouped_lhs<Isa, BFloat16, 2>;
  kernels.pack_rhs = GroupedPacker<Isa, BFloat16, 2>::pack;
  kernels.finish = finish<Simd<Isa, float>>;
  kernels.rhs_in_place = RhsInPlace::whole_groups;
  add_dots<Bf16Pairs<Isa>, float>(kernels.tiles);
  return kernels;
}

}  // namespace gemmkit
