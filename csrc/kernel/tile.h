// The microkernel. One template serves every ISA, family and route, packed or in place.
//
// A family F supplies:
//   S, parts, rhs_bits          its vocabulary; accumulators for each vector of C; size of B's
//   elements padded                      whether B is always readable in whole vectors load_lhs(a,
//   part)           one step of a row of A, in every lane load_rhs(b, v[, count])     vector v of
//   one step of B multiply_add(a, b, sum) collapse(parts, run, i, j)  the accumulators of one
//   vector of C as one
// or inherits them from RealFamily in kernel/real_family.h.
#pragma once

#include "kernel/update.h"

namespace gemmkit {

template <class F, int Rows, int Vectors>
struct Tile {
  using S = typename F::S;
  using Vector = typename S::Vector;
  static constexpr int parts = F::parts, vector_cols = S::lanes / parts, bytes = sizeof(Vector);

  Vector sum[Rows][Vectors][parts];

  GEMMKIT_INLINE void start(const Byte* carry) {
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Vectors * parts; ++n) at(n) = Vector{};
    if (!carry) return;
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Vectors * parts; ++n) at(n) = S::load(carry + n * bytes);
  }

  GEMMKIT_INLINE void suspend(Byte* carry) {
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Vectors * parts; ++n) S::store(carry + n * bytes, at(n));
  }

  // One step of k. If `Partial`, only `tail` lanes of the last vector of B exist.
  template <bool Partial>
  GEMMKIT_INLINE void step(const F& family, const Byte* a, Index a_row, const Byte* b, int tail) {
    Vector rhs[Vectors];
    GEMMKIT_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      if constexpr (Partial)
        rhs[v] = v == Vectors - 1 ? family.load_rhs(b, v, tail) : family.load_rhs(b, v);
      else
        rhs[v] = family.load_rhs(b, v);
    }
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * parts; ++n) {
      const Vector lhs = F::load_lhs(a + n / parts * a_row, n % parts);
      GEMMKIT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        Vector& total = sum[n / parts][v][n % parts];
        total = F::multiply_add(lhs, rhs[v], total);
      }
    }
  }

  template <bool Partial>
  GEMMKIT_INLINE void accumulate(const TileRun& run, const Byte* a, const Byte* b, const Byte* warm,
                                 int tail) {
    constexpr int step_bytes = Vectors * vector_cols * F::group * F::rhs_bits / 8;
    const Index a_row = run.a_row, a_step = run.a_step, b_step = run.b_step;
    const Index ahead = run.b_ahead, warm_step = run.warm_step;
    F family;
    Index left = run.steps;
    do {
      Index steps = family.next_segment(run, b, left);
      left -= steps;
      do {
        GEMMKIT_UNROLL
        for (int line = 0; line < step_bytes; line += cache_line)
          __builtin_prefetch(b + ahead + line);
        __builtin_prefetch(warm, 0, 2);
        step<Partial>(family, a, a_row, b, tail);
        a += a_step, b += b_step, warm += warm_step;
      } while (--steps);
    } while (left);
  }

  GEMMKIT_INLINE void collapse(const TileRun& run, Index row, Index col) {
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Vectors; ++n) {
      auto& all = sum[n / Vectors][n % Vectors];
      all[0] = F::collapse(all, run, row + n / Vectors, col + n % Vectors * vector_cols);
    }
  }

  template <bool ReadsC>
  GEMMKIT_INLINE void store(const Output& output, Byte* c, int tail) {
    const Update<S, parts> update(output);
    const Index c_row = output.to.row_stride;
    GEMMKIT_UNROLL
    for (int i = 0; i < Rows; ++i) {
      GEMMKIT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const Byte* p = c + i * c_row + v * bytes;
        Vector& total = sum[i][v][0];
        if constexpr (ReadsC)
          total = update(total, v < Vectors - 1 ? S::load(p) : S::load(p, tail));
        else
          total = update(total);
      }
    }
    // After every load: one that overlaps a masked store has to wait for it.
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

 private:
  GEMMKIT_INLINE Vector& at(int n) {
    return sum[n / parts / Vectors][n / parts % Vectors][n % parts];
  }
};

template <class F, int Rows, int Vectors>
void multiply_tiles(const TileRun& run, const Output& output) {
  using T = Tile<F, Rows, Vectors>;
  const int tail = static_cast<int>(run.cols - (Vectors - 1) * T::vector_cols) * F::parts;
  for (Index n = 0; n < run.count; ++n) {
    const Byte *a = run.a + n * run.a_next, *b = run.b + n * run.b_next;
    const Byte* warm = run.warm + n * run.warm_next;
    T tile;
    tile.start(run.resume ? run.carry + n * sizeof tile : nullptr);
    if (F::padded || tail == F::S::lanes)
      tile.template accumulate<false>(run, a, b, warm, tail);
    else
      tile.template accumulate<!F::padded>(run, a, b, warm, tail);
    if (run.suspend) {
      tile.suspend(run.carry + n * sizeof tile);
      continue;
    }
    const Index row = run.row + n * run.row_next, col = run.col + n * run.col_next;
    Byte* c = output.to.at(run.row, run.col) + n * run.c_next;
    tile.collapse(run, row, col);
    if (output.finish)
      tile.finish(output, row, col, run.cols);
    else if (output.from.data)
      tile.template store<true>(output, c, tail);
    else
      tile.template store<false>(output, c, tail);
  }
}

// Whole Size x Size x Size products along a stack, fully unrolled. `output.finish` must be null.
template <class F, int Size>
void multiply_fixed(const TileRun& shared_run, const Output& shared_output) {
  constexpr int vector_cols = F::S::lanes / F::parts, vectors = ceil_div(Size, vector_cols);
  constexpr int tail = (Size - (vectors - 1) * vector_cols) * F::parts;
  constexpr int most_rows = max(1, F::S::Isa::registers / 2 / (vectors * F::parts));
  constexpr int rows = Size <= most_rows                        ? Size
                       : Size % 2 == 0 && Size / 2 <= most_rows ? Size / 2
                                                                : 1;
  // Copies, so that a store to C cannot be taken to change them.
  const TileRun run = shared_run;
  const Output output = shared_output;
  for (Index n = 0; n < run.count; ++n) {
    const Byte *a = run.a + n * run.a_next, *b = run.b + n * run.b_next;
    Byte* c = output.to.data + n * run.c_next;
#pragma GCC unroll 1
    for (int i = 0; i < Size; i += rows) {
      Tile<F, rows, vectors> tile;
      tile.start(nullptr);
      GEMMKIT_UNROLL
      for (int k = 0; k < Size; ++k)
        tile.template step<tail != F::S::lanes>(F{}, a + i * run.a_row + k * run.a_step, run.a_row,
                                                b + k * run.b_step, tail);
      tile.collapse(run, i, 0);
      if (output.from.data)
        tile.template store<true>(output, c + i * output.to.row_stride, tail);
      else
        tile.template store<false>(output, c + i * output.to.row_stride, tail);
    }
  }
}

}  // namespace gemmkit
