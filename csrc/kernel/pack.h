// Packing: a copy into panels that converts the elements and reads the source in its own order.
#pragma once

#include "core/kernel_table.h"
#include "kernel/element.h"
#include "kernel/transpose.h"

namespace gemmkit {

// Rows that are copied side by side: enough streams to keep the memory busy, and few enough for
// the hardware to prefetch them all.
inline constexpr Index rows_in_flight = 8;

// Calls copy(row, col, rows, cols, target) for pieces that lie within one panel and `band` rows.
template <class Copy>
GEMMKIT_INLINE void for_each_band(Index rows, Index cols, Index band, const Panels& target,
                                  Copy copy) {
  for (Index row = 0; row < rows; row += band) {
    Byte* panel = target.data + row * target.row_stride;
    for (Index col = 0; col < cols; col += target.width, panel += target.stride)
      copy(row, col, min(band, rows - row), min(target.width, cols - col), panel);
  }
}

// From rows whose elements are `Spacing` apart: 1 or 2.
template <class S, class Source, int Spacing>
void pack_any_rows(Matrix source, Index rows, Index cols, Panels target) {
  constexpr Index size = sizeof(typename S::Scalar), spacing = Spacing * sizeof(Source);
  const Index ahead = rows_in_flight * source.row_stride;
  for_each_band(
      rows, cols, rows_in_flight, target,
      [&](Index row, Index col, Index height, Index width, Byte* to) {
        const Byte* from = source.at(row, col);
        const int tail = width % S::lanes;
        const Index whole = width - tail;
        for (Index i = 0; i < height; ++i, from += source.row_stride, to += target.row_stride) {
          for (Index j = 0; j < whole; j += S::lanes) {
            const Byte* p = from + j * spacing;
            __builtin_prefetch(p + ahead, 0, 2);
            auto v = S::template load<Source>(p);
            if constexpr (Spacing == 2) {
              __builtin_prefetch(p + ahead + S::lanes * sizeof(Source), 0, 2);
              v = S::template shuffle<pick::every_second>(v, S::load(p + (S::lanes - 1) * size));
            }
            S::store(to + j * size, v);
          }
          if constexpr (Spacing == 1) {
            if (tail)
              S::store(to + whole * size, S::template load<Source>(from + whole * spacing, tail),
                       tail);
          } else {
            for (Index j = whole; j < width; ++j)
              write(to + j * size, read<Source>(from + j * spacing));
          }
        }
      });
}

// Panels one line wide leave no time for inner loops. They also move on to the next set of the
// cache so soon that the rows in flight, prefetched ones included, have to fit the ways of one.
inline constexpr Index lines_in_flight = 4;

template <class S, class Source>
void pack_lines(Matrix source, Index rows, Index cols, Panels target) {
  constexpr Index bytes = sizeof(typename S::Vector), vectors = cache_line / bytes,
                  span = S::lanes * sizeof(Source);
  const Index stride = source.row_stride;
  for (Index row = 0; row < rows; row += lines_in_flight) {
    const Byte* from = source.at(row, 0);
    Byte* to = target.data + row * cache_line;
    for (Index col = 0; col < cols; col += target.width) {
      GEMMKIT_UNROLL
      for (int i = 0; i < lines_in_flight; ++i) {
        __builtin_prefetch(from + (i + lines_in_flight) * stride, 0, 2);
        GEMMKIT_UNROLL
        for (int v = 0; v < vectors; ++v)
          S::store(to + i * cache_line + v * bytes,
                   S::template load<Source>(from + i * stride + v * span));
      }
      from += vectors * span;
      to += target.stride;
    }
  }
}

template <class S, class Source, int Spacing>
void pack_rows(Matrix source, Index rows, Index cols, Panels target) {
  constexpr Index width = cache_line / sizeof(typename S::Scalar);
  if constexpr (Spacing == 1 && S::lanes > 1 && S::lanes < width) {
    if (target.width == width && target.row_stride == cache_line) {
      const Index top = round_down(rows, lines_in_flight), left = round_down(cols, width);
      pack_lines<S, Source>(source, top, left, target);
      pack_any_rows<S, Source, 1>(
          source.from(top, 0), rows - top, left,
          {target.data + top * cache_line, cache_line, width, target.stride});
      source = source.from(0, left);
      cols -= left;
      target.data += left / width * target.stride;
    }
  }
  pack_any_rows<S, Source, Spacing>(source, rows, cols, target);
}

template <class S, class Source>
void pack_columns(Matrix source, Index rows, Index cols, Panels target) {
  constexpr Index size = sizeof(typename S::Scalar);
  // Bands keep the lines of the target in the cache until every strip has added to them.
  for_each_band(
      rows, cols, 256, target, [&](Index row, Index col, Index height, Index width, Byte* to) {
        for (Index j = 0; j < width; j += S::lanes) {
          const int count = static_cast<int>(min<Index>(S::lanes, width - j));
          const Index stride = target.row_stride;
          const Byte* p = to + j * size;
          transpose_strip<S, Source>(source.at(row, col + j), source.col_stride, height, count,
                                     [&](typename S::Vector v) GEMMKIT_INLINE_LAMBDA {
                                       S::Isa::pin(p);
                                       __builtin_prefetch(p + cache_line, 1);
                                       S::store(const_cast<Byte*>(p), v, count);
                                       p += stride;
                                     });
        }
      });
}

template <class S>
void pack_short_columns(Matrix source, Index rows, Index cols, Panels target) {
  const auto strip = [&]<bool Partial>(const Byte* from, int count,
                                       Byte* to) GEMMKIT_INLINE_LAMBDA {
    BlockTransposer<S, Partial>(source.col_stride, count)
        .for_each_row(from, rows, [&](Index i, typename S::Vector v) GEMMKIT_INLINE_LAMBDA {
          S::store(to + i * target.row_stride, v, count);
        });
  };
  for_each_band(1, cols, 1, target, [&](Index, Index col, Index, Index width, Byte* to) {
    for (; width >= S::lanes; width -= S::lanes, col += S::lanes, to += sizeof(typename S::Vector))
      strip.template operator()<false>(source.at(0, col), S::lanes, to);
    if (width > 0) strip.template operator()<true>(source.at(0, col), static_cast<int>(width), to);
  });
}

// One element at a time, for any type and strides.
template <class S, int Parts>
void pack_elements(const Matrix& source, Index rows, Index cols, const Panels& target) {
  constexpr Index size = Parts * sizeof(typename S::Scalar);
  // Where columns are the nearer together, few of them at a time, so that their lines stay cached.
  const bool downwards = rows > 1 && magnitude(source.row_stride) < magnitude(source.col_stride);
  const Index band = downwards ? 256 : rows_in_flight, strip = downwards ? 8 : cols;
  for_each_band(
      rows, cols, band, target, [&](Index row, Index col, Index height, Index width, Byte* to) {
        for (Index j = 0; j < width; j += strip)
          convert_elements<S, Parts>(source.from(row, col + j), height, min(strip, width - j),
                                     to + j * size, target.row_stride);
      });
}

// False if the source has another type, or strides that vectors cannot follow.
template <class S, class Source>
bool pack_vectors(const Matrix& source, Index rows, Index cols, const Panels& target) {
  if (source.type != dtype_of<Source>) return false;
  if (source.has_contiguous_rows()) {
    pack_rows<S, Source, 1>(source, rows, cols, target);
    return true;
  }
  if (source.has_contiguous_cols() && rows > 1) {
    if constexpr (same<Source, typename S::Scalar>) {
      if (rows < 2 * S::lanes) {
        pack_short_columns<S>(source, rows, cols, target);
        return true;
      }
    }
    // A square of registers costs as much as a quarter of its elements, taken one by one.
    if (4 * rows < S::lanes) return false;
    pack_columns<S, Source>(source, rows, cols, target);
    return true;
  }
  if constexpr (same<Source, typename S::Scalar>) {
    if (source.col_stride == 2 * sizeof(Source)) {
      pack_rows<S, Source, 2>(source, rows, cols, target);
      return true;
    }
  }
  return false;
}

// `Sources` are the types that are worth a vectorised conversion.
template <class S, class... Sources>
void pack_real(const Matrix& source, Index rows, Index cols, const Panels& target) {
  Matrix same_bits = source;
  if (!S::is_float && size_of(source.type) == sizeof(typename S::Scalar))
    same_bits.type = dtype_of<typename S::Scalar>;
  if (!(pack_vectors<S, Sources>(same_bits, rows, cols, target) || ...))
    pack_elements<S, 1>(source, rows, cols, target);
}

// A copy moves bits only, so complex numbers can travel as doubles.
template <class S>
void pack_complex(const Matrix& source, Index rows, Index cols, const Panels& target) {
  using Doubles = Simd<typename S::Isa, double>;
  Matrix doubles = source;
  doubles.type = DType::f64;
  if constexpr (same<typename S::Scalar, float>) {
    if (source.type == DType::c64 && pack_vectors<Doubles, double>(doubles, rows, cols, target))
      return;
  } else if (source.type == DType::c128 && source.has_contiguous_rows()) {
    doubles.col_stride = sizeof(double);
    return pack_rows<Doubles, double, 1>(
        doubles, rows, 2 * cols, {target.data, target.row_stride, 2 * target.width, target.stride});
  }
  pack_elements<S, 2>(source, rows, cols, target);
}

}  // namespace gemmkit
