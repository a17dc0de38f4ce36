// The leaves of the recursive factorisations: a few columns of one matrix, with a row in each lane.
#pragma once

#include "kernel/linalg/elimination.h"
#include "kernel/linalg/reflectors.h"

namespace gemmkit::lanewise {
namespace {

GEMMKIT_INLINE Real lane_splat(const Real& x, Index lane) { return splat(x[lane]); }
GEMMKIT_INLINE Complex lane_splat(const Complex& x, Index lane) {
  return {splat(x.re[lane]), splat(x.im[lane])};
}
GEMMKIT_INLINE Real lane_sum(Real x) { return add_lanes<S>(x); }
GEMMKIT_INLINE Complex lane_sum(Complex x) { return {add_lanes<S>(x.re), add_lanes<S>(x.im)}; }

// In every lane.
template <int Distance = lanes / 2>
GEMMKIT_INLINE Real largest_lane(Real x) {
  if constexpr (Distance == 0)
    return x;
  else
    return largest_lane<Distance / 2>(larger(x, S::shuffle<pick::across<Distance>>(x, x)));
}

template <int... Lane>
GEMMKIT_INLINE Real lane_numbers(Sequence<Lane...>) {
  return Real{Lane...};
}
// The rows that a column's vector holds.
GEMMKIT_INLINE Real rows_of(Index vector) {
  return lane_numbers(UpTo<lanes>{}) + double(vector * lanes);
}

template <class N>
class PanelColumns {
 public:
  template <bool Stores>
  static void move(const ColumnPanel& panel) {
    const PanelColumns self(panel);
    const Matrix& matrix = panel.matrix;
    const auto move_vectors = [&](Index first, Index count) {
      LaneMatrices rows{{}, lanes * matrix.row_stride, matrix.col_stride, matrix.type};
      for (int lane = 0; lane < lanes; ++lane)
        rows.data[lane] = matrix.at(min(first * lanes + lane, panel.rows - 1), 0);
      transfer<Stores>(rows, count, panel.cols, as_columns(self.columns_.from(0, first)));
    };
    if (panel.rows >= lanes) move_vectors(0, panel.rows / lanes);
    if (panel.rows % lanes) move_vectors(panel.rows / lanes, 1);
    for (Index v = panel.rows / lanes; !Stores && v < self.vectors_; ++v) {
      const Mask is_inside = rows_of(v) < double(panel.rows);
      for (Index j = 0; j < panel.cols; ++j)
        self.columns_[j][v] = select(is_inside, self.columns_[j][v], N{});
    }
  }

  static bool eliminate(const ColumnPanel& panel, Index* pivots) {
    const PanelColumns self(panel);
    for (Index j = 0; j < panel.cols; ++j) {
      pivots[j] = self.find_pivot(j, panel.rows);
      if (pivots[j] < 0) return false;
      self.eliminate_column(j, pivots[j], panel.cols);
    }
    return true;
  }

  // Each column takes the updates of all before it, two vectors at a time.
  static bool cholesky(const ColumnPanel& panel) {
    const PanelColumns self(panel);
    const NumberLines<N> columns = self.columns_;
    const Index end = ceil_div(panel.rows, lanes);
    for (Index j = 0; j < panel.cols; ++j) {
      const Index first = j / lanes;
      N* const column = columns[j];
      for (Index v = 0; v < first; ++v) column[v] = N{};
      for (Index v = first; v < end; v += 2) {
        const Index next = min(v + 1, end - 1);
        N x = column[v], y = column[next];
        for (Index k = 0; k < j; ++k) {
          const N factor = lane_splat(columns[k][first], j % lanes);
          x -= inner(factor, columns[k][v]);
          y -= inner(factor, columns[k][next]);
        }
        column[v] = x;
        column[next] = y;
      }
      const Real square = real_part(self.element(j, j));
      if (square[0] <= 0) return false;
      const Real root = square_root(square);
      for (Index v = first; v < end; ++v) column[v] = column[v] / root;
      column[first] = with_diagonal(j, N{}, from_real<N>(root), column[first]);
    }
    return true;
  }

  // The column itself holds v meanwhile, from the eight rows that have the diagonal on.
  static void reflect(const ColumnPanel& panel, Index j, Byte* tau) {
    const PanelColumns self(panel);
    const Index first = round_down(j, max_linalg_lanes) / lanes, count = self.vectors_ - first;
    const Index diagonal = j / lanes - first;
    N* const v = self.columns_[j] + first;
    const N head = self.element(j, j);
    N above[max_linalg_lanes / lanes] = {};
    for (Index i = 0; i <= diagonal; ++i) {
      above[i] = v[i];
      v[i] = select(rows_of(first + i) > double(j), v[i], N{});
    }
    Real largest = largest_part(head);
    Mask has_tail{};
    for (Index i = 0; i < count; ++i) {
      largest = larger(largest, largest_part(v[i]));
      has_tail |= is_nonzero(v[i]);
    }
    const Real power = binade(largest_lane(largest)), scale = reciprocal_of_binade(power);
    const Real squares = sum_over<Real>(count, [&](Index i) { return squared(v[i] * scale); });
    const Reflector<N> reflector(head, any(has_tail) ? ~Mask{} : Mask{}, power, squares);
    for (Index i = diagonal; i < count; ++i) v[i] = v[i] * scale * reflector.tail_factor;
    v[diagonal] = with_diagonal(j, N{}, one<N>(), v[diagonal]);

    for (Index other = j + 1; other < panel.cols; ++other) {
      N* const x = self.columns_[other] + first;
      const N overlap = sum_over<N>(count, [&](Index i) { return inner(v[i], x[i]); });
      subtract_multiple(x, v, inner(reflector.tau, overlap), count);
    }
    for (Index i = 0; i < diagonal; ++i) v[i] = above[i];
    v[diagonal] = with_diagonal(j, above[diagonal], from_real<N>(reflector.beta), v[diagonal]);
    N factor = reflector.tau;
    for (int part = 0; part < parts<N>; ++part)
      write<double>(tau + part * sizeof(double), parts_of(&factor)[part][0]);
  }

