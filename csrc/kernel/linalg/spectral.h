// Hermitian eigenproblems and singular values, with one matrix in each lane: reflectors reduce the
// matrix to a real band, and QR iterations finish.
#pragma once

#include "kernel/linalg/qr_iteration.h"
#include "kernel/linalg/reflectors.h"

namespace gemmkit::lanewise {
namespace {

// Scales a matrix by a power of two, until its largest element is near 2^400. Then no product of
// two overflows, and most of the range is left for small ones. One that is not finite becomes zero.
struct RangeScaling {
  [[gnu::noinline]] RangeScaling(const Basis lines, Index count) {
    Real largest{};
    for (Index line = 0; line < count; ++line)
      for (Index i = 0; i < lines.length; ++i) {
        const Real x = lines.data[line * lines.step + i];
        largest = larger(largest, absolute(x));
        has_nan |= is_nan(x);
      }
    is_spoiled = has_nan | (largest == infinity);
    unscale = larger(binade(largest), splat(0x1p-600)) * 0x1p-400;
    const Real scale = reciprocal_of_binade(unscale);
    for (Index line = 0; line < count; ++line)
      for (Index i = 0; i < lines.length; ++i) {
        Real& x = lines.data[line * lines.step + i];
        x = select(is_spoiled, Real{}, x * scale);
      }
  }

