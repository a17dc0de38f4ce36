// The microkernel of the direct route. A small product spends as long on setting up a general tile
// as on its sums, so this one has no partial sums and no epilogue. Its bits are the same.
#pragma once

#include "core/outline.h"
#include "kernel/update.h"

namespace gemmkit {

// A row of two or more vectors needs no mask: its last vector overlaps the one before.
template <class S, int Rows, int Vectors, bool Masked>
class DirectTile {
  using T = typename S::Scalar;
  using Vector = typename S::Vector;
  // One pointer reaches three rows of A, by an offset that x86 can double.
  static constexpr int pointers = ceil_div(Rows, 3);
  static constexpr bool has_spare_registers = (Rows + 1) * Vectors + 7 < S::Isa::registers;

 public:
  GEMMKIT_INLINE static void run(const TileRun& run, const Output& output) {
    const Update<S, 1> update(output);
    DirectTile tile(run);
    const Byte *a = run.a, *b = run.b, *c = output.to.at(run.row, run.col);
    for (Index left = run.count; left > 0;
         --left, a += run.a_next, b += run.b_next, c += run.c_next) {
      if (run.c_ahead) [[unlikely]]
        prefetch_output<Rows, Vectors * sizeof(Vector)>(c + run.c_ahead, output);
      tile.accumulate(run, a, b);
      tile.store(has_spare_registers ? update : Update<S, 1>(output), output, c);
    }
  }

 private:
  GEMMKIT_INLINE explicit DirectTile(const TileRun& run)
      : cols_(static_cast<int>(run.cols)),
        last_(Vectors > 1 ? (run.cols - S::lanes) * Index{sizeof(T)} : 0),
        a_row_(run.a_row),
        b_step_(run.b_step) {}

  GEMMKIT_INLINE Index offset(int v) const {
    return v < Vectors - 1 ? v * Index{sizeof(Vector)} : last_;
  }
  GEMMKIT_INLINE Vector load(const Byte* row, int v) const {
    return Masked ? S::load(row, cols_) : S::load(row + offset(v));
  }

  // Pinning a member itself can keep the whole tile in memory.
  GEMMKIT_INLINE static const Byte* pinned(const Byte* p) { return S::Isa::pin(p), p; }

  // `k` bytes on from where A's pointers are.
  GEMMKIT_INLINE void step(Index k) {
    Vector rhs[Vectors];
    GEMMKIT_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      rhs[v] = load(b_, v);
      if constexpr (Rows > 1 && (Rows + 1) * Vectors < S::Isa::registers) S::Isa::hold(rhs[v]);
    }
    b_ = pinned(b_ + b_step_);
    GEMMKIT_UNROLL
    for (int i = 0; i < Rows; ++i) {
      const Vector lhs = S::splat(read<T>(a_[i / 3] + i % 3 * a_row_ + k));
      GEMMKIT_UNROLL
      for (int v = 0; v < Vectors; ++v) sum_[i][v] = S::multiply_add(lhs, rhs[v], sum_[i][v]);
    }
  }
  GEMMKIT_INLINE void advance_lhs(Index bytes) {
    GEMMKIT_UNROLL
    for (int p = 0; p < pointers; ++p) a_[p] = pinned(a_[p] + bytes);
  }

