// A small triangle times the rows of B, or those rows divided by it. Each row's sum is one chain in
// the order of k, whatever the height of the tiles.
#pragma once

#include "core/blas_kernels.h"
#include "kernel/panel_copy.h"
#include "kernel/update.h"

namespace gemmkit {

// An element of the diagonal. A complex one is kept as its reciprocal, by Smith's method, in which
// no square overflows. Where the reciprocal would leave the normal range, divisor and quotient are
// scaled by a power of two.
template <class S, int Parts>
class Divisor {
  using T = typename S::Scalar;
  using Vector = typename S::Vector;

 public:
  GEMMKIT_INLINE void set(const Byte* element, bool conj) {
    real_ = read<T>(element);
    if constexpr (Parts == 2) {
      constexpr T least = sizeof(T) == 4 ? 0x1p-126 : 0x1p-1022;
      const T stored = read<T>(element + sizeof(T));
      const T across = real_ < 0 ? -real_ : real_;
      const T up = stored < 0 ? -stored : stored;
      const bool is_wide = across >= up;
      const T larger = is_wide ? across : up;
      scale_ = larger < least ? 0x1p64 : larger > T(0.5) / least ? 0x1p-4 : 1;
      const T x = real_ * scale_;
      const T y = (conj ? -stored : stored) * scale_;
      const T ratio = is_wide ? y / x : x / y;
      const T size = is_wide ? x + y * ratio : x * ratio + y;
      real_ = (is_wide ? 1 : ratio) / size;
      imag_ = -(is_wide ? ratio : 1) / size;
    }
  }

  GEMMKIT_INLINE Vector divide(Vector v) const {
    if constexpr (Parts == 1) return v / real_;
    const Vector quotient =
        S::multiply_add(splat_pair<S>(-imag_, imag_), swap_pairs<S>(v), v * real_);
    return scale_ == 1 ? quotient : quotient * scale_;
  }

 private:
  T real_, imag_, scale_;
};

// Columns of B are independent. They pass through a panel in L1, a few vectors at a time, on which
// the triangle works in place, a strip of rows at a time.
template <class F, bool Solves>
class TrianglePanels {
  using S = typename F::S;
  using Vector = typename S::Vector;
  using Diagonal = Divisor<S, F::parts>;
  static constexpr int parts = F::parts, bytes = sizeof(Vector);
  static constexpr int element = parts * sizeof(typename S::Scalar), lanes = bytes / element;
  static constexpr Index pitch = triangle_panel_vectors * bytes;

 public:
  static void kernel(const TriangleRun& shared_run) {
    const TriangleRun run = shared_run;  // So that a store cannot be taken to change it.
    Diagonal diagonal[triangle_block];
    if (Solves && !run.is_unit)
      for (Index i = 0; i < run.size; ++i) diagonal[i].set(run.triangle.at(i, i), run.conj);
    // Upside down, an upper triangle is a lower one.
    Byte* const top = run.is_upside_down ? run.panel + (run.size - 1) * pitch : run.panel;
    const PanelCopy<typename S::Isa, element> copy(top, run.is_upside_down ? -pitch : pitch,
                                                   run.size);

    // In long rows that lie alike, a narrower first panel aligns all the others.
    const bool aligns = run.b.col_stride == element && run.b.row_stride % bytes == 0 &&
                        run.cols > 4 * widest * lanes;
    int skew = aligns ? int(reinterpret_cast<uintptr_t>(run.b.data) % bytes / element) : 0;
    for (Index col = 0; col < run.cols; skew = 0) {
      const Index left = ceil_div(run.cols - col, lanes);
      // A single vector would be short of independent sums, so none is left over.
      const int vectors =
          left == widest + 1 && widest > 2 ? widest - 1 : int(min<Index>(left, widest));
      const int cols = int(min<Index>(vectors * lanes - skew, run.cols - col));
      copy.load(run.b.from(0, col), cols);
      if (Solves && !run.alpha.is_one()) scale(run, vectors);
      run_strips<widest>(run, diagonal, vectors);
      if (!Solves && !run.alpha.is_one()) scale(run, vectors);
      copy.store(run.b.from(0, col), cols);
      col += cols;
    }
  }

 private:
  static constexpr int widest = S::Isa::registers < 16 ? 2 : triangle_panel_vectors;

