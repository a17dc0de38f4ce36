// The dot form on a B of a few columns whose rows follow each other without a gap, such as a list
// of points. B is read as it lies, and each element of A is repeated to match. The sums are those
// of kernel/dot.h in other lanes, so the bits are the same.
#pragma once

#include "core/kernel_table.h"
#include "simd/shuffles.h"

namespace gemmkit {

// The k of each lane of the `Place`-th of B's vectors.
template <int Cols, int Place>
constexpr int depth_of_lane(int i, int lanes) {
  return (Place * lanes + i) / Cols;
}

// For one row of A.
template <class S, int Cols>
void multiply_interleaved_dots(const DotRun& run) {
  using Vector = typename S::Vector;
  using T = typename S::Scalar;
  Vector sum[Cols] = {};
  const auto step = [&](Vector lhs, auto load_rhs) GEMMKIT_INLINE_LAMBDA {
    for_each_index<Cols>([&]<int Place>() GEMMKIT_INLINE_LAMBDA {
      const Vector repeated = S::template shuffle<depth_of_lane<Cols, Place>>(lhs, lhs);
      sum[Place] = S::multiply_add(repeated, load_rhs(Place), sum[Place]);
    });
  };
  const Byte *a = run.a, *b = run.b;
  Index left = run.depth;
  for (; left >= S::lanes; left -= S::lanes, a += sizeof(Vector), b += Cols * sizeof(Vector))
    step(S::load(a), [b](int v) GEMMKIT_INLINE_LAMBDA { return S::load(b + v * sizeof(Vector)); });
  if (left > 0) {
    step(S::template load<T, true>(a, int(left)), [b, left](int v) GEMMKIT_INLINE_LAMBDA {
      const int count = static_cast<int>(min<Index>(left * Cols - v * S::lanes, S::lanes));
      return count > 0 ? S::template load<T, true>(b + v * sizeof(Vector), count) : Vector{};
    });
  }
  Vector columns[dot_cols] = {};
  for_each_index<Cols>([&]<int Col>() GEMMKIT_INLINE_LAMBDA {
    columns[Col] = deinterleave<S, Col, Cols>(sum, sum[0]);
  });
  store_lane_sums<S>(run.sums, columns);
}

template <class S>
constexpr void add_interleaved_dots(TileSet& set) {
  for_each_size<dot_cols - 1>(
      [&]<int Less> { set.interleaved_dots[Less + 1] = multiply_interleaved_dots<S, Less + 1>; });
}

}  // namespace gemmkit
