// 8-bit operands and exact, wrapping int32 sums, on the ISA's integer dot product.
#pragma once

#include "kernel/int8_dot.h"
#include "kernel/int8_stream.h"
#include "kernel/pack_grouped.h"
#include "kernel/real_family.h"

namespace gemmkit {

template <class Isa>
struct Int8Family : RealFamily<Simd<Isa, uint32_t>> {
  using S = Simd<Isa, uint32_t>;
  using Vector = typename S::Vector;
  using Lhs = typename Isa::DotLhs;
  using Rhs = typename Isa::DotRhs;
  static constexpr bool widens = sizeof(Lhs) == 2, padded = true;
  static constexpr bool is_one_instruction = !widens;
  static constexpr bool by_lane = !widens && Isa::multiplies_by_lane;
  static constexpr int group = 4 / sizeof(Lhs), rhs_bits = 8;
  static constexpr uint32_t ones = widens ? 0x00010001 : 0x01010101;
  static constexpr FamilyKernels family =
      grouped_outline(Isa::geometry, dtype_of<Lhs>, dtype_of<Rhs>);
  static constexpr TileSet outline() { return family.tiles; }

  GEMMKIT_INLINE static Vector load_rhs(const Byte* b, int v) {
    constexpr int count = group * S::lanes;
    if constexpr (widens)
      return Vector(
          Isa::template widen<VectorOf<int16_t, count>>(read<VectorOf<Rhs, count>>(b + v * count)));
    else
      return S::load(b + v * count);
  }

  GEMMKIT_INLINE static Vector multiply_add(Vector a, Vector b, Vector sum) {
    return Isa::dot(a, b, sum);
  }
  template <int Lane>
  GEMMKIT_INLINE static Vector multiply_add_lane(auto a, Vector b, Vector sum) {
    return Isa::template dot_lane<Lane>(a, b, sum);
  }

  GEMMKIT_INLINE static Vector collapse(const Vector (&sum)[1], const TileRun& run, Index row,
                                        Index col) {
    Vector total = sum[0];
    if (run.zero_point_row_sums) total += static_cast<uint32_t>(run.zero_point_row_sums[row]);
    if (run.zero_point_col_sums)
      total += S::load(reinterpret_cast<const Byte*>(run.zero_point_col_sums +
                                                     (col - run.zero_point_col_sums_from)));
    return total;
  }

  static void zero_point_row_sums(const Byte* a, Index stride, Index rows, Index depth,
                                  const ZeroPoints& zero_points, int32_t* terms) {
    const uint32_t factor = zero_points.rhs_shift;
    const uint32_t constant = zero_points.lhs_shift * factor * static_cast<uint32_t>(depth);
    const Index steps = ceil_div(depth, group);
    const int tail = steps % S::lanes;
    const Index whole = 4 * (steps - tail);
    for (Index first = 0; first < rows; first += 4) {
      Vector sum[4] = {};
      const Byte* row[4];
      GEMMKIT_UNROLL
      for (int i = 0; i < 4; ++i) row[i] = a + min(first + i, rows - 1) * stride;
      for (Index k = 0; k < whole; k += sizeof(Vector)) {
        GEMMKIT_UNROLL
        for (int i = 0; i < 4; ++i) sum[i] = Isa::dot(S::load(row[i] + k), S::splat(ones), sum[i]);
      }
      GEMMKIT_UNROLL
      for (int i = 0; i < 4 && tail; ++i)
        sum[i] = Isa::dot(S::template load<uint32_t, true>(row[i] + whole, tail), S::splat(ones),
                          sum[i]);
      Byte sums[16];
      store_lane_sums<S>(sums, sum);
      write(reinterpret_cast<Byte*>(terms + first),
            read<VectorOf<uint32_t, 4>>(sums) * factor + constant);
    }
  }

  static void zero_point_col_sums(const Byte* b, Index stride, Index cols, Index depth,
                                  const ZeroPoints& zero_points, int32_t* terms) {
    const Index steps = ceil_div(depth, group);
    for (int v = 0; v * S::lanes < cols; ++v) {
      Vector sum{};
      // Added apart from the product, whose latency would set the pace.
      for (Index k = 0; k < steps; ++k)
        sum += Isa::dot(S::splat(ones), load_rhs(b + k * stride, v), Vector{});
      S::store(reinterpret_cast<Byte*>(terms + v * S::lanes), sum * zero_points.lhs_shift);
    }
  }

  static void add_zero_point_terms(const Sums& sums, const ZeroPointTerms& terms) {
    for (Index j = 0; j < sums.cols; j += S::lanes) {
      const int count = static_cast<int>(min<Index>(S::lanes, sums.cols - j));
      const Index col = sums.col + j;
      Vector rhs_shifts = S::splat(terms.shared.rhs_shift);
      if (terms.b_zero_points.data)
        rhs_shifts -= RowAccess<S, 1>::load(terms.b_zero_points, 0, col, count);
      const Vector col_sums =
          S::load(reinterpret_cast<const Byte*>(terms.col_sums + (col - terms.col_sums_from)));
      Byte* sum = const_cast<Byte*>(sums.data) + 4 * j;
      for (Index row = sums.row; row < sums.row + sums.rows; ++row, sum += sums.row_stride) {
        uint32_t lhs_shift = terms.shared.lhs_shift;
        if (terms.a_zero_points.data) lhs_shift -= read<uint32_t>(terms.a_zero_points.at(row, 0));
        const uint32_t row_sum = terms.row_sums[row] + lhs_shift * uint32_t(terms.depth);
        S::store(sum, S::load(sum) + rhs_shifts * row_sum + col_sums * lhs_shift);
      }
    }
  }
};

template <class Isa>
constexpr FamilyKernels int8_kernels() {
  using F = Int8Family<Isa>;
  FamilyKernels kernels = F::family;
  TileSet& set = kernels.tiles = tiles_of<F>();
  for_each_size<F::outline().dot_rows>(
      [&]<int Rows> { set.dots[Rows] = multiply_int8_dots<F, Rows>; });
  for_each_size<byte_stream_rows>(
      [&]<int Rows> { set.streams[Rows] = Int8Stream<F, Rows>::kernel; });
  add_side_by_side<F>(set);
  kernels.pack_lhs = pack_grouped_lhs<Isa, typename F::Lhs, F::group>;
  kernels.pack_rhs = GroupedPacker<Isa, typename F::Rhs, F::group>::pack;
  kernels.finish = finish<typename F::S>;
  kernels.zero_point_row_sums = F::zero_point_row_sums;
  kernels.zero_point_col_sums = F::zero_point_col_sums;
  kernels.add_zero_point_terms = F::add_zero_point_terms;
  return kernels;
}

}  // namespace gemmkit
