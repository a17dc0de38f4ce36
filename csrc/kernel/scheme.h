#pragma once

#include "core/scheme_kernels.h"
#include "kernel/largest.h"
#include "kernel/update.h"

namespace gemmkit {

template <class S, int Parts>
class SchemePasses {
  using T = typename S::Scalar;
  using Vector = typename S::Vector;
  static constexpr Index bytes = sizeof(Vector);

 public:
  static constexpr SchemeKernels kernels() {
    SchemeKernels all{add_lines, nullptr, add_tile};
    if constexpr (S::is_float) all.raise_peaks = raise_peaks;
    return all;
  }

 private:
  static void add_lines(const LineSum& sum) {
    sum.count == 1 ? add<1>(sum) : sum.count == 2 ? add<2>(sum) : add<max_terms>(sum);
  }

  template <int Count>
  GEMMKIT_INLINE static void add(const LineSum& shared_sum) {
    const LineSum sum = shared_sum;  // So that a store cannot be taken to change it.
    Vector factors[Count];
    GEMMKIT_UNROLL
    for (int t = 0; t < Count; ++t)
      factors[t] = Parts == 1 ? S::splat(T(sum.signs[t]))
                              : splat_pair<S>(T(sum.signs[t] * sum.weights[0]),
                                              T(sum.signs[t] * sum.weights[1]));
    const auto vector_at = [&](Index offset, int count) GEMMKIT_INLINE_LAMBDA {
      Vector total{};
      GEMMKIT_UNROLL
      for (int t = 0; t < Count; ++t) {
        const Byte* p = sum.lines[t] + offset;
        __builtin_prefetch(p + sum.ahead, 0, 2);
        total +=
            factors[t] * (count >= S::lanes ? S::load(p) : S::template load<T, true>(p, count));
      }
      return total;
    };
    const auto result_at = [&](Index j, int count) GEMMKIT_INLINE_LAMBDA {
      const Index offset = j * Parts * Index{sizeof(T)};
      const Vector first = vector_at(offset, Parts * count);
      if constexpr (Parts == 1) return first;
      const Vector both[] = {
          first, 2 * count > S::lanes ? vector_at(offset + bytes, 2 * count - S::lanes) : Vector{}};
      return deinterleave<S, 0>(both, first) + deinterleave<S, 1>(both, first);
    };
    Byte* panel = sum.target.data;
    for (Index j = 0; j < sum.length; panel += sum.target.stride) {
      const Index end = min(j + sum.target.width, sum.length);
      Byte* to = panel;
      for (; j + S::lanes <= end; j += S::lanes, to += bytes) S::store(to, result_at(j, S::lanes));
      if (j < end) S::store(to, result_at(j, int(end - j)), int(end - j));
      j = end;
    }
  }

  static uint64_t raise_peaks(const Byte* line, Index count, Byte* peaks) {
    using Integer = If<sizeof(T) == 4, int32_t, int64_t>;
    using I = Simd<typename S::Isa, Integer>;
    const auto magnitudes = ~typename I::Vector(-Vector{});
    typename I::Vector most{};
    for (; count > 0; count -= S::lanes, line += bytes, peaks += bytes) {
      __builtin_prefetch(line + 2048, 0, 2);
      const auto sizes =
          magnitudes &
          (count >= S::lanes ? I::load(line) : I::template load<Integer, true>(line, int(count)));
      I::store(peaks, larger(I::load(peaks), sizes));
      most = larger(most, sizes);
    }
    return largest_lane<I>(most)[0];
  }

  // Rows of C may be a multiple of a page apart, where a load waits for an earlier store to the row
  // above. So each column of vectors is loaded before any of it is stored.
  static void add_tile(const Sums& shared_sums, const Output& output) {
    const Sums sums = shared_sums;
    const Update<S, Parts> update(output);
    const Index stride = output.to.row_stride, length = sums.cols * Parts;
    const bool reads = output.from.data;
    Byte* c = output.to.at(sums.row, sums.col);
    for (Index j = 0; j < length; j += S::lanes, c += bytes) {
      const int count = static_cast<int>(min<Index>(S::lanes, length - j));
      Vector results[max_tile_rows] = {};
      GEMMKIT_UNROLL
      for (int i = 0; i < max_tile_rows; ++i) {
        if (i >= sums.rows) break;
        Vector x = S::load(sums.data + i * sums.row_stride + j / Parts / S::lanes * bytes);
        if constexpr (Parts == 2)
          x = j & S::lanes ? S::template shuffle<pick::zip<S::lanes, 1>>(x, Vector{})
                           : S::template shuffle<pick::zip<S::lanes, 0>>(x, Vector{});
        const Byte* p = c + i * stride;
        results[i] =
            !reads ? update(x) : update(x, count == S::lanes ? S::load(p) : S::load(p, count));
      }
      GEMMKIT_UNROLL
      for (int i = 0; i < max_tile_rows; ++i)
        if (i < sums.rows) S::store(c + i * stride, results[i], count);
    }
  }
};

}  // namespace gemmkit
