// The dot form: vectors run along k, for operands that are both contiguous in that direction.
#pragma once

#include "kernel/update.h"

namespace gemmkit {

// With two `Parts`, each pair of rows is one complex row of A, arranged so that its real dot
// products with a column of B are, up to signs, the real and the imaginary part of the complex one.
template <class S, class Source, int Rows, int Cols, int Parts = 1>
struct DotTile {
  using T = typename S::Scalar;
  using Vector = typename S::Vector;
  // Otherwise the multiply-add reads one of them from memory.
  static constexpr bool holds_operands = Rows > 1 && Rows*(Cols + 1) < S::Isa::registers;

  Vector sum[Rows][Cols];

  // After the last step.
  GEMMKIT_INLINE void apply_signs(const DotRun& run) {
    if constexpr (Parts == 2) {
      const T a_sign = run.conj_a ? -1 : 1, b_sign = run.conj_b ? -1 : 1;
      const Vector signs[] = {splat_pair<S>(1, -a_sign * b_sign), splat_pair<S>(a_sign, b_sign)};
      GEMMKIT_UNROLL
      for (int n = 0; n < Rows * Cols; ++n) sum[n / Cols][n % Cols] *= signs[n / Cols % 2];
    }
  }

  template <bool Partial>
  GEMMKIT_INLINE void step(const Byte* a, Index a_row, const Byte* const (&b)[Cols], Index k,
                           int count) {
    Vector lhs[Rows];
    GEMMKIT_UNROLL
    for (int i = 0; i < Rows; i += Parts) {
      const Byte* p = a + i / Parts * a_row + k * sizeof(T);
      lhs[i] = Partial ? S::template load<T, true>(p, count) : S::load(p);
      if constexpr (Parts == 2) lhs[i + 1] = swap_pairs<S>(lhs[i]);
    }
    GEMMKIT_UNROLL
    for (int j = 0; j < Cols; ++j) {
      const Byte* p = b[j] + k * sizeof(Source);
      const Vector rhs =
          Partial ? S::template load<Source, true>(p, count) : S::template load<Source>(p);
      GEMMKIT_UNROLL
      for (int i = 0; i < Rows; ++i)
        sum[i][j] = holds_operands ? S::accumulate(lhs[i], rhs, sum[i][j])
                                   : S::multiply_add(lhs[i], rhs, sum[i][j]);
    }
  }