 private:
  GEMMKIT_INLINE explicit PanelColumns(const ColumnPanel& panel)
      : columns_{reinterpret_cast<N*>(panel.scratch), panel_column_elements(panel.rows) / lanes},
        vectors_(round_up(panel.rows, max_linalg_lanes) / lanes) {}

  GEMMKIT_INLINE N element(Index row, Index col) const {
    return lane_splat(columns_[col][size_t(row) / lanes], size_t(row) % lanes);
  }

  // The vector that holds row j, from three.
  GEMMKIT_INLINE static N with_diagonal(Index j, N above, N diagonal, N below) {
    const Real rows = rows_of(j / lanes);
    return select(rows < double(j), above, select(rows == double(j), diagonal, below));
  }

  // The total in every lane. On every ISA it has eight partial sums, which are added in one order.
  template <class Sum, class Term>
  GEMMKIT_INLINE static Sum sum_over(Index count, Term term) {
    constexpr int ways = max_linalg_lanes / lanes;
    Sum sums[ways] = {};
    for (Index i = 0; i < count; i += ways) {
      GEMMKIT_UNROLL
      for (int way = 0; way < ways; ++way) sums[way] += term(i + way);
    }
    if constexpr (ways == 4)
      return lane_sum((sums[0] + sums[2]) + (sums[1] + sums[3]));
    else if constexpr (ways == 2)
      return lane_sum(sums[0] + sums[1]);
    else
      return lane_sum(sums[0]);
  }

  // The first row of the largest element from the diagonal down, or -1 if all are zero.
  GEMMKIT_INLINE Index find_pivot(Index j, Index rows) const {
    Real largest{}, place{}, row = rows_of(j / lanes);
    for (Index v = j / lanes; v < vectors_; ++v) {
      const Mask is_candidate = (row >= double(j)) & (row < double(rows));
      const Real size = select(is_candidate, pivot_size(columns_[j][v]), Real{});
      place = select(size > largest, row, place);
      largest = larger(largest, size);
      row += lanes;
    }
    const Real overall = largest_lane(largest);
    if (overall[0] == 0) return -1;
    return Index(-largest_lane(select(largest == overall, -place, splat(-infinity)))[0]);
  }

  // Rows are exchanged by whole vectors, since a load waits long for a narrower store.
  GEMMKIT_INLINE void eliminate_column(Index j, Index pivot_row, Index cols) const {
    const Index first = j / lanes, far = pivot_row / lanes;
    const Mask is_diagonal = rows_of(first) == double(j), is_below = rows_of(first) > double(j);
    const Mask is_far = rows_of(far) == double(pivot_row);
    const N* const factors = columns_[j];
    for (Index col = 0; col < cols; ++col) {
      N* const column = columns_[col];
      const N upper = element(pivot_row, col);
      column[far] = select(is_far, element(j, col), column[far]);
      const N top = select(is_diagonal, upper, column[first]);
      if (col < j) {
        column[first] = top;
      } else if (col == j) {
        const LaneDivisor<N> pivot(upper);
        column[first] = select(is_below, pivot.divide(select(is_below, top, N{})), top);
        for (Index v = first + 1; v < vectors_; ++v) column[v] = pivot.divide(column[v]);
      } else {
        column[first] = top - select(is_below, upper * select(is_below, factors[first], N{}), N{});
        subtract_multiple(column + first + 1, factors + first + 1, upper, vectors_ - first - 1);
      }
    }
  }

  const NumberLines<N> columns_;
  const Index vectors_;  // In a column, which is padded with zeros to a multiple of eight rows.
};

template <class N>
void write_determinant(const LaneGroup& group, double sign) {
  PivotProduct<N> product(splat(sign));
  const LaneMatrices& factors = group.operands[operand::a];
  for (Index i = 0; sign != 0 && i < group.shape.n; ++i) {
    const Byte* const element = factors.data[0] + i * (factors.row_stride + factors.col_stride);
    N pivot;
    for (int part = 0; part < parts<N>; ++part)
      parts_of(&pivot)[part] = splat(read<double>(element + part * sizeof(double)));
    product.multiply(pivot);
  }
  product.write(group);
}

}  // namespace
}  // namespace gemmkit::lanewise
