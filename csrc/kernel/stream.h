// The chain form for a few rows of A. The sums wait in the cache, so B is read once, a few whole
// rows at a time: the order in which memory delivers it fastest.
#pragma once

#include "core/kernel_table.h"
#include "simd/vector.h"

namespace gemmkit {

// One or two rows of A stay in registers, and more are broadcast from a copy. If they are more than
// a tile takes, they go in even strips of `Rows` or one less.
template <class F, int Rows, bool HasStrips>
class Stream {
  using S = typename F::S;
  using T = typename S::Scalar;
  using Vector = typename S::Vector;
  static constexpr Index bytes = sizeof(Vector), span = S::lanes * F::rhs_bits / 8;
  static constexpr bool holds_lhs = Rows <= held_stream_rows;
  template <int Depth>
  using Lhs = If<holds_lhs, Vector[Depth][Rows], T[max_stream_rows][Depth]>;

 public:
  static const Byte* kernel(const StreamRun& run) { return Stream(run).multiply(); }

 private:
  // The columns before the first aligned one of B are taken apart, into a slot of their own.
  GEMMKIT_INLINE explicit Stream(const StreamRun& run)
      : run_(run),
        rows_(HasStrips ? run.rows : Rows),
        tall_rows_((rows_ - ceil_div(rows_, Rows) * (Rows - 1)) * Rows),
        head_(run.b_step % span == 0 && run.cols >= 4 * S::lanes
                  ? static_cast<int>(-reinterpret_cast<uintptr_t>(run.b) % span * S::lanes / span)
                  : 0),
        whole_((run.cols - head_) / S::lanes),
        tail_(static_cast<int>((run.cols - head_) % S::lanes)) {}

  GEMMKIT_INLINE const Byte* multiply() const {
    constexpr int unroll = !holds_lhs || Rows * 10 + 2 <= S::Isa::registers ? stream_depth : 4;
    for (Index i = 0; i < rows_; ++i)
      for (Index v = 0; v < whole_ + 2; ++v)
        S::store(run_.sums + i * run_.sums_row + v * bytes, Vector{});
    Index k = 0;
    for (; k + unroll <= run_.depth; k += unroll) add_rows<unroll>(k);
    for (; k < run_.depth; ++k) add_rows<1>(k);
    Byte* const first = run_.sums + bytes - head_ * sizeof(T);
    for (Index i = 0; i < rows_ && head_; ++i)
      S::store(first + i * run_.sums_row, S::load(run_.sums + i * run_.sums_row), head_);
    return first;
  }

  template <int Depth>
  GEMMKIT_INLINE void add_rows(Index k) const {
    Lhs<Depth> lhs;
    const auto at = [&](Index i, int d) { return run_.a + i * run_.a_row + (k + d) * run_.a_step; };
    if constexpr (holds_lhs) {
      GEMMKIT_UNROLL
      for (int n = 0; n < Depth * Rows; ++n)
        lhs[n / Rows][n % Rows] = F::load_lhs(at(n % Rows, n / Rows), 0);
    } else {
      for (Index i = 0; i < rows_; ++i) {
        GEMMKIT_UNROLL
        for (int d = 0; d < Depth; ++d) lhs[i][d] = read<T>(at(i, d));
      }
    }
    const Byte* b = run_.b + k * run_.b_step;
    if (head_) add<1, true>(lhs, b, run_.sums, head_);
    b += head_ * F::rhs_bits / 8;
    Byte* sums = run_.sums + bytes;
    for (Index pairs = whole_ / 2; pairs > 0; --pairs, b += 2 * span, sums += 2 * bytes) {
      add<2, false>(lhs, b, sums, 0);
    }
    if (whole_ % 2) {
      add<1, false>(lhs, b, sums, 0);
      b += span;
      sums += bytes;
    }
    if (tail_) add<1, true>(lhs, b, sums, tail_);
  }

