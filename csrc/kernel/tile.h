// The microkernel. One template serves every ISA, family and route, packed or in place.
//
// A family F inherits from RealFamily in kernel/real_family.h, and hides what differs:
//   outline()                   its tiles, from core/outline.h
//   parts, group, rhs_bits      accumulators for each vector of C; k in a step; B's element size
//   padded                      whether B is always readable in whole vectors
//   has_segments, next_segment  for a B whose decoding changes along k
//   load_lhs(a, part)           one step of a row of A, in every lane
//   load_rhs(b, v[, count])     vector v of one step of B
//   multiply_add(a, b, sum)
//   collapse(sums, run, i, j)   the accumulators of one vector of C as one
#pragma once

#include "kernel/update.h"

namespace gemmkit {

template <class F, int Rows, int Vectors>
struct Tile {
  using S = typename F::S;
  using Vector = typename S::Vector;
  static constexpr int parts = F::parts, vector_cols = S::lanes / parts, bytes = sizeof(Vector);

  Vector sum[Rows][Vectors][parts];

  GEMMKIT_INLINE void start(const Byte* partial_sums) {
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Vectors * parts; ++n) at(n) = Vector{};
    if (!partial_sums) return;
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Vectors * parts; ++n) at(n) = S::load(partial_sums + n * bytes);
  }

  GEMMKIT_INLINE void suspend(Byte* partial_sums) {
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Vectors * parts; ++n) S::store(partial_sums + n * bytes, at(n));
  }

  // One step, `k` bytes into the rows of A. If `Partial`, only `tail` lanes of the last vector of B
  // exist.
  template <bool Partial>
  GEMMKIT_INLINE void step(const F& family, const Byte* const (&a)[Rows], Index k, const Byte* b,
                           int tail) {
    Vector rhs[Vectors];
    GEMMKIT_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      if constexpr (Partial)
        rhs[v] = v == Vectors - 1 ? family.load_rhs(b, v, tail) : family.load_rhs(b, v);
      else
        rhs[v] = family.load_rhs(b, v);
      if constexpr (holds_rhs) S::Isa::hold(rhs[v]);
    }
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * parts; ++n) {
      const Vector lhs = F::load_lhs(a[n / parts] + k, n % parts);
      GEMMKIT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        Vector& total = sum[n / parts][v][n % parts];
        total = F::multiply_add(lhs, rhs[v], total);
      }
    }
  }

  // `warm` is a row of A for a later tile, to be prefetched along the way, or null.
  template <bool Partial>
  GEMMKIT_INLINE void accumulate(const TileRun& run, const Byte* a, const Byte* b, Index a_ahead,
                                 Index b_ahead, const Byte* warm, int tail) {
    const Index a_row = run.a_row, a_step = run.a_step, b_step = run.b_step;
    Index steps = run.steps;
    // Along k, the hardware follows each row from its start; across k, every step needs help.
    if (a_ahead && !run.a_gain && magnitude(a_step) <= 2 * contiguous)
      prefetch_rows(a + a_ahead, a_row), a_ahead = 0;
    if (F::has_segments || (a_ahead | b_ahead) || a_step == 0)
      return accumulate_prefetching<Partial>(run, a, b, a_ahead, b_ahead, tail);
    const Byte* rows[Rows];
    if constexpr (Vectors == 1 && S::Isa::folds_broadcasts) {
      if (a_step == contiguous && steps >= 4) {
        locate_rows(rows, a, a_row);
        do {
          GEMMKIT_UNROLL
          for (int u = 0; u < 4; ++u, b += b_step)
            step<Partial>(F{}, rows, u * contiguous, b, tail);
          GEMMKIT_UNROLL
          for (int i = 0; i < Rows; ++i) S::Isa::pin(rows[i] += 4 * contiguous);
        } while ((steps -= 4) >= 4);
        if (steps == 0) return;
        a = rows[0];
      }
    }
    // The offset counts up to zero, which leaves two instructions a step beside loads and sums.
    // Unrolling would save less than GCC then loses by moving the accumulators about.
    const auto loop = [&]<bool Warms>() GEMMKIT_INLINE_LAMBDA {
      Index k = -steps * a_step;
      locate_rows(rows, a - k, a_row);
      GEMMKIT_UNROLL
      for (int i = 0; i < Rows; ++i) S::Isa::pin(rows[i]);
      if constexpr (Warms) S::Isa::pin(warm -= k);
      do {
        if constexpr (Warms) __builtin_prefetch(warm + k, 0, 2);
        step<Partial>(F{}, rows, k, b, tail);
        b += b_step;
      } while (GEMMKIT_LONG_LOOP(k += a_step));
    };
    if constexpr (!Partial && Vectors > 1 && Rows > 2)
      if (warm) return loop.template operator()<true>();
    loop.template operator()<false>();
  }

  template <bool Partial>
  GEMMKIT_INLINE void accumulate_prefetching(const TileRun& run, const Byte* a, const Byte* b,
                                             Index a_ahead, Index b_ahead, int tail) {
    const Index a_row = run.a_row, a_step = run.a_step, b_step = run.b_step;
    // Memory delivers several streams faster than one. So a contiguous B is prefetched a span at a
    // time, from all of its pages in turn: the even steps take one half of them, the odd the other.
    constexpr Index span = rhs_lines * cache_line * span_steps, page = span_steps / 2 * cache_line;
    const bool by_pages = !F::has_segments && b_step == rhs_lines * cache_line && b_ahead == span;
    const Index spacing = by_pages ? page : cache_line,
                two_paces = by_pages ? cache_line : 2 * b_step;
    const Byte* rows[Rows];
    F family;
    for (Index left = run.steps; left > 0;) {
      Index steps = family.next_segment(run, b, left);
      if (by_pages) steps = min(steps, span_steps);
      left -= steps;
      const Byte* ahead = b + b_ahead;
      Index pace = by_pages ? span / 2 : b_step;
      do {
        if (b_ahead) {
          GEMMKIT_UNROLL
          for (int line = 0; line < rhs_lines; ++line)
            __builtin_prefetch(ahead + line * spacing, 0, 2);
          ahead += pace, pace = two_paces - pace;
        }
        if (a_ahead) __builtin_prefetch(a + a_ahead, 0, 2), a_ahead += run.a_gain;
        locate_rows(rows, a, a_row);
        step<Partial>(family, rows, 0, b, tail);
        a += a_step, b += b_step;
      } while (GEMMKIT_LONG_LOOP(--steps));
    }
  }

  GEMMKIT_INLINE static void locate_rows(const Byte* (&a)[Rows], const Byte* first, Index stride) {
    GEMMKIT_UNROLL
    for (int i = 0; i < Rows; ++i) a[i] = first + i * stride;
  }

  GEMMKIT_INLINE void collapse(const TileRun& run, Index row, Index col) {
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Vectors; ++n) {
      auto& all = sum[n / Vectors][n % Vectors];
      all[0] = F::collapse(all, run, row + n / Vectors, col + n % Vectors * vector_cols);
    }
  }

  template <bool ReadsC>
  GEMMKIT_INLINE void scale(const Output& output, const Byte* c, int tail) {
    const Update<S, parts> update(output);
    GEMMKIT_UNROLL
    for (int i = 0; i < Rows; ++i, c += output.to.row_stride) {
      GEMMKIT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const Byte* p = c + v * bytes;
        Vector& total = sum[i][v][0];
        if constexpr (ReadsC)
          total = update(total, v < Vectors - 1 ? S::load(p) : S::load(p, tail));
        else
          total = update(total);
      }
    }
  }

  GEMMKIT_INLINE void store(const Output& output, Byte* c, int tail) {
    const Index c_row = output.to.row_stride;
    output.from.data ? scale<true>(output, c, tail) : scale<false>(output, c, tail);
    // After every load: one that overlaps a masked store has to wait for it.
    // A lower tile has few branches to share, and GCC 12 would spill the B that it holds.
    if constexpr (S::Isa::stores_in_pieces && Rows > 3) {
      if (!__builtin_constant_p(tail)) {
        if (tail < S::lanes) return store_in_pieces(c, c_row, tail);
        tail = S::lanes;
      }
    }
    GEMMKIT_UNROLL
    for (int i = 0; i < Rows; ++i, c += c_row) {
      GEMMKIT_UNROLL
      for (int v = 0; v < Vectors - 1; ++v) S::store(c + v * bytes, sum[i][v][0]);
      S::store(c + (Vectors - 1) * bytes, sum[i][Vectors - 1][0], tail);
    }
  }

  GEMMKIT_INLINE void finish(const Output& output, Index row, Index col, Index cols) {
    alignas(bytes) Byte sums[Rows * Vectors * bytes];
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Vectors; ++n)
      S::store(sums + n * bytes, sum[n / Vectors][n % Vectors][0]);
    output.finish({sums, Vectors * bytes, row, col, Rows, cols}, output);
  }

  // What follows the last step of the `n`-th tile of a run, which belongs at `c`.
  GEMMKIT_INLINE void conclude(const TileRun& run, const Output& output, Index n, Byte* c,
                               int tail) {
    if (run.suspend) return suspend(run.partial_sums + n * sizeof *this);
    const Index row = run.row + n * run.row_next, col = run.col + n * run.col_next;
    collapse(run, row, col);
    output.finish ? finish(output, row, col, run.cols) : store(output, c, tail);
  }

 private:
  static constexpr Index contiguous = sizeof(typename S::Scalar) * parts;  // A step of packed A.

  static constexpr int rhs_uses = Rows * parts;
  static constexpr bool holds_rhs =
      rhs_uses > 1 && rhs_uses <= 3 && (rhs_uses + 1) * Vectors < S::Isa::registers;

  static constexpr int rhs_lines =
      ceil_div(Vectors * vector_cols * F::group * F::rhs_bits / 8, cache_line);

  GEMMKIT_INLINE void store_in_pieces(Byte* c, Index c_row, int tail) {
    Vector last[Rows];
    GEMMKIT_UNROLL
    for (int i = 0; i < Rows; ++i) {
      GEMMKIT_UNROLL
      for (int v = 0; v < Vectors - 1; ++v) S::store(c + i * c_row + v * bytes, sum[i][v][0]);
      last[i] = sum[i][Vectors - 1][0];
    }
    S::Isa::store_first_of_each(c + (Vectors - 1) * bytes, c_row, last,
                                tail * sizeof(typename S::Scalar));
  }

  GEMMKIT_INLINE static void prefetch_rows(const Byte* row, Index stride) {
#pragma GCC unroll 1
    for (int i = 0; i < Rows; ++i, row += stride) {
      GEMMKIT_UNROLL
      for (int line = 0; line < 3; ++line) __builtin_prefetch(row + line * cache_line, 0, 2);
    }
  }

  GEMMKIT_INLINE Vector& at(int n) {
    return sum[n / parts / Vectors][n / parts % Vectors][n % parts];
  }
};