  GEMMKIT_INLINE void accumulate(const TileRun& run, const Byte* a, const Byte* b) {
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Vectors; ++n) sum_[n / Vectors][n % Vectors] = Vector{};
    GEMMKIT_UNROLL
    for (int p = 0; p < pointers; ++p) a_[p] = a + 3 * p * a_row_;
    b_ = b;
    Index steps = run.steps;
    const Index a_step = run.a_step;
    if (Lookahead* const later = run.lookahead) {
      const Byte* next[] = {later->next[0], later->next[1], later->next[2]};
      do {
        GEMMKIT_UNROLL
        for (int x = 0; x < 3; ++x) __builtin_prefetch(next[x]), next[x] += later->pace[x];
        step(0), advance_lhs(a_step);
      } while (GEMMKIT_LONG_LOOP(--steps));
      GEMMKIT_UNROLL
      for (int x = 0; x < 3; ++x) later->next[x] = next[x];
      return;
    }
    // The loop's own instructions are a third of such a short step.
    if constexpr (Vectors == 1 && Rows > 2 && S::Isa::folds_broadcasts) {
      for (; a_step == sizeof(T) && steps >= 4; steps -= 4, advance_lhs(4 * sizeof(T))) {
        GEMMKIT_UNROLL
        for (int u = 0; u < 4; ++u) step(u * sizeof(T));
      }
      if (steps == 0) return;
    }
    do step(0), advance_lhs(a_step);
    while (GEMMKIT_LONG_LOOP(--steps));
  }

  GEMMKIT_INLINE void store(const Update<S, 1>& update, const Output& output, const Byte* first) {
    const Index c_row = output.to.row_stride;
    const auto for_each_sum = [&](auto visit) GEMMKIT_INLINE_LAMBDA {
      const Byte* c = first;
      GEMMKIT_UNROLL
      for (int i = 0; i < Rows; ++i, c += c_row) {
        S::Isa::pin(c);
        GEMMKIT_UNROLL
        for (int v = 0; v < Vectors; ++v) visit(sum_[i][v], const_cast<Byte*>(c), v);
      }
    };
    const auto put = [&](Vector x, Byte* c, int v) GEMMKIT_INLINE_LAMBDA {
      Masked ? S::store(c, x, cols_) : S::store(c + offset(v), x);
    };
    constexpr bool in_pieces = Masked && S::Isa::stores_in_pieces;
    if (output.from.data) {
      // Every load comes before the first store, since vectors may overlap.
      for_each_sum([&](Vector& x, Byte* c, int v)
                       GEMMKIT_INLINE_LAMBDA { x = update(x, load(c, v)); });
    } else if constexpr (!in_pieces) {
      return for_each_sum([&](Vector x, Byte* c, int v)
                              GEMMKIT_INLINE_LAMBDA { put(update(x), c, v); });
    } else {
      GEMMKIT_UNROLL
      for (int i = 0; i < Rows; ++i) sum_[i][0] = update(sum_[i][0]);
    }
    if constexpr (in_pieces) {
      Vector column[Rows];
      GEMMKIT_UNROLL
      for (int i = 0; i < Rows; ++i) column[i] = sum_[i][0];
      S::Isa::store_first_of_each(const_cast<Byte*>(first), c_row, column, cols_ * sizeof(T));
    } else {
      for_each_sum(put);
    }
  }

  const int cols_;
  const Index last_, a_row_, b_step_;
  const Byte *a_[pointers], *b_;
  Vector sum_[Rows][Vectors];
};

template <class S, int Rows, int Vectors>
void multiply_direct(const TileRun& run, const Output& output) {
  GEMMKIT_ASSERT(run.steps > 0 && ceil_div(run.cols, S::lanes) == Vectors && !output.finish);
  if constexpr (Vectors == 1)
    if (run.cols < S::lanes) return DirectTile<S, Rows, 1, true>::run(run, output);
  DirectTile<S, Rows, Vectors, false>::run(run, output);
}

// Narrow tiles are taller than the general ones, so that most tiny products take a single call.
template <class S>
inline constexpr TileSet direct_outline = [] {
  TileSet set = float_outline(S::Isa::geometry, 8 * sizeof(typename S::Scalar));
  set.rows[1] = min(S::Isa::registers - 4, max_direct_rows);
  set.rows[2] = max(set.rows[2], min((S::Isa::registers - 5) / 2, 12));
  return set;
}();

template <class S>
constexpr TileSet direct_tiles() {
  TileSet set = direct_outline<S>;
  for_each_size<direct_outline<S>.max_vectors>([&]<int Vectors> {
    for_each_size<direct_outline<S>.rows[Vectors]>(
        [&]<int Rows> { set.tiles[Vectors][Rows] = multiply_direct<S, Rows, Vectors>; });
  });
  return set;
}

}  // namespace gemmkit