  template <int Vectors, bool Partial, int Depth>
  GEMMKIT_INLINE void add(const Vector (&lhs)[Depth][Rows], const Byte* b, Byte* sums,
                          int count) const {
    update<Rows, Vectors>(sums, [&](auto& sum) GEMMKIT_INLINE_LAMBDA {
      GEMMKIT_UNROLL
      for (int d = 0; d < Depth; ++d, b += run_.b_step) {
        GEMMKIT_UNROLL
        for (int v = 0; v < Vectors; ++v) {
          const Vector rhs = load_rhs<Partial>(b, v, count);
          GEMMKIT_UNROLL
          for (int i = 0; i < Rows; ++i)  // A lone row's multiply-add reads B from memory.
            sum[i][v] = Rows == 1 ? S::multiply_add(lhs[d][i], rhs, sum[i][v])
                                  : F::multiply_add(lhs[d][i], rhs, sum[i][v]);
        }
      }
    });
  }

  // The later strips find their part of B in L1.
  template <int Vectors, bool Partial, int Depth>
  GEMMKIT_INLINE void add(const T (&lhs)[max_stream_rows][Depth], const Byte* b, Byte* sums,
                          int count) const {
    Index i = 0;
    for (; i < tall_rows_; i += Rows, sums += Rows * run_.sums_row)
      add_strip<Rows, Vectors, Partial>(lhs + i, b, sums, count);
    for (; i < rows_; i += Rows - 1, sums += (Rows - 1) * run_.sums_row)
      add_strip<Rows - 1, Vectors, Partial>(lhs + i, b, sums, count);
  }

  template <int Height, int Vectors, bool Partial, int Depth>
  GEMMKIT_INLINE void add_strip(const T (*lhs)[Depth], const Byte* b, Byte* sums, int count) const {
    update<Height, Vectors>(sums, [&](auto& sum) GEMMKIT_INLINE_LAMBDA {
#pragma GCC unroll 4
      for (int d = 0; d < Depth; ++d, b += run_.b_step) {
        S::Isa::pin(b);
        Vector rhs[Vectors];
        GEMMKIT_UNROLL
        for (int v = 0; v < Vectors; ++v) rhs[v] = load_rhs<Partial>(b, v, count);
        GEMMKIT_UNROLL
        for (int i = 0; i < Height; ++i) {
          const Vector x = S::splat(lhs[i][d]);
          GEMMKIT_UNROLL
          for (int v = 0; v < Vectors; ++v) sum[i][v] = F::multiply_add(x, rhs[v], sum[i][v]);
        }
      }
    });
  }

  template <bool Partial>
  GEMMKIT_INLINE static Vector load_rhs(const Byte* b, int v, int count) {
    return Partial ? F::load_rhs(b, v, count) : F::load_rhs(b, v);
  }

  // Brings a tile of `sums` into registers for `change`, and puts it back.
  template <int Height, int Vectors, class Change>
  GEMMKIT_INLINE void update(Byte* sums, Change change) const {
    Vector sum[Height][Vectors];
    const auto for_each_sum = [&](auto visit) GEMMKIT_INLINE_LAMBDA {
      const Byte* row = sums;
      GEMMKIT_UNROLL
      for (int i = 0; i < Height; ++i, row += run_.sums_row) {
        if constexpr (!holds_lhs) S::Isa::pin(row);
        GEMMKIT_UNROLL
        for (int v = 0; v < Vectors; ++v) visit(sum[i][v], const_cast<Byte*>(row) + v * bytes);
      }
    };
    for_each_sum([](Vector& x, Byte* p) GEMMKIT_INLINE_LAMBDA { x = S::load(p); });
    change(sum);
    for_each_sum([](Vector x, Byte* p) GEMMKIT_INLINE_LAMBDA { S::store(p, x); });
  }

  const StreamRun run_;           // A copy, so that a store cannot be taken to change it.
  const Index rows_, tall_rows_;  // The second are those in strips of the full height.
  const int head_;
  const Index whole_;
  const int tail_;
};

template <class F>
constexpr void add_streams(TileSet& set) {
  for_each_size<F::outline().stream_rows>([&]<int Rows> {
    constexpr int strips = ceil_div(Rows, max(F::outline().rows[2], held_stream_rows));
    set.streams[Rows] = Stream<F, ceil_div(Rows, strips), (strips > 1)>::kernel;
  });
}

}  // namespace gemmkit