template <class F, int Rows, int Vectors>
void multiply_tiles(const TileRun& run, const Output& output) {
  using T = Tile<F, Rows, Vectors>;
  const int tail = static_cast<int>(run.cols - (Vectors - 1) * T::vector_cols) * F::parts;
  GEMMKIT_ASSERT(run.steps > 0 && tail > 0 && tail <= F::S::lanes);
  Byte* const first_c = output.to.at(run.row, run.col);
  for (Index n = 0; n < run.count; ++n) {
    const Byte *a = run.a + n * run.a_next, *b = run.b + n * run.b_next;
    const Index a_ahead = n == 0 || run.a_next ? run.a_ahead : 0;
    const Index b_ahead = n == 0 || run.b_next ? run.b_ahead : 0;
    // Tiles that share a strip of A each bring one row of the next strip, starting from its last.
    const Byte* warm = run.a_ahead && !run.a_next && n < Rows
                           ? a + run.a_ahead + (Rows - 1 - n) * run.a_row
                           : nullptr;
    Byte* c = first_c + n * run.c_next;
    if (run.c_ahead) prefetch_output<Rows, Vectors * T::bytes>(c + run.c_ahead, output);
    T tile;
    tile.start(run.resume ? run.partial_sums + n * sizeof tile : nullptr);
    if (F::padded || tail == F::S::lanes)
      tile.template accumulate<false>(run, a, b, a_ahead, b_ahead, warm, tail);
    else
      tile.template accumulate<!F::padded>(run, a, b, a_ahead, b_ahead, warm, tail);
    tile.conclude(run, output, n, c, tail);
  }
}

// Every tile that fits the registers is instantiated, so that each remainder has its own.
template <class F>
constexpr TileSet tiles_of() {
  TileSet set = F::outline();
  for_each_size<F::outline().max_vectors>([&]<int Vectors> {
    for_each_size<F::outline().rows[Vectors]>(
        [&]<int Rows> { set.tiles[Vectors][Rows] = multiply_tiles<F, Rows, Vectors>; });
  });
  return set;
}

}  // namespace gemmkit
