// The microkernel of the direct route. A small product spends as long on setting up a general tile
// as on its sums, so this one has no prefetch, no partial sums and no epilogue. Its bits are the
// same.
#pragma once

#include "core/outline.h"
#include "kernel/update.h"

namespace gemmkit {

// A row of two or more vectors needs no mask: its last vector overlaps the one before.
template <class S, int Rows, int Vectors, bool Masked>
GEMMKIT_INLINE void run_direct_tiles(const TileRun& run, const Output& output) {
  using T = typename S::Scalar;
  using Vector = typename S::Vector;
  const int cols = static_cast<int>(run.cols);
  const Index last = Vectors > 1 ? (run.cols - S::lanes) * Index{sizeof(T)} : 0;
  const auto offset = [&](int v) { return v < Vectors - 1 ? v * Index{sizeof(Vector)} : last; };
  const auto load = [&](const Byte* row, int v) GEMMKIT_INLINE_LAMBDA {
    return Masked ? S::load(row, cols) : S::load(row + offset(v));
  };
  const Index a_row = run.a_row, a_step = run.a_step, b_step = run.b_step;
  const Byte *first_a = run.a, *first_b = run.b;
  Byte* first_c = output.to.at(run.row, run.col);
  for (Index left = run.count; left > 0;
       --left, first_a += run.a_next, first_b += run.b_next, first_c += run.c_next) {
    Vector sum[Rows][Vectors];
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Vectors; ++n) sum[n / Vectors][n % Vectors] = Vector{};
    // Two pointers reach all rows by the same three offsets.
    constexpr int half = 4;
    const Byte *a[2] = {first_a, first_a + half * a_row}, *b = first_b;
    Index steps = run.steps;
    do {
      S::Isa::pin(a[0]);
      if constexpr (Rows > half) S::Isa::pin(a[1]);
      Vector rhs[Vectors];
      GEMMKIT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        rhs[v] = load(b, v);
        if constexpr (Rows > 1 && (Rows + 1) * Vectors < S::Isa::registers) S::Isa::hold(rhs[v]);
      }
      GEMMKIT_UNROLL
      for (int i = 0; i < Rows; ++i) {
        const Vector lhs = S::splat(read<T>(a[i / half] + i % half * a_row));
        GEMMKIT_UNROLL
        for (int v = 0; v < Vectors; ++v) sum[i][v] = S::multiply_add(lhs, rhs[v], sum[i][v]);
      }
      a[0] += a_step, a[1] += a_step, b += b_step;
    } while (GEMMKIT_LONG_LOOP(--steps));

    const Update<S, 1> update(output);
    const Index c_row = output.to.row_stride;
    const auto for_each_sum = [&](auto visit) GEMMKIT_INLINE_LAMBDA {
      const Byte* c = first_c;
      GEMMKIT_UNROLL
      for (int i = 0; i < Rows; ++i, c += c_row) {
        S::Isa::pin(c);
        GEMMKIT_UNROLL
        for (int v = 0; v < Vectors; ++v) visit(sum[i][v], const_cast<Byte*>(c), v);
      }
    };
    // Every load comes before the first store, since vectors may overlap.
    if (output.from.data)
      for_each_sum([&](Vector& x, Byte* c, int v)
                       GEMMKIT_INLINE_LAMBDA { x = update(x, load(c, v)); });
    else
      for_each_sum([&](Vector& x, Byte*, int) GEMMKIT_INLINE_LAMBDA { x = update(x); });
    for_each_sum([&](Vector& x, Byte* c, int v) GEMMKIT_INLINE_LAMBDA {
      Masked ? S::store(c, x, cols) : S::store(c + offset(v), x);
    });
  }
}

template <class S, int Rows, int Vectors>
void multiply_direct(const TileRun& run, const Output& output) {
  GEMMKIT_ASSERT(run.steps > 0 && ceil_div(run.cols, S::lanes) == Vectors && !output.finish);
  if constexpr (Vectors == 1)
    if (run.cols < S::lanes) return run_direct_tiles<S, Rows, 1, true>(run, output);
  run_direct_tiles<S, Rows, Vectors, false>(run, output);
}

// The same sizes as the general tiles have, so that one Plan serves both.
template <class S>
constexpr TileSet direct_tiles() {
  constexpr TileSet outline = float_outline(S::Isa::geometry, 8 * sizeof(typename S::Scalar));
  TileSet set = outline;
  for_each_size<outline.max_vectors>([&]<int Vectors> {
    for_each_size<float_outline(S::Isa::geometry, 0).rows[Vectors]>(
        [&]<int Rows> { set.tiles[Vectors][Rows] = multiply_direct<S, Rows, Vectors>; });
  });
  return set;
}

}  // namespace gemmkit