  // A power of two, as the sides of LAPACK's blocks are. Beside its sums, a strip holds one step of
  // the panel and one element of the triangle.
  static constexpr int height_for(int vectors) {
    int rows = 8 / parts;
    while (rows > 1 && (rows * parts + 1) * vectors + 1 > S::Isa::registers) rows /= 2;
    return rows;
  }

  [[gnu::noinline]] static void scale(const TriangleRun& run, int vectors) {
    const Update<S, parts> times_alpha({{}, {}, run.alpha, {0}, -0.0, nullptr, nullptr});
    Byte* row = run.panel;
    for (Index left = run.size; left > 0; --left, row += pitch)
      for (int v = 0; v < vectors; ++v)
        S::store(row + v * bytes, times_alpha(S::load(row + v * bytes)));
  }

  // Single rows make up the remainder at the top, where the sums are short.
  template <int Vectors>
  [[gnu::noinline]] static void run_strips(const TriangleRun& run, const Diagonal* diagonal,
                                           int vectors) {
    if constexpr (Vectors > 1)
      if (vectors < Vectors) return run_strips<Vectors - 1>(run, diagonal, vectors);
    constexpr int height = height_for(Vectors);
    const Index rest = run.size & (height - 1);
    if constexpr (Solves) {
      for (Index row = 0; row < rest; ++row) strip<1, Vectors>(run, diagonal, row);
      for (Index row = rest; row < run.size; row += height)
        strip<height, Vectors>(run, diagonal, row);
    } else {
      for (Index row = run.size - height; row >= rest; row -= height)
        strip<height, Vectors>(run, diagonal, row);
      for (Index row = rest - 1; row >= 0; --row) strip<1, Vectors>(run, diagonal, row);
    }
  }

  template <int Rows, int Vectors>
  GEMMKIT_INLINE static void strip(const TriangleRun& run, const Diagonal* diagonal, Index first) {
    Vector sum[Rows][Vectors][parts];
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Vectors * parts; ++n)
      sum[n / parts / Vectors][n / parts % Vectors][n % parts] = Vector{};
    // One offset moves along all rows. Unpinned, each row would cost an addition in every step.
    const Byte* rows[Rows];
    GEMMKIT_UNROLL
    for (int i = 0; i < Rows; ++i) S::Isa::pin(rows[i] = run.triangle.at(first + i, 0));
    const Index t_col = run.triangle.col_stride;
    Index k = 0;
    Byte* x = run.panel;
    Vector values[Vectors];
    const auto load_values = [&]() GEMMKIT_INLINE_LAMBDA {
      GEMMKIT_UNROLL
      for (int v = 0; v < Vectors; ++v) values[v] = S::load(x + v * bytes);
    };
    const auto add_terms = [&](int row) GEMMKIT_INLINE_LAMBDA {
      GEMMKIT_UNROLL
      for (int part = 0; part < parts; ++part) {
        const Vector factor = F::load_lhs(rows[row] + k, part);
        GEMMKIT_UNROLL
        for (int v = 0; v < Vectors; ++v)
          sum[row][v][part] = F::multiply_add(factor, values[v], sum[row][v][part]);
      }
    };

    // Left of the diagonal: an ordinary tile.
    for (const Byte* const end = x + first * pitch; GEMMKIT_LONG_LOOP(x != end);
         x += pitch, k += t_col) {
      load_values();
      GEMMKIT_UNROLL
      for (int row = 0; row < Rows; ++row) add_terms(row);
    }

    const bool is_unit = run.is_unit;
    TileRun signs;
    signs.conj_a = run.conj;
    signs.conj_b = false;
    GEMMKIT_UNROLL
    for (int i = 0; i < Rows; ++i, x += pitch, k += t_col) {
      load_values();
      if (!Solves && !is_unit) add_terms(i);
      GEMMKIT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const Vector total = F::collapse(sum[i][v], signs, 0, 0);
        if constexpr (Solves) {
          values[v] -= total;
          if (!is_unit) values[v] = diagonal[first + i].divide(values[v]);
          S::store(x + v * bytes, values[v]);
        } else {
          S::store(x + v * bytes, is_unit ? total + values[v] : total);
        }
      }
      GEMMKIT_UNROLL
      for (int below = i + 1; below < Rows; ++below) add_terms(below);
    }
  }
};

}  // namespace gemmkit
