// The float32 kernel on quantised weights, decoded in registers to exactly code * scale.
// problem/packed_layout.h describes the panels.
#pragma once

#include "kernel/real_family.h"

namespace gemmkit {

template <class Isa, int Bits>
class QuantizedFamily : public RealFamily<Simd<Isa, float>> {
 public:
  using S = Simd<Isa, float>;
  using Vector = typename S::Vector;
  static constexpr int rhs_bits = Bits;
  static constexpr bool padded = true, has_segments = true;
  static constexpr TileSet outline() { return quantized_outline(Isa::geometry, Bits); }
  static_assert(Isa::tile_vectors % 2 == 0, "two vectors share the bytes of 4-bit codes");

  // One segment is what is left of one group of scales.
  GEMMKIT_INLINE Index next_segment(const TileRun& run, const Byte* b, Index left) {
    const bool first = !scales_;
    scales_ = first ? b + run.scales_offset : scales_ + scale_row;
    GEMMKIT_UNROLL
    for (int line = 0; line < scale_row; line += cache_line)
      __builtin_prefetch(scales_ + 2 * scale_row + line);
    return min(left, first ? run.first_group : run.group);
  }

  GEMMKIT_INLINE Vector load_rhs(const Byte* b, int v) const { return decode(b, v, 0); }

  static void expand(const TileRun& run, AffineCodes affine, Byte* panel) {
    QuantizedFamily family;
    const Byte* b = run.b;
    for (Index left = run.steps; left > 0;) {
      Index steps = family.next_segment(run, b, left);
      Vector offsets[Isa::tile_vectors];
      GEMMKIT_UNROLL
      for (int v = 0; v < Isa::tile_vectors; ++v)
        offsets[v] = S::load(family.scales_ + affine.offsets + v * sizeof(Vector));
      for (left -= steps; steps > 0; --steps, b += run.b_step, panel += scale_row) {
        __builtin_prefetch(b + run.b_ahead);
        GEMMKIT_UNROLL
        for (int v = 0; v < Isa::tile_vectors; ++v) {
          const Vector weights = family.decode(b, v, affine.code_shift);
          S::store(panel + v * sizeof(Vector), affine.offsets ? weights + offsets[v] : weights);
        }
      }
    }
  }

 private:
  GEMMKIT_INLINE Vector decode(const Byte* b, int v, int code_shift) const {
    using Codes = Simd<Isa, int32_t>;
    auto codes = Codes::template load<int8_t>(b + (Bits == 8 ? v : v / 2) * S::lanes);
    if constexpr (Bits == 4)
      codes = v % 2 ? codes >> 4 : decltype(codes)(typename Isa::Words(codes) << 28) >> 28;
    return __builtin_convertvector(codes + code_shift, Vector) *
           S::load(scales_ + v * sizeof(Vector));
  }

  static constexpr int scale_row = Isa::tile_vectors * sizeof(Vector);
  const Byte* scales_ = nullptr;
};

template <class Isa, int Bits>
constexpr TileSet quantized_tiles() {
  TileSet set = tiles_of<QuantizedFamily<Isa, Bits>>();
  set.expand = QuantizedFamily<Isa, Bits>::expand;
  return set;
}

}  // namespace gemmkit
