// A small triangle times a panel, or the panel divided by it. Each row's sum is one chain in the
// order of k, whatever the height of the tiles.
#pragma once

#include "core/blas_kernels.h"
#include "kernel/tile.h"

namespace gemmkit {

template <class F, int Vectors, bool Solves>
class TriangleStrips {
  using S = typename F::S;
  using T = typename S::Scalar;
  using Vector = typename S::Vector;
  static constexpr int height = min(F::outline().rows[Vectors], 6), bytes = sizeof(Vector);

 public:
  // Single rows make up the remainder at the top, where the sums are short.
  static void kernel(const TriangleRun& shared_run) {
    const TriangleRun run = shared_run;  // So that a store cannot be taken to change it.
    const Index rest = run.size % height;
    if constexpr (Solves) {
      for (Index row = 0; row < rest; ++row) strip<1>(run, row);
      for (Index row = rest; row < run.size; row += height) strip<height>(run, row);
    } else {
      for (Index row = run.size - height; row >= rest; row -= height) strip<height>(run, row);
      for (Index row = rest - 1; row >= 0; --row) strip<1>(run, row);
    }
  }

 private:
  template <int Rows>
  GEMMKIT_INLINE static void strip(const TriangleRun& run, Index first) {
    Tile<F, Rows, Vectors> tile;
    tile.start(nullptr);
    const Byte* rows[Rows];
    tile.locate_rows(rows, run.triangle.at(first, 0), run.triangle.row_stride);
    Byte* x = run.panel;
    Index k = 0;
    for (Index left = first; left > 0; --left, k += run.triangle.col_stride, x += run.panel_row)
      tile.template step<false>(F{}, rows, k, x, 0);

    TileRun signs;
    signs.conj_a = run.conj, signs.conj_b = false;
    GEMMKIT_UNROLL
    for (int i = 0; i < Rows; ++i, k += run.triangle.col_stride, x += run.panel_row) {
      const auto add_term = [&](int row, int v, Vector value) GEMMKIT_INLINE_LAMBDA {
        GEMMKIT_UNROLL
        for (int part = 0; part < F::parts; ++part)
          tile.sum[row][v][part] =
              F::multiply_add(F::load_lhs(rows[row] + k, part), value, tile.sum[row][v][part]);
      };
      const Divisor divisor = Solves && !run.is_unit ? Divisor(rows[i] + k, run.conj) : Divisor();
      GEMMKIT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        Vector value = S::load(x + v * bytes);
        if constexpr (Solves) {
          value -= F::collapse(tile.sum[i][v], signs, 0, 0);
          if (!run.is_unit) value = divisor.divide(value);
          S::store(x + v * bytes, value);
        } else {
          if (!run.is_unit) add_term(i, v, value);
          const Vector sum = F::collapse(tile.sum[i][v], signs, 0, 0);
          S::store(x + v * bytes, run.is_unit ? sum + value : sum);
        }
        GEMMKIT_UNROLL
        for (int below = i + 1; below < Rows; ++below) add_term(below, v, value);
      }
    }
  }

  // A complex one is kept as its reciprocal, by Smith's method, in which no square overflows. Where
  // the reciprocal would leave the normal range, divisor and quotient are scaled by a power of two.
  struct Divisor {
    Divisor() = default;
    GEMMKIT_INLINE Divisor(const Byte* p, bool conj) : real(read<T>(p)) {
      if constexpr (F::parts == 2) {
        constexpr T least = sizeof(T) == 4 ? 0x1p-126 : 0x1p-1022;
        const T stored = read<T>(p + sizeof(T));
        const T across = real < 0 ? -real : real, up = stored < 0 ? -stored : stored;
        const bool is_wide = across >= up;
        const T larger = is_wide ? across : up;
        scale = larger < least ? 0x1p64 : larger > T(0.5) / least ? 0x1p-4 : 1;
        const T x = real * scale, y = (conj ? -stored : stored) * scale;
        const T ratio = is_wide ? y / x : x / y, size = is_wide ? x + y * ratio : x * ratio + y;
        real = (is_wide ? 1 : ratio) / size, imag = -(is_wide ? ratio : 1) / size;
      }
    }

    GEMMKIT_INLINE Vector divide(Vector v) const {
      if constexpr (F::parts == 1)
        return v / real;
      else
        return S::multiply_add(splat_pair<S>(-imag, imag), swap_pairs<S>(v), v * real) * scale;
    }

    T real = 1, imag = 0, scale = 1;
  };
};

template <class F, bool Solves, int Vectors = F::outline().vectors>
void run_triangle(const TriangleRun& run) {
  if constexpr (Vectors > 1)
    if (run.vectors < Vectors) return run_triangle<F, Solves, Vectors - 1>(run);
  TriangleStrips<F, Vectors, Solves>::kernel(run);
}

}  // namespace gemmkit
