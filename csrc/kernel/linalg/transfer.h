// Moves matrices between their arrays and the lanes of vectors, on any strides.
#pragma once

#include "kernel/linalg/numbers.h"

namespace gemmkit::lanewise {
namespace {

// Where the elements lie in scratch, in vectors. A complex one takes two that are adjacent.
struct LanePlaces {
  Real* data;
  Index row_step, col_step;
};

// Lanes are stored from the last to the first, so a spare one is overwritten by the one it repeats.
template <class T, bool Stores>
class LaneTransfer {
 public:
  [[gnu::noinline]] static void run(const LaneMatrices& matrices, Index rows, Index cols,
                                    LanePlaces places) {
    const bool is_pair = is_complex(matrices.type);
    const Index size = Index{sizeof(T)} << is_pair;
    Index row_stride = matrices.row_stride, col_stride = matrices.col_stride;
    if (cols == 1 || (row_stride == size && col_stride != size)) {
      swap(rows, cols);
      swap(row_stride, col_stride);
      swap(places.row_step, places.col_step);
    }
    if (row_stride == cols * col_stride && places.row_step == cols * places.col_step) {
      cols *= rows;
      rows = 1;
    }
    Byte* data[lanes];
    GEMMKIT_UNROLL
    for (int lane = 0; lane < lanes; ++lane) data[lane] = matrices.data[lane];

    // From one scalar of a row to the next, and to the one after that.
    const Index odd_step = is_pair ? 1 : places.col_step;
    const Index pair_step = is_pair ? places.col_step : 2 * places.col_step;
    const Index odd_stride = is_pair ? Index{sizeof(T)} : col_stride;
    const Index pair_stride = is_pair ? col_stride : 2 * col_stride;
    for (Index row = 0; row < rows; ++row) {
      Real* place = places.data + row * places.row_step;
      Index offset = row * row_stride, left = cols << is_pair;
      for (; col_stride == size && left >= min(lanes, 3); left -= lanes) {
        move_square(data, offset, int(min<Index>(left, lanes)), place, odd_step, pair_step);
        place += lanes / 2 * pair_step;
        offset += lanes * Index{sizeof(T)};
      }
      for (Index i = 0; i < left; ++i)
        move_scalar(data, offset + i / 2 * pair_stride + i % 2 * odd_stride,
                    place[i / 2 * pair_step + i % 2 * odd_step]);
    }
  }

 private:
  // `count` adjacent scalars of every matrix, by a transposition in registers.
  GEMMKIT_INLINE static void move_square(Byte* const (&data)[lanes], Index offset, int count,
                                         Real* place, Index odd_step, Index pair_step) {
    Real square[lanes];
    GEMMKIT_UNROLL
    for (int i = 0; i < lanes; ++i) {
      if constexpr (Stores)
        square[i] = i < count ? place[i / 2 * pair_step + i % 2 * odd_step] : Real{};
      else
        square[i] = S::load<T, true>(data[i] + offset, count);
    }
    transpose<S>(square);
    GEMMKIT_UNROLL
    for (int i = lanes - 1; i >= 0; --i) {
      if constexpr (Stores)
        S::store<T>(data[i] + offset, square[i], count);
      else if (i < count)
        place[i / 2 * pair_step + i % 2 * odd_step] = square[i];
    }
  }

  GEMMKIT_INLINE static void move_scalar(Byte* const (&data)[lanes], Index offset, Real& place) {
    if constexpr (Stores) {
      GEMMKIT_UNROLL
      for (int lane = lanes - 1; lane >= 0; --lane) write(data[lane] + offset, T(place[lane]));
    } else {
      place = gather(data, offset, UpTo<lanes>{});
    }
  }

  template <int... Lane>
  GEMMKIT_INLINE static Real gather(Byte* const (&data)[lanes], Index offset, Sequence<Lane...>) {
    return Real{read<T>(data[Lane] + offset)...};
  }
};

template <bool Stores>
GEMMKIT_INLINE void transfer(const LaneMatrices& matrices, Index rows, Index cols,
                             LanePlaces places) {
  if (matrices.type == DType::f32 || matrices.type == DType::c64)
    LaneTransfer<float, Stores>::run(matrices, rows, cols, places);
  else
    LaneTransfer<double, Stores>::run(matrices, rows, cols, places);
}

template <class N>
GEMMKIT_INLINE LanePlaces as_rows(NumberLines<N> lines) {
  return {parts_of(lines.data), lines.step * parts<N>, parts<N>};
}
template <class N>
GEMMKIT_INLINE LanePlaces as_columns(NumberLines<N> lines) {
  return {parts_of(lines.data), parts<N>, lines.step * parts<N>};
}
template <class N>
GEMMKIT_INLINE LanePlaces as_column(N* numbers) {
  return {parts_of(numbers), parts<N>, 0};
}

GEMMKIT_INLINE void load(const LaneMatrices& from, Index rows, Index cols, LanePlaces to) {
  transfer<false>(from, rows, cols, to);
}

// The lanes that are `spoiled` get NaN instead.
[[gnu::noinline]] void store(const LaneMatrices& to, Index rows, Index cols, LanePlaces from,
                             Mask spoiled = Mask{}) {
  if (any(spoiled))
    for (Index row = 0; row < rows; ++row)
      for (Index col = 0; col < cols; ++col)
        for (int part = 0; part <= is_complex(to.type); ++part) {
          Real& x = from.data[row * from.row_step + col * from.col_step + part];
          x = select(spoiled, splat(not_a_number), x);
        }
  transfer<true>(to, rows, cols, from);
}

}  // namespace
}  // namespace gemmkit::lanewise
