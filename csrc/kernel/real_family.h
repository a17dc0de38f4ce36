// One multiply-add a step, for floats and wrapping integers. B may be stored narrower.
#pragma once

#include "core/outline.h"
#include "kernel/across.h"
#include "kernel/dot.h"
#include "kernel/finish.h"
#include "kernel/fixed.h"
#include "kernel/interleaved_dot.h"
#include "kernel/pack.h"
#include "kernel/peak.h"
#include "kernel/side_by_side.h"
#include "kernel/stream.h"
#include "kernel/tile_loop.h"
#include "kernel/transposing_tile.h"

namespace gemmkit {

template <class Vocabulary, class Source = typename Vocabulary::Scalar>
struct RealFamily {
  using S = Vocabulary;
  using T = typename S::Scalar;
  using Vector = typename S::Vector;
  static constexpr int parts = 1, group = 1, rhs_bits = 8 * sizeof(Source);
  static constexpr bool padded = false, has_segments = false;
  static constexpr bool is_one_instruction = S::is_float;
  static constexpr bool by_lane = S::is_float && S::Isa::multiplies_by_lane;

  static constexpr TileSet outline() {
    return same<Source, T> ? plain_outline(S::Isa::geometry, dtype_of<T>).tiles
                           : float_outline(S::Isa::geometry, rhs_bits);
  }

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
    return S::accumulate(a, b, sum);
  }
  template <int Lane>
  GEMMKIT_INLINE static Vector multiply_add_lane(auto a, Vector b, Vector sum) {
    return S::Isa::template fma_lane<Lane>(a, b, sum);
  }
  GEMMKIT_INLINE static Vector collapse(const Vector (&sum)[1], const TileRun&, Index, Index) {
    return sum[0];
  }
};

template <class S, class Source, int MaxRows, int Parts = 1>
constexpr void add_dots(TileSet& set) {
  if constexpr (MaxRows > 0) set.dot_pairs = multiply_dot_pairs<S, Source, Parts>;
  for_each_size<MaxRows>(
      [&]<int Rows> { set.dots[Rows] = multiply_dots<S, Source, Rows * Parts, Parts>; });
}

// All the kernels that read a B of type `Source`, and widen it if need be.
template <class S, class Source>
constexpr TileSet real_tiles() {
  using F = RealFamily<S, Source>;
  TileSet set = tiles_of<F>();
  add_dots<S, Source, F::outline().dot_rows>(set);
  add_streams<F>(set);
  add_side_by_side<F>(set);
  if constexpr (F::outline().has_interleaved_dots) add_interleaved_dots<S>(set);
  return set;
}

template <class S, class Source>
constexpr TileSet half_transposing_tiles() {
  TileSet set = half_transposing_outline;
  for_each_size<half_transposing_outline.rows[1]>(
      [&]<int Rows> { set.tiles[1][Rows] = multiply_transposing<RealFamily<S>, Rows, Source>; });
  return set;
}

// `Narrow` are the other types whose packing is vectorised.
template <class Isa, class T, class... Narrow>
constexpr FamilyKernels real_kernels() {
  using S = Simd<Isa, T>;
  constexpr FamilyKernels outline = plain_outline(Isa::geometry, dtype_of<T>);
  FamilyKernels kernels = outline;
  kernels.tiles = real_tiles<S, T>();
  for_each_size<outline.transposing.rows[1]>([&]<int Rows> {
    kernels.transposing.tiles[1][Rows] = multiply_transposing<RealFamily<S>, Rows>;
  });
  add_fixed_sizes<RealFamily, S, outline.largest_fixed>(kernels);
  if constexpr (outline.runs_across) kernels.across = multiply_across<RealFamily<S>>;
  kernels.pack_lhs = kernels.pack_rhs = pack_real<S, T, Narrow...>;
  kernels.finish = finish<S>;
  if constexpr (S::is_float) kernels.peak = fma_peak<S>;
  return kernels;
}

}  // namespace gemmkit
