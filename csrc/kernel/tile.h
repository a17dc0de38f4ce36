// A tile of C in registers: its steps, and the ways in and out. One template serves every ISA,
// family and route. kernel/tile_loop.h puts the loops around it.
//
// A family F inherits from RealFamily in kernel/real_family.h, and hides what differs:
//   outline()                   its tiles, from core/outline.h
//   parts, group, rhs_bits      accumulators for each vector of C; k in a step; B's element size
//   padded                      whether B is always readable in whole vectors
//   is_one_instruction          whether `multiply_add` is, so that unrolling pays
//   has_segments, next_segment  for a B whose decoding changes along k
//   load_lhs(a, part)           one step of a row of A, in every lane
//   load_rhs(b, v[, count])     vector v of one step of B
//   multiply_add(a, b, sum)
//   by_lane, multiply_add_lane  the same with one lane of `a`, where the ISA has that
//   collapse(sums, run, i, j)   the accumulators of one vector of C as one
#pragma once

#include "kernel/update.h"

namespace gemmkit {

// The last vector of a tile's rows, where they are no whole number of vectors. It either has fewer
// lanes, which takes a mask, or is moved back to overlap the vector before it.
struct Edge {
  int lanes;
  Index overlap = 0;  // In lanes.
};

// Calls body(n, a, b, c) for the `n`-th tile of each product of a run.
GEMMKIT_INLINE void for_each_tile(const TileRun& run, const Output& output, auto body) {
  const Byte *first_a = run.a, *first_b = run.b;
  Byte* first_c = output.to.at(run.row, run.col);
  for (Index repeats = run.repeats;; --repeats) {
    const Byte *a = first_a, *b = first_b;
    Byte* c = first_c;
    for (Index n = 0;; a += run.a_next, b += run.b_next, c += run.c_next) {
      body(n, a, b, c);
      if (++n == run.count) break;
    }
    if (repeats == 0) return;
    first_a += run.a_repeat;
    first_b += run.b_repeat;
    first_c += run.c_repeat;
  }
}

// For `Tile::step`: the rows of A, `stride` bytes apart.
GEMMKIT_INLINE auto rows_from(const Byte* first, Index stride) {
  return [=](int i) GEMMKIT_INLINE_LAMBDA { return first + i * stride; };
}

template <class F, int Rows, int Vectors>
struct Tile {
  using S = typename F::S;
  using T = typename S::Scalar;
  using Vector = typename S::Vector;
  static constexpr int parts = F::parts, vector_cols = S::lanes / parts, bytes = sizeof(Vector);
  // The multiply-add can then broadcast A from memory, and each element is used only once.
  static constexpr bool folds_lhs =
      Vectors == 1 && S::Isa::folds_broadcasts && S::is_float && F::group == 1;

  Vector sum[Rows][Vectors][parts];

  GEMMKIT_INLINE void clear() {
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Vectors * parts; ++n)
      sum[n / parts / Vectors][n / parts % Vectors][n % parts] = Vector{};
  }

  // Partial sums lie row by row, each row in whole vectors.
  GEMMKIT_INLINE void resume(const Byte* partial_sums, Edge edge) {
    for_each_partial_sum(edge, [&](Vector& x, Index offset)
                                   GEMMKIT_INLINE_LAMBDA { x = S::load(partial_sums + offset); });
  }
  GEMMKIT_INLINE void suspend(Byte* partial_sums, Edge edge) {
    for_each_partial_sum(edge, [&](Vector& x, Index offset)
                                   GEMMKIT_INLINE_LAMBDA { S::store(partial_sums + offset, x); });
  }

