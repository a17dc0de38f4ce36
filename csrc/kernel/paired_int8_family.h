// The int8 family on an instruction that multiplies two rows by two columns. It has a Tile of its
// own inside the usual loops. What reads B in place is kernel/int8_family.h's.
#pragma once

#include "core/paired_outline.h"
#include "kernel/int8_family.h"
#include "kernel/pack_eights.h"
#include "kernel/paired_sums.h"

namespace gemmkit {

template <class Isa>
struct PairedInt8Family {
  using Words = typename Isa::Words;
  using Dots = Int8Family<Isa>;
  // The loops see a vector of four columns, each with the eight bytes of a step.
  using S = Simd<NarrowedIsa<Isa, 2 * Isa::bytes>, uint64_t>;
  struct Vector {
    Words pairs[2];
  };
  static constexpr int parts = 1, group = 8, rhs_bits = 8;
  static constexpr bool padded = true, has_segments = false;
  static constexpr bool is_one_instruction = true, by_lane = true, is_paired = true;
  static constexpr FamilyKernels family = paired_outline(Isa::geometry);
  static constexpr TileSet outline() { return family.tiles; }

  GEMMKIT_INLINE static Index next_segment(const TileRun&, const Byte*, Index left) { return left; }

  GEMMKIT_INLINE static Vector load_rhs(const Byte* b, int v) {
    return {{Dots::load_rhs(b, 2 * v), Dots::load_rhs(b, 2 * v + 1)}};
  }

  static void zero_point_col_sums(const Byte* b, Index stride, Index cols, Index depth,
                                  const ZeroPoints& zero_points, int32_t* terms) {
    const Index steps = ceil_div(depth, group);
    const Words ones = Dots::S::splat(Dots::ones);
    for (int v = 0; v * S::lanes < cols; ++v) {
      Words left{}, right{};
      for (Index k = 0; k < steps; ++k) {
        const Vector rhs = load_rhs(b + k * stride, v);
        left = Isa::dot(ones, rhs.pairs[0], left);
        right = Isa::dot(ones, rhs.pairs[1], right);
      }
      write(reinterpret_cast<Byte*>(terms + v * S::lanes),
            Isa::add_neighbours(left, right) * zero_points.lhs_shift);
    }
  }

  template <int Rows>
  static const Byte* stream(const StreamRun& run) {
    StreamRun by_fours = run;
    by_fours.a_step = Dots::group;
    return Int8Stream<Dots, Rows>::kernel(by_fours);
  }
};

template <class F, int Rows, int Vectors>
  requires F::is_paired
struct Tile<F, Rows, Vectors> {
  using Isa = typename F::Dots::S::Isa;
  using Words = typename Isa::Words;
  using Ordinary = Tile<typename F::Dots, Rows, Vectors>;
  using Sums = PairedSums<Isa, Rows, Vectors>;
  static constexpr int vector_cols = Ordinary::vector_cols, bytes = Ordinary::bytes;

  Sums sums;

  GEMMKIT_INLINE void clear() {
    sums.for_each([](Words& x, int, int) GEMMKIT_INLINE_LAMBDA { x = Words{}; });
  }

  // Exact sums may be added in any order, so those of earlier runs can wait until `conclude`.
  GEMMKIT_INLINE void begin(const TileRun&, Index, Edge) { clear(); }

  template <bool Masked = false>
  GEMMKIT_INLINE void step(const F& family, auto lhs, const Byte* b, Edge = {}) {
    Words rows[Sums::row_pairs];
    GEMMKIT_UNROLL
    for (int p = 0; p < Sums::row_pairs; ++p)
      rows[p] = Sums::load_pair(lhs(2 * p), lhs(min(2 * p + 1, Rows - 1)));
    add_step(family, rows, b);
  }

  GEMMKIT_INLINE void step_by_vector(const F& family, auto lhs, const Byte* b) {
    step(family, lhs, b);
  }

  // `vector_cols` steps along contiguous rows of A, of which one load has two.
  template <bool Masked>
  GEMMKIT_INLINE void steps_by_lane(auto lhs, const Byte*& b, Index b_step, Edge) {
    GEMMKIT_UNROLL
    for (Index ahead = 0; ahead < vector_cols * F::group; ahead += bytes) {
      Words rows[2][Sums::row_pairs];
      GEMMKIT_UNROLL
      for (int p = 0; p < Sums::row_pairs; ++p) {
        const Words upper = read<Words>(lhs(2 * p) + ahead);
        const Words lower = Sums::is_lone(p) ? upper : read<Words>(lhs(2 * p + 1) + ahead);
        rows[0][p] = Isa::template halves_of<0>(upper, lower);
        rows[1][p] = Isa::template halves_of<1>(upper, lower);
      }
      GEMMKIT_UNROLL
      for (int half = 0; half < 2; ++half) {
        add_step(F{}, rows[half], b);
        b += b_step;
        Isa::pin(b);
      }
    }
  }

  GEMMKIT_INLINE void conclude(const TileRun& run, const Output& output, Index n, Byte* c,
                               Edge edge) {
    Ordinary tile;
    GEMMKIT_UNROLL
    for (int at = 0; at < Rows * Vectors; ++at)
      tile.sum[at / Vectors][at % Vectors][0] = sums.of_row(at / Vectors, at % Vectors);
    if (run.resume) [[unlikely]] {
      const Byte* const earlier = run.partial_sums + n * sizeof tile;
      GEMMKIT_UNROLL
      for (int at = 0; at < Rows * Vectors; ++at)
        tile.sum[at / Vectors][at % Vectors][0] += read<Words>(earlier + at * bytes);
    }
    tile.conclude(run, output, n, c, edge);
  }

 private:
  GEMMKIT_INLINE void add_step(const F& family, const Words (&rows)[Sums::row_pairs],
                               const Byte* b) {
    GEMMKIT_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      sums.add(rows, 2 * v, family.load_rhs(b, v).pairs[0]);
      Isa::pin(b);  // Or the two loads become one, which needs a register more.
      sums.add(rows, 2 * v + 1, family.load_rhs(b, v).pairs[1]);
      Isa::pin(b);
    }
  }
};

template <class Isa>
constexpr FamilyKernels paired_int8_kernels() {
  using F = PairedInt8Family<Isa>;
  using Dots = typename F::Dots;
  FamilyKernels kernels = F::family;
  TileSet& set = kernels.tiles = tiles_of<F>();
  for_each_size<F::outline().dot_rows>(
      [&]<int Rows> { set.dots[Rows] = multiply_int8_dots<Dots, Rows>; });
  for_each_size<byte_stream_rows>([&]<int Rows> { set.streams[Rows] = F::template stream<Rows>; });
  add_side_by_side<F>(set);
  kernels.pack_lhs = pack_grouped_lhs<Isa, int8_t, F::group>;
  kernels.pack_rhs = EightsPacker<Isa>::pack;
  kernels.finish = finish<typename Dots::S>;
  kernels.zero_point_row_sums = Dots::zero_point_row_sums;
  kernels.zero_point_col_sums = F::zero_point_col_sums;
  kernels.add_zero_point_terms = Dots::add_zero_point_terms;
  return kernels;
}

}  // namespace gemmkit
