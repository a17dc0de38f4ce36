// One multiply-add a step, for floats and wrapping integers. B may be stored narrower.
#pragma once

#include "kernel/dot.h"
#include "kernel/finish.h"
#include "kernel/pack.h"
#include "kernel/peak.h"
#include "kernel/stream.h"
#include "kernel/tile_set.h"
#include "kernel/transposing_tile.h"

namespace gemmkit {

template <class Vocabulary, class Source = typename Vocabulary::Scalar>
struct RealFamily {
  using S = Vocabulary;
  using T = typename S::Scalar;
  using Vector = typename S::Vector;
  static constexpr int parts = 1, group = 1, rhs_bits = 8 * sizeof(Source);
  static constexpr int spare_registers = S::is_float ? 0 : 1;
  static constexpr bool padded = false, has_segments = false;

  // How many of the `left` steps from `b` on can be read alike.
  GEMMKIT_INLINE static Index next_segment(const TileRun&, const Byte*, Index left) { return left; }

  GEMMKIT_INLINE static Vector load_lhs(const Byte* a, int part) {
    return S::splat(read<T>(a + part * sizeof(T)));
  }
  GEMMKIT_INLINE static Vector load_rhs(const Byte* b, int v) {
    return S::template load<Source>(b + v * S::lanes * sizeof(Source));
  }
  GEMMKIT_INLINE static Vector load_rhs(const Byte* b, int v, int count) {
    return S::template load<Source>(b + v * S::lanes * sizeof(Source), count);
  }
  GEMMKIT_INLINE static Vector multiply_add(Vector a, Vector b, Vector sum) {
    return S::multiply_add(a, b, sum);
  }
  GEMMKIT_INLINE static Vector collapse(const Vector (&sum)[1], const TileRun&, Index, Index) {
    return sum[0];
  }
};

// Each row of A takes a register and dot_cols accumulators, and B one register.
template <class S, class Source>
constexpr void add_dots(TileSet& set) {
  constexpr int rows = min((S::Isa::registers - 1) / (dot_cols + 1), max_tile_rows);
  set.dot_rows = rows;
  set.dot_pairs = multiply_dot_pairs<S, Source>;
  [&]<int... Row>(Sequence<Row...>) {
    ((set.dots[Row + 1] = multiply_dots<S, Source, Row + 1>), ...);
  }(UpTo<rows>{});
}

// `Narrow` are the other types whose packing is vectorised.
template <class Isa, class T, class... Narrow>
constexpr FamilyKernels real_kernels() {
  using S = Simd<Isa, T>;
  using F = RealFamily<S>;
  FamilyKernels kernels = make_family<F>(S::is_float ? 0.5 : sizeof(T) / 2);
  kernels.accumulator = kernels.lhs = kernels.rhs = dtype_of<T>;
  kernels.pack_lhs = kernels.pack_rhs = pack_real<S, T, Narrow...>;
  kernels.finish = finish<S>;
  add_dots<S, T>(kernels.tiles);
  if constexpr (S::is_float) {
    add_fixed_sizes<F>(kernels, UpTo<largest_fixed_size - 1>{});
    add_streams<F>(kernels.tiles);
    kernels.transposing = transposing_tiles<F>();
    kernels.peak = fma_peak<S>;
  }
  return kernels;
}

template <class Isa>
constexpr FamilyKernels float32_kernels() {
  return real_kernels<Isa, float, Float16, BFloat16>();
}
template <class Isa>
constexpr FamilyKernels float64_kernels() {
  return real_kernels<Isa, double, float>();
}
template <class Isa>
constexpr FamilyKernels int32_kernels() {
  return real_kernels<Isa, uint32_t, int16_t, uint16_t>();
}
template <class Isa>
constexpr FamilyKernels int64_kernels() {
  return real_kernels<Isa, uint64_t>();
}

// The float32 kernels that widen a half-precision B as they read it.
template <class Isa, class Half>
constexpr TileSet half_tiles() {
  using S = Simd<Isa, float>;
  TileSet set = make_tile_set<RealFamily<S, Half>>();
  add_dots<S, Half>(set);
  add_streams<RealFamily<S, Half>>(set);
  return set;
}

}  // namespace gemmkit