  // One step. `lhs(i)` is the address of row i's element.
  template <bool Masked, class Lhs>
  GEMMKIT_INLINE void step(const F& family, Lhs lhs, const Byte* b, Edge edge) {
    Vector rhs[Vectors];
    GEMMKIT_UNROLL
    for (int v = 0; v < Vectors; ++v) rhs[v] = load_rhs<Masked>(family, b, v, edge);
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * parts; ++n) {
      auto& row = sum[n / parts];
      const int part = n % parts;
      if constexpr (F::by_lane) {
        const T x = read<T>(lhs(n / parts) + part * sizeof(T));
        GEMMKIT_UNROLL
        for (int v = 0; v < Vectors; ++v)
          row[v][part] = F::template multiply_add_lane<0>(x, rhs[v], row[v][part]);
      } else if constexpr (folds_lhs) {
        row[0][part] = S::fma(F::load_lhs(lhs(n / parts), part), rhs[0], row[0][part]);
      } else {
        const Vector x = F::load_lhs(lhs(n / parts), part);
        GEMMKIT_UNROLL
        for (int v = 0; v < Vectors; ++v) row[v][part] = F::multiply_add(x, rhs[v], row[v][part]);
      }
    }
  }

  // The same for a low, wide tile of whole vectors, which has no room to hold a step of B.
  template <class Lhs>
  GEMMKIT_INLINE void step_by_vector(const F& family, Lhs lhs, const Byte* b) {
    static_assert(parts == 1);
    Vector rows[Rows];
    GEMMKIT_UNROLL
    for (int i = 0; i < Rows; ++i) rows[i] = F::load_lhs(lhs(i), 0);
    GEMMKIT_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const Vector rhs = family.load_rhs(b, v);
      GEMMKIT_UNROLL
      for (int i = 0; i < Rows; ++i) {
        sum[i][v][0] = F::multiply_add(rows[i], rhs, sum[i][v][0]);
        S::Isa::hold(sum[i][v][0]);  // Or the compiler would add integers as a tree, and spill.
      }
    }
  }

  // As many steps as one vector holds of a contiguous row of A. The rows stay in registers, which
  // leaves room for only one vector of B at a time.
  template <bool Masked, class Lhs>
  GEMMKIT_INLINE void steps_by_lane(Lhs lhs, const Byte*& b, Index b_step, Edge edge) {
    Vector rows[Rows];
    GEMMKIT_UNROLL
    for (int i = 0; i < Rows; ++i) rows[i] = S::load(lhs(i));
    for_each_index<vector_cols>([&]<int Step>() GEMMKIT_INLINE_LAMBDA {
      GEMMKIT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const Vector rhs = load_rhs<Masked>(F{}, b, v, edge);
        for_each_index<Rows * parts>([&]<int N>() GEMMKIT_INLINE_LAMBDA {
          constexpr int i = N / parts, part = N % parts;
          Vector& total = sum[i][v][part];
          total = F::template multiply_add_lane<Step * parts + part>(rows[i], rhs, total);
        });
      }
      b += b_step;
      S::Isa::pin(b);
    });
  }

  GEMMKIT_INLINE void collapse(const TileRun& run, Index row, Index col) {
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Vectors; ++n) {
      auto& all = sum[n / Vectors][n % Vectors];
      all[0] = F::collapse(all, run, row + n / Vectors, col + n % Vectors * vector_cols);
    }
  }

  // Into a plain C. Every load comes before the first store: vectors may overlap, and a load waits
  // for any masked store that it comes near.
  GEMMKIT_INLINE void store(const Output& output, Byte* c, Edge edge) {
    const Index c_row = output.to.row_stride;
    if (output.from.data) {
      const Update<S, parts> update(output);
      for_each_result(c, c_row, edge, [&](Vector& x, Byte* p, int lanes) GEMMKIT_INLINE_LAMBDA {
        x = update(x, is_whole(lanes) ? S::load(p) : S::load(p, lanes));
      });
    } else {
      for_each_sum(Update<S, parts>(output));
    }
    put(c, c_row, edge);
  }

  // The same for an alpha of 1 and a beta of 0. Adding zero gives an underflow its defined sign.
  GEMMKIT_INLINE void store_unscaled(Byte* c, Index c_row, Edge edge) {
    for_each_sum([](Vector x) GEMMKIT_INLINE_LAMBDA { return x + 0; });
    put(c, c_row, edge);
  }

  // Into any C, by way of L1.
  GEMMKIT_INLINE void finish(const Output& output, Index row, Index col, Index cols, Edge edge) {
    alignas(bytes) Byte sums[Rows * Vectors * bytes];
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Vectors; ++n)
      S::store(sums + n / Vectors * Vectors * bytes + offset_of(n % Vectors, edge),
               sum[n / Vectors][n % Vectors][0]);
    output.finish({sums, Vectors * bytes, row, col, Rows, cols}, output);
  }

  // What precedes the first step of the `n`-th tile of a run.
  GEMMKIT_INLINE void begin(const TileRun& run, Index n, Edge edge) {
    clear();
    if (run.resume) [[unlikely]]
      resume(run.partial_sums + n * sizeof *this, edge);
  }

  // What follows its last step. It belongs at `c`.
  GEMMKIT_INLINE void conclude(const TileRun& run, const Output& output, Index n, Byte* c,
                               Edge edge) {
    if (run.suspend) [[unlikely]]
      return suspend(run.partial_sums + n * sizeof *this, edge);
    const Index row = run.row + n * run.row_next;
    const Index col = run.col + n * run.col_next;
    collapse(run, row, col);
    if (output.finish) [[unlikely]]
      return finish(output, row, col, run.cols, edge);
    store(output, c, edge);
  }

 private:
  GEMMKIT_INLINE static bool is_whole(int lanes) {
    return __builtin_constant_p(lanes) && lanes == S::lanes;
  }

  GEMMKIT_INLINE static Index offset_of(int v, Edge edge) {
    return v * bytes - (v == Vectors - 1 ? edge.overlap * Index{sizeof(T)} : 0);
  }

  template <bool Masked>
  GEMMKIT_INLINE static Vector load_rhs(const F& family, const Byte* b, int v, Edge edge) {
    if (v < Vectors - 1) return family.load_rhs(b, v);
    if constexpr (Masked)
      return family.load_rhs(b, v, edge.lanes);
    else
      return family.load_rhs(b - edge.overlap * (F::rhs_bits / 8 / parts), v);
  }

  template <class Visit>
  GEMMKIT_INLINE void for_each_partial_sum(Edge edge, Visit visit) {
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * parts * Vectors; ++n) {
      const int line = n / Vectors, v = n % Vectors;
      visit(sum[line / parts][v][line % parts], line * Vectors * bytes + offset_of(v, edge));
    }
  }

  // Calls visit(sum, its place in C, its lanes).
  template <class Visit>
  GEMMKIT_INLINE void for_each_result(const Byte* c, Index c_row, Edge edge, Visit visit) {
    GEMMKIT_UNROLL
    for (int i = 0; i < Rows; ++i, c += c_row) {
      S::Isa::pin(c);  // Or the compiler keeps every address in a variable of its own.
      GEMMKIT_UNROLL
      for (int v = 0; v < Vectors; ++v)
        visit(sum[i][v][0], const_cast<Byte*>(c) + offset_of(v, edge),
              v < Vectors - 1 ? S::lanes : edge.lanes);
    }
  }

  template <class Change>
  GEMMKIT_INLINE void for_each_sum(const Change& change) {
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Vectors; ++n) {
      Vector& x = sum[n / Vectors][n % Vectors][0];
      x = change(x);
    }
  }

  GEMMKIT_INLINE void put(Byte* c, Index c_row, Edge edge) {
    // A lower tile has few branches to share.
    if constexpr (S::Isa::stores_in_pieces && Rows > 3) {
      if (!__builtin_constant_p(edge.lanes)) {
        if (edge.lanes < S::lanes) return store_in_pieces(c, c_row, edge.lanes);
        edge.lanes = S::lanes;
      }
    }
    for_each_result(c, c_row, edge, [&](Vector& x, Byte* p, int lanes) GEMMKIT_INLINE_LAMBDA {
      S::store(p, x, lanes);
    });
  }

  GEMMKIT_INLINE void store_in_pieces(Byte* c, Index c_row, int lanes) {
    Vector last[Rows];
    GEMMKIT_UNROLL
    for (int i = 0; i < Rows; ++i) {
      GEMMKIT_UNROLL
      for (int v = 0; v < Vectors - 1; ++v) S::store(c + i * c_row + v * bytes, sum[i][v][0]);
      last[i] = sum[i][Vectors - 1][0];
    }
    S::Isa::store_first_of_each(c + (Vectors - 1) * bytes, c_row, last, lanes * sizeof(T));
  }
};

}  // namespace gemmkit
