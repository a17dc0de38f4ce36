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
  static constexpr FamilyKernels family = grouped_outline(Isa::geometry, DType::bf16, DType::bf16);
  static constexpr TileSet outline() { return family.tiles; }

  GEMMKIT_INLINE static Vector multiply_add(Vector a, Vector b, Vector sum) {
    return Isa::dot_bfloat16(a, b, sum);
  }
};

// For the dot form, in which each lane holds a pair.
template <class Isa>
struct Bf16Pairs : Simd<Isa, float> {
  using Vector = typename Isa::Floats;
  static constexpr int values_per_lane = 2;
  GEMMKIT_INLINE static Vector accumulate(Vector a, Vector b, Vector sum) {
    return multiply_add(a, b, sum);
  }
  GEMMKIT_INLINE static Vector multiply_add(Vector a, Vector b, Vector sum) {
    return Isa::dot_bfloat16(a, b, sum);
  }
};

template <class Isa>
constexpr FamilyKernels bf16_dot_kernels() {
  using F = Bf16DotFamily<Isa>;
  FamilyKernels kernels = F::family;
  kernels.tiles = tiles_of<F>();
  kernels.pack_lhs = pack_grouped_lhs<Isa, BFloat16, 2>;
  kernels.pack_rhs = GroupedPacker<Isa, BFloat16, 2>::pack;
  kernels.finish = finish<Simd<Isa, float>>;
  add_dots<Bf16Pairs<Isa>, float, F::outline().dot_rows>(kernels.tiles);
  return kernels;
}

}  // namespace gemmkit
