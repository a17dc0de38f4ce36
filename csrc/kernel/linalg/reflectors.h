// Householder reflectors, I - tau v v^H, in LAPACK's conventions; and QR with one matrix in each
// lane. The first element of v is 1, and is not stored.
#pragma once

#include "kernel/linalg/transfer.h"

namespace gemmkit::lanewise {
namespace {

// The reflector whose adjoint takes (head, tail) to (beta, 0), where beta is real. The caller
// scales by a power of two that brings the largest element near 1, so that no square is lost.
template <class N>
struct Reflector {
  GEMMKIT_INLINE Reflector(N head, Mask has_tail, Real power, Real scaled_tail_squares) {
    Mask is_needed = has_tail;
    if constexpr (parts<N> == 2) is_needed |= is_nonzero(head.im);
    const N alpha = select(is_needed, head * reciprocal_of_binade(power), one<N>());
    const Real norm = square_root(squared(alpha) + scaled_tail_squares);
    const Real scaled_beta = -with_sign_of(norm, real_part(alpha));
    const N gap = alpha - from_real<N>(scaled_beta);
    beta = select(is_needed, scaled_beta * power, real_part(head));
    tau = select(is_needed, -gap / scaled_beta, N{});
    if constexpr (parts<N> == 1)
      tail_factor = 1 / gap;
    else
      tail_factor = conjugate(gap) / squared(gap);
  }

  Real beta;
  N tau;
  N tail_factor;  // From the scaled tail to v.
};

// Replaces x by beta and the rest of v. Returns tau.
template <class N>
[[gnu::noinline]] N make_reflector(N* x, Index step, Index length) {
  if (parts<N> == 1 && length == 1) return N{};
  Real largest = largest_part(x[0]), squares{};
  Mask has_tail{};
  for (Index i = 1; i < length; ++i) {
    largest = larger(largest, largest_part(x[i * step]));
    has_tail |= is_nonzero(x[i * step]);
  }
  const Real power = binade(largest), scale = reciprocal_of_binade(power);
  for (Index i = 1; i < length; ++i) squares += squared(x[i * step] * scale);
  const Reflector<N> reflector(x[0], has_tail, power, squares);
  for (Index i = 1; i < length; ++i) x[i * step] = x[i * step] * scale * reflector.tail_factor;
  x[0] = from_real<N>(reflector.beta);
  return reflector.tau;
}

// Vectors whose elements lie `along` apart, and which themselves lie `across` apart.
template <class N>
struct StridedVectors {
  N* data;
  Index along, across;
};

// Two vectors at a time share the loads of v. An odd one is done twice.
template <class N>
[[gnu::noinline]] void reflect(const N* v, Index step, Index length, const N& tau,
                               const StridedVectors<N>& vectors, Index count) {
  const Index along = vectors.along;
  for (Index j = 0; j < count; j += 2) {
    N* const x = vectors.data + j * vectors.across;
    N* const y = j + 1 < count ? x + vectors.across : x;
    const N x_head = x[0], y_head = y[0];
    N x_sum = x_head, y_sum = y_head;
    for (Index i = 1; i < length; ++i) {
      x_sum += inner(v[i * step], x[i * along]);
      y_sum += inner(v[i * step], y[i * along]);
    }
    x_sum = x_sum * tau;
    y_sum = y_sum * tau;
    x[0] = x_head - x_sum;
    y[0] = y_head - y_sum;
    for (Index i = 1; i < length; ++i) {
      const N element = v[i * step];
      const N new_x = x[i * along] - element * x_sum, new_y = y[i * along] - element * y_sum;
      x[i * along] = new_x;
      y[i * along] = new_y;
    }
  }
}

// Clears all but the first of `length` elements of the first vector, and reflects `count` more.
template <class N>
GEMMKIT_INLINE N annihilate(StridedVectors<N> vectors, Index length, Index count) {
  N* const v = vectors.data;
  const N tau = make_reflector(v, vectors.along, length);
  vectors.data += vectors.across;
  reflect(v, vectors.along, length, conjugate(tau), vectors, count);
  return tau;
}

// Multiplies `width` columns of the identity by `count` reflectors, of which the k-th starts at
// element k of the k-th of `stored`.
template <class N>
[[gnu::noinline]] void accumulate(const StridedVectors<N>& stored, const N* tau, Index count,
                                  NumberLines<N> columns, Index length, Index width) {
  for (Index k = count - 1; k >= 0; --k)
    reflect(stored.data + k * (stored.along + stored.across), stored.along, length - k, tau[k],
            {columns[k] + k, 1, columns.step}, width - k);
}

template <class N>
bool qr_group(const LaneGroup& group) {
  const LinalgOperation operation = group.shape.operation;
  const Index m = group.shape.m, n = group.shape.n, width = group.shape.width, steps = min(m, n);
  LaneScratch scratch(group.scratch);
  const NumberLines<N> columns = scratch.take<N>(n, m), q = scratch.take<N>(width, m);
  N* const tau = scratch.take<N>(steps);
  load(group.operands[operand::a], m, n, as_columns(columns));
  if (operation == LinalgOperation::form_q) {
    load(group.operands[operand::b], steps, 1, as_column(tau));
  } else {
    for (Index k = 0; k < steps; ++k)
      tau[k] = annihilate<N>({columns[k] + k, 1, columns.step}, m - k, n - k - 1);
  }
  if (width > 0) {
    set_identity(q, width, m);
    accumulate<N>({columns.data, 1, columns.step}, tau, steps, q, m, width);
    store(group.operands[operand::x], m, width, as_columns(q));
  }
  if (operation == LinalgOperation::reflectors) {
    store(group.operands[operand::x], m, n, as_columns(columns));
    store(group.operands[operand::y], steps, 1, as_column(tau));
  } else if (operation == LinalgOperation::qr) {
    for (Index j = 0; j < steps; ++j)
      for (Index i = j + 1; i < m; ++i) columns[j][i] = N{};
    store(group.operands[operand::y], max(steps, width), n, as_columns(columns));
  }
  return true;
}

}  // namespace
}  // namespace gemmkit::lanewise