  // Takes the first `head` values apart, so that the later loads of B do not straddle cache lines.
  // The lanes are rotated to keep each chain as it would be, and the pairwise sum of the lanes is
  // blind to a rotation: so the bits do not depend on the address.
  GEMMKIT_INLINE void align(const Byte* a, Index a_row, const Byte* const (&b)[Cols], int head) {
    if constexpr (S::Isa::rotates) {
      step<true>(a, a_row, b, 0, head);
      GEMMKIT_UNROLL
      for (int n = 0; n < Rows * Cols; ++n) {
        Vector& v = sum[n / Cols][n % Cols];
        v = Vector(S::Isa::rotate(typename S::Isa::Words(v), head * sizeof(T) / 4));
      }
    }
  }
};

// A lone row leaves registers for more streams, and the memory delivers those faster.
template <class S, class Source, int Rows, int Parts,
          int Cols = Rows == 1 ? 2 * dot_cols : dot_cols>
void multiply_dots(const DotRun& shared_run) {
  if constexpr (Cols > dot_cols)
    if (shared_run.cols <= dot_cols)
      return multiply_dots<S, Source, Rows, Parts, dot_cols>(shared_run);
  constexpr Index span = S::lanes * sizeof(Source), size = Parts * sizeof(typename S::Scalar);
  const DotRun run = shared_run;  // So that a store cannot be taken to change it.
  const Index depth = ceil_div(run.depth, S::values_per_lane) * Parts;
  const bool aligns =
      S::Isa::rotates && depth >= 8 * S::lanes && (run.b_col % span == 0 || run.cols == 1) &&
      (Parts == 1 || reinterpret_cast<uintptr_t>(run.b) % (2 * sizeof(Source)) == 0);
  const int head = aligns ? -reinterpret_cast<uintptr_t>(run.b) % span / sizeof(Source) : 0;
  const int tail = (depth - head) % S::lanes;
  const Index end = depth - tail;
  const Byte* next = run.b;
  Byte* sums = run.sums;
  for (Index left = run.cols; left > 0; left -= Cols, sums += Cols * size) {
    const Byte* b[Cols];
    DotTile<S, Source, Rows, Cols, Parts> tile;
    GEMMKIT_UNROLL
    for (int j = 0; j < Cols; ++j) {
      b[j] = next;
      next += run.b_col;
      GEMMKIT_UNROLL
      for (int i = 0; i < Rows; ++i) tile.sum[i][j] = typename S::Vector{};
    }
    if (left < Cols) [[unlikely]] {  // Spare columns repeat the first.
      GEMMKIT_UNROLL
      for (int j = 1; j < Cols; ++j) b[j] = j < left ? b[j] : b[0];
    }
    if (head) tile.align(run.a, run.a_row, b, head);
    for (Index k = head; k < end; k += S::lanes) {
      if (run.b_ahead) {
        GEMMKIT_UNROLL
        for (int j = 0; j < Cols; ++j)
          __builtin_prefetch(b[j] + k * sizeof(Source) + run.b_ahead, 0, 2);
      }
      tile.template step<false>(run.a, run.a_row, b, k, S::lanes);
    }
    if (tail) {
      if (run.b_ahead) {
        GEMMKIT_UNROLL
        for (int j = 0; j < Cols; ++j)
          __builtin_prefetch(b[j] + end * sizeof(Source) + run.b_ahead, 0, 2);
      }
      tile.template step<true>(run.a, run.a_row, b, end, tail);
    }
    tile.apply_signs(run);
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Cols; n += 4) {
      const int i = n / (Parts * Cols), j = n % (Parts * Cols) / Parts;
      const auto at = [&](int place) GEMMKIT_INLINE_LAMBDA {
        return tile.sum[i * Parts + place % Parts][j + place / Parts];
      };
      store_lane_sums<S>(sums + i * run.sums_row + j * size, {at(0), at(1), at(2), at(3)});
    }
  }
}

// Each column with a row of its own: a stack of inner products, side by side to hide the latency.
template <class S, class Source, int Parts>
void multiply_dot_pairs(const DotRun& shared_run) {
  constexpr int together = dot_cols / Parts;
  const DotRun run = shared_run;
  const Index depth = ceil_div(run.depth, S::values_per_lane) * Parts;
  const int tail = depth % S::lanes;
  const Index end = depth - tail;
  for (Index first = 0; first < run.cols; first += together) {
    DotTile<S, Source, Parts, 1, Parts> tiles[together] = {};
    const Byte *a[together], *b[together][1];
    GEMMKIT_UNROLL
    for (int j = 0; j < together; ++j) {
      const Index pair = min(first + j, run.cols - 1);
      a[j] = run.a + pair * run.a_row;
      b[j][0] = run.b + pair * run.b_col;
    }
    for (Index k = 0; k < end; k += S::lanes) {
      GEMMKIT_UNROLL
      for (int j = 0; j < together; ++j) tiles[j].template step<false>(a[j], 0, b[j], k, S::lanes);
    }
    GEMMKIT_UNROLL
    for (int j = 0; j < together; ++j) {
      if (tail) tiles[j].template step<true>(a[j], 0, b[j], end, tail);
      tiles[j].apply_signs(run);
    }
    const auto at = [&](int place) GEMMKIT_INLINE_LAMBDA {
      return tiles[place / Parts].sum[place % Parts][0];
    };
    store_lane_sums<S>(run.sums + first * Parts * sizeof(typename S::Scalar),
                       {at(0), at(1), at(2), at(3)});
  }
}

}  // namespace gemmkit