  Real unscale;
  Mask has_nan{}, is_spoiled;
};

// Adding zero leaves no -0.
template <class N>
GEMMKIT_INLINE void turn(N* vector, Index length, N phase) {
  for (Index i = 0; i < length; ++i) vector[i] = vector[i] * phase + N{};
}

// Makes the first of a unit vector's largest elements real and positive, and returns the factor
// that did so. Sizes within a millionth count as equal, or rounding would choose among equal ones.
template <class N>
[[gnu::noinline]] N fix_phase(N* vector, Index length) {
  Real largest{};
  for (Index i = 0; i < length; ++i) largest = larger(largest, squared(vector[i]));
  const Real bound = largest * (1 - 2e-6);
  N leader = one<N>();
  Real place{};
  for (Index i = length - 1; i >= 0; --i) {
    const Mask leads = squared(vector[i]) >= bound;
    leader = select(leads, vector[i], leader);
    place = select(leads, splat(double(i)), place);
  }
  N phase;
  if constexpr (parts<N> == 1)
    phase = with_sign_of(splat(1), leader);
  else
    phase = conjugate(leader) / square_root(squared(leader));
  turn(vector, length, phase);
  if constexpr (parts<N> == 2)
    for (Index i = 0; i < length; ++i)
      vector[i].im = select(place == double(i), Real{}, vector[i].im);
  return phase;
}

// A = H^H A H on the lower triangle, as A - v w^H - w v^H. Here v has its leading 1.
template <class N>
GEMMKIT_INLINE void reflect_hermitian(NumberLines<N> columns, Index n, const N* v, N tau, N* w) {
  for (Index i = 0; i < n; ++i) w[i] = N{};
  for (Index j = 0; j < n; ++j) {
    const N *const column = columns[j], factor = v[j];
    N sum = factor * real_part(column[j]);
    for (Index i = j + 1; i < n; ++i) {
      sum += inner(column[i], v[i]);
      w[i] += column[i] * factor;
    }
    w[j] = (w[j] + sum) * tau;
  }
  N overlap{};
  for (Index i = 0; i < n; ++i) overlap += inner(w[i], v[i]);
  subtract_multiple(w, v, overlap * tau * splat(0.5), n);
  for (Index j = 0; j < n; ++j) {
    const N v_j = v[j], w_j = w[j];
    for (Index i = j; i < n; ++i) columns[j][i] -= inner(w_j, v[i]) + inner(v_j, w[i]);
  }
}

// Up to 2 x 2 LAPACK does not iterate, so NumPy reports no failure for a NaN.
template <class N>
bool eigh_group(const LaneGroup& group) {
  const Index n = group.shape.n, width = group.shape.width;
  LaneScratch scratch(group.scratch);
  const NumberLines<N> columns = scratch.take<N>(n, n), vectors = scratch.take<N>(n, n);
  N *const tau = scratch.take<N>(n), *const w = scratch.take<N>(n);
  Real *const d = scratch.take<Real>(n), *const e = scratch.take<Real>(n);
  load(group.operands[operand::a], n, n, as_columns(columns));
  for (Index j = 0; j < n; ++j) {
    for (Index i = 0; i < j; ++i) columns[j][i] = N{};
    for (Index i = j + 1; group.shape.conj && i < n; ++i) columns[j][i] = conjugate(columns[j][i]);
    columns[j][j] = from_real<N>(real_part(columns[j][j]));
  }
  const RangeScaling scaling({columns, n}, n);

  for (Index k = 0; k < n - 1; ++k) {
    N* const v = columns[k] + k + 1;
    tau[k] = make_reflector(v, 1, n - k - 1);
    e[k] = real_part(v[0]);
    v[0] = one<N>();
    if (k < n - 2) reflect_hermitian(columns.from(k + 1, k + 1), n - k - 1, v, tau[k], w);
  }
  for (Index k = 0; k < n; ++k) d[k] = real_part(columns[k][k]);
  if (width > 0) {
    set_identity(vectors, n, n);
    accumulate<N>({columns[0] + 1, 1, columns.step}, tau, n - 1, vectors.from(1, 1), n - 1, n - 1);
  }

  const Basis basis(vectors, width);
  const Mask is_stuck = diagonalize_tridiagonal(d, e, n, basis);
  const Mask is_spoiled = is_stuck | scaling.is_spoiled;
  sort_values(d, n, false, basis, {});
  for (Index k = 0; k < n; ++k) d[k] = d[k] * scaling.unscale + 0;
  store(group.operands[operand::x], n, 1, as_column(d), is_spoiled);
  if (width > 0) {
    for (Index k = 0; k < n; ++k) fix_phase(vectors[k], n);
    store(group.operands[operand::y], n, n, as_columns(vectors), is_spoiled);
  }
  return !any(n > 2 ? is_stuck | scaling.has_nan : is_stuck);
}

// A wide matrix is factored as its transpose. Either way the tall one is left * d * right^T, so the
// vectors of one side are the columns of U, and those of the other the rows of V^H.
template <class N>
bool svd_group(const LaneGroup& group) {
  const LinalgShape& shape = group.shape;
  const bool is_wide = shape.m < shape.n;
  const Index m = shape.long_side(), n = min(shape.m, shape.n), width = shape.width;
  LaneScratch scratch(group.scratch);
  const NumberLines<N> columns = scratch.take<N>(n, m);
  const NumberLines<N> left = scratch.take<N>(width, m), right = scratch.take<N>(n, n);
  N *const left_tau = scratch.take<N>(n), *const right_tau = scratch.take<N>(n);
  Real *const d = scratch.take<Real>(n), *const e = scratch.take<Real>(n);
  load(group.operands[operand::a], shape.m, shape.n,
       is_wide ? as_rows(columns) : as_columns(columns));
  const RangeScaling scaling({columns, m}, n);

  e[n - 1] = Real{};
  for (Index k = 0; k < n; ++k) {
    left_tau[k] = annihilate<N>({columns[k] + k, 1, columns.step}, m - k, n - k - 1);
    d[k] = real_part(columns[k][k]);
    if (k == n - 1) break;
    right_tau[k] = annihilate<N>({columns[k + 1] + k, columns.step, 1}, n - k - 1, m - k - 1);
    e[k] = real_part(columns[k + 1][k]);
  }
  if (width > 0) {
    set_identity(left, width, m);
    set_identity(right, n, n);
    accumulate<N>({columns[0], 1, columns.step}, left_tau, n, left, m, width);
    accumulate<N>({columns[1], columns.step, 1}, right_tau, n - 1, right.from(1, 1), n - 1, n - 1);
  }

  const Basis left_basis(left, width > 0 ? m : 0), right_basis(right, width > 0 ? n : 0);
  const Mask is_stuck = diagonalize_bidiagonal(d, e, n, left_basis, right_basis);
  const Mask is_spoiled = is_stuck | scaling.is_spoiled;
  for (Index k = 0; k < n; ++k) {
    if (width > 0) turn(right[k], n, from_real<N>(select(d[k] < 0, splat(-1), splat(1))));
    d[k] = absolute(d[k]);
  }
  sort_values(d, n, true, left_basis, right_basis);
  for (Index k = 0; k < n; ++k) d[k] *= scaling.unscale;
  store(group.operands[operand::y], n, 1, as_column(d), is_spoiled);
  if (width > 0) {
    const NumberLines<N> u = is_wide ? right : left, v = is_wide ? left : right;
    for (Index k = 0; k < n; ++k) turn(v[k], shape.n, conjugate(fix_phase(u[k], shape.m)));
    for (Index k = n; k < width; ++k) fix_phase(left[k], m);
    store(group.operands[operand::x], shape.m, is_wide ? n : width, as_columns(u), is_spoiled);
    store(group.operands[operand::z], is_wide ? width : n, shape.n, as_rows(v), is_spoiled);
  }
  return !any(is_stuck | scaling.has_nan);
}

}  // namespace
}  // namespace gemmkit::lanewise
