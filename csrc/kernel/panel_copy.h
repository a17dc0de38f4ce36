// Copies between a caller's matrix and a panel of a few vectors in each row. They are inlined,
// since the calls of ordinary packing would take longer than the sums of a small triangle.
#pragma once

#include "core/blas_kernels.h"
#include "kernel/transpose.h"

namespace gemmkit {

// A copy moves bits only, so an element is known by its `Size` alone.
template <class Isa, int Size>
class PanelCopy {
  using S = Simd<Isa, If<Size == 4, float, double>>;
  using Vector = typename S::Vector;
  static constexpr int bytes = sizeof(Vector), lanes = bytes / Size, block = block_lanes<S>;
  static constexpr int scalars = S::lanes / lanes;  // In an element.

 public:
  // The panel's rows are `pitch` bytes apart, which may be negative.
  GEMMKIT_INLINE PanelCopy(Byte* panel, Index pitch, Index rows)
      : panel_(panel), pitch_(pitch), rows_(rows) {}

  // The spare lanes of the last vector get values that raise no flag of their own.
  GEMMKIT_INLINE void load(const Matrix& from, int cols) const {
    if (from.col_stride == Size) {
      for_each_vector(from, cols,
                      [](Byte* own, const Byte* p, auto... count) GEMMKIT_INLINE_LAMBDA {
                        S::store(own, S::load(p, count...));
                        // The rows are more streams than the hardware follows. This is for the
                        // panel after the next.
                        __builtin_prefetch(p + 2 * triangle_panel_vectors * bytes, 0, 2);
                      });
    } else if (scalars == 1 && from.row_stride == Size) {
      for (int col = 0; col < cols; col += lanes) load_strip(from, col, min(lanes, cols - col));
    } else {
      for (int col = 0; col < round_up(cols, lanes); ++col)
        copy_column(from.at(0, min(col, cols - 1)), from.row_stride, panel_ + col * Size, pitch_);
    }
  }

  GEMMKIT_INLINE void store(const Matrix& to, int cols) const {
    if (to.col_stride == Size) {
      for_each_vector(to, cols, [](const Byte* own, Byte* p, auto... count) GEMMKIT_INLINE_LAMBDA {
        S::store(p, S::load(own), count...);
      });
    } else if (scalars == 1 && to.row_stride == Size && rows_ >= block) {
      for (int col = 0; col < cols; col += lanes) store_strip(to, col, min(lanes, cols - col));
    } else {
      for (int col = 0; col < cols; ++col)
        copy_column(panel_ + col * Size, pitch_, to.at(0, col), to.row_stride);
    }
  }

 private:
  // Row by row: with a power of two between them, the matrix's lines would not wait in the cache.
  template <class Move>
  GEMMKIT_INLINE void for_each_vector(const Matrix& matrix, int cols, Move move) const {
    const int whole = cols / lanes, tail = cols % lanes * scalars;
    Byte *own = panel_, *p = matrix.data;
    for (Index left = rows_; left > 0; --left, own += pitch_, p += matrix.row_stride) {
      GEMMKIT_UNROLL
      for (int v = 0; v < triangle_panel_vectors; ++v)
        if (v < whole) move(own + v * bytes, p + v * bytes);
      if (tail) move(own + whole * bytes, p + whole * bytes, tail);
    }
  }

  GEMMKIT_INLINE void load_strip(const Matrix& from, int col, int count) const {
    const auto put = [&](Index row, Vector v)
                         GEMMKIT_INLINE_LAMBDA { S::store(panel_ + row * pitch_ + col * Size, v); };
    if (count == lanes)
      BlockTransposer<S, false>(from.col_stride, lanes).for_each_row(from.at(0, col), rows_, put);
    else
      BlockTransposer<S, true>(from.col_stride, count).for_each_row(from.at(0, col), rows_, put);
  }

  // By squares of vectors, or if the columns are shorter, by 16 bytes of each.
  GEMMKIT_INLINE void store_strip(const Matrix& to, int col, int count) const {
    if (rows_ >= S::lanes) {
      for_each_group<S::lanes>(col, [&](Index top, Vector(&v)[S::lanes]) GEMMKIT_INLINE_LAMBDA {
        transpose<S>(v);
        Byte* p = to.at(top, col);
        GEMMKIT_UNROLL
        for (int j = 0; j < S::lanes; ++j, p += to.col_stride)
          if (j < count) S::store(p, v[j]);
      });
    } else {
      for_each_group<block>(col, [&](Index top, Vector(&v)[block]) GEMMKIT_INLINE_LAMBDA {
        store_columns<S, block>(to.at(top, col), to.col_stride, v, count);
      });
    }
  }

  // The vectors at `col`, `Rows` at a time. The last group overlaps the one before it.
  template <int Rows, class Use>
  GEMMKIT_INLINE void for_each_group(int col, Use use) const {
    for (Index next = 0; next < rows_; next += Rows) {
      const Index top = min(next, rows_ - Rows);
      const Byte* own = panel_ + top * pitch_ + col * Size;
      Vector v[Rows];
      GEMMKIT_UNROLL
      for (int i = 0; i < Rows; ++i, own += pitch_) {
        Isa::pin(own);
        v[i] = S::load(own);
      }
      use(top, v);
    }
  }

  GEMMKIT_INLINE void copy_column(const Byte* from, Index from_step, Byte* to,
                                  Index to_step) const {
    for (Index left = rows_; left > 0; --left, from += from_step, to += to_step)
      __builtin_memcpy(to, from, Size);
  }

  Byte* const panel_;
  const Index pitch_, rows_;
};

}  // namespace gemmkit
