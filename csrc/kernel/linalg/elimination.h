// LU with partial pivoting, and Cholesky's factor, with one matrix in each lane.
#pragma once

#include "kernel/linalg/determinant.h"

namespace gemmkit::lanewise {
namespace {

// A NaN counts as the largest, so that it reaches the results and never passes for a zero.
template <class N>
GEMMKIT_INLINE Real pivot_size(N x) {
  return select(is_nan(x), splat(infinity), largest_part(x));
}

// Reduces the rows of [A | B] until A is upper triangular. Returns the sign of the permutation, or
// 0 where a pivot was zero; 1 then takes that pivot's place.
template <class N>
[[gnu::noinline]] Real eliminate(NumberLines<N> rows, Index n, Index length) {
  Real sign = splat(1);
  for (Index k = 0; k < n; ++k) {
    const Real here = splat(double(k));
    Real largest = pivot_size(rows[k][k]), pivot_row = here, row = here;
    for (Index i = k + 1; i < n; ++i) {
      const Real size = pivot_size(rows[i][k]);
      row += 1;
      pivot_row = select(size > largest, row, pivot_row);
      largest = larger(largest, size);
    }
    sign = select(pivot_row != here, -sign, sign);
    // Each lane has a pivot row of its own. Visit the rows or the lanes, whichever are fewer.
    const bool visits_rows = n - k <= lanes;
    for (Index visit = 0; visit < (visits_rows ? n - k - 1 : lanes); ++visit) {
      const Index i = visits_rows ? k + 1 + visit : Index(pivot_row[visit]);
      if (i == k) continue;
      const Mask moves = pivot_row == double(i);
      swap_where(moves, rows[k] + k, rows[i] + k, length - k);
      pivot_row = select(moves, here, pivot_row);
    }

    const Mask is_singular = largest == 0;
    sign = select(is_singular, Real{}, sign);
    rows[k][k] = select(is_singular, one<N>(), rows[k][k]);
    const LaneDivisor<N> pivot(rows[k][k]);
    for (Index i = k + 1; i < n; ++i)
      subtract_multiple(rows[i] + k + 1, rows[k] + k + 1, pivot.divide(rows[i][k]), length - k - 1);
  }
  return sign;
}

template <class N>
bool solve_group(const LaneGroup& group) {
  const Index n = group.shape.n, width = group.shape.width;
  const NumberLines<N> rows = LaneScratch(group.scratch).take<N>(n, n + width);
  const NumberLines<N> sides = rows.from(0, n);
  load(group.operands[operand::a], n, n, as_rows(rows));
  if (group.shape.operation == LinalgOperation::invert)
    set_identity(sides, n, n);
  else
    load(group.operands[operand::b], n, width, as_rows(sides));
  const Mask is_singular = eliminate(rows, n, n + width) == 0;
  for (Index i = n - 1; i >= 0; --i) {
    const LaneDivisor<N> pivot(rows[i][i]);
    for (Index j = 0; j < width; ++j) {
      N x = sides[i][j];
      for (Index k = n - 1; k > i; --k) x -= rows[i][k] * sides[k][j];
      sides[i][j] = pivot.divide(x);
    }
  }
  store(group.operands[operand::x], n, width, as_rows(sides), is_singular);
  return !any(is_singular);
}

template <class N>
bool determinant_group(const LaneGroup& group) {
  const Index n = group.shape.n;
  const NumberLines<N> rows = LaneScratch(group.scratch).take<N>(n, n);
  load(group.operands[operand::a], n, n, as_rows(rows));
  PivotProduct<N> product(eliminate(rows, n, n));
  for (Index i = 0; i < n; ++i) product.multiply(rows[i][i]);
  product.write(group);
  return true;
}

// A NaN is no failure: it spreads through the factor, as it does in NumPy's wheels.
template <class N>
bool cholesky_group(const LaneGroup& group) {
  const Index n = group.shape.n;
  const NumberLines<N> rows = LaneScratch(group.scratch).take<N>(n, n);
  load(group.operands[operand::a], n, n, as_rows(rows));
  Mask is_indefinite{};
  for (Index j = 0; j < n; ++j) {
    const N* const pivot_row = rows[j];
    Real square = real_part(pivot_row[j]);
    for (Index k = 0; k < j; ++k) square -= squared(pivot_row[k]);
    is_indefinite |= square <= 0;
    const Real root = square_root(square);
    rows[j][j] = from_real<N>(root);
    // Two rows at a time share the loads of the pivot's. An odd one is done twice.
    for (Index i = j + 1; i < n; i += 2) {
      N *const upper = rows[i], *const lower = rows[min(i + 1, n - 1)];
      N x = upper[j], y = lower[j];
      for (Index k = 0; k < j; ++k) {
        x -= inner(pivot_row[k], upper[k]);
        y -= inner(pivot_row[k], lower[k]);
      }
      upper[j] = x / root;
      lower[j] = y / root;
    }
    for (Index i = j + 1; i < n; ++i) rows[j][i] = N{};
  }
  store(group.operands[operand::x], n, n, as_rows(rows), is_indefinite);
  return !any(is_indefinite);
}

}  // namespace
}  // namespace gemmkit::lanewise
