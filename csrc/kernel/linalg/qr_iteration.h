// The implicit QR iterations that make a real tridiagonal or bidiagonal matrix diagonal. In each
// sweep every lane works on the lowest block that it has left; outside that it changes nothing.
//
// d is the diagonal and e lies beside it. The caller has scaled them well below the square root of
// the largest number.
#pragma once

#include "kernel/linalg/numbers.h"

namespace gemmkit::lanewise {
namespace {

// Takes (f, g) to (radius, 0).
struct Rotation {
  GEMMKIT_INLINE Rotation(Real f, Real g) {
    Real squares = f * f + g * g, unscale = splat(1);
    if (const Mask is_tiny = squares < 0x1p-900; any(is_tiny)) [[unlikely]] {
      const Mask is_zero = (f == 0) & (g == 0);
      const Real scale = select(is_tiny, splat(0x1p600), splat(1));
      unscale = select(is_zero, Real{}, reciprocal_of_binade(scale));
      f = select(is_zero, splat(1), f * scale);
      g *= scale;
      squares = f * f + g * g;
    }
    const Real root = square_root(squares);
    cosine = f / root;
    sine = g / root;
    radius = root * unscale;
  }
  // The identity where it is not `active`.
  GEMMKIT_INLINE Rotation(Mask active, Real f, Real g)
      : Rotation(select(active, f, splat(1)), select(active, g, Real{})) {}

  Real cosine, sine, radius;
};

// The vectors that belong to the elements of d. A complex one is twice as many real numbers.
struct Basis {
  Real* data = nullptr;
  Index step = 0, length = 0;

  Basis() = default;
  template <class N>
  GEMMKIT_INLINE Basis(NumberLines<N> lines, Index elements)
      : data(parts_of(lines.data)), step(lines.step * parts<N>), length(elements * parts<N>) {}

  // Even the identity can change the sign of a zero, which `fix_phase` then takes away.
  GEMMKIT_INLINE void rotate(Index i, const Rotation& rotation) const {
    Real *const first = data + i * step, *const second = first + step;
    for (Index k = 0; k < length; ++k) {
      const Real x = first[k], y = second[k];
      first[k] = rotation.cosine * x + rotation.sine * y;
      second[k] = rotation.cosine * y - rotation.sine * x;
    }
  }
  GEMMKIT_INLINE void exchange(Mask mask, Index i, Index j) const {
    swap_where(mask, data + i * step, data + j * step, length);
  }
};

// The lowest run of e without a zero, from e[first] to e[last], found from the top down.
struct UnreducedBlock {
  // Returns where a run starts at i.
  GEMMKIT_INLINE Mask visit(const Real* d, const Real* e, Index i) {
    const Real here = splat(double(i));
    const Mask is_coupled = e[i] != 0, starts = is_coupled & (last != here - 1);
    first = select(starts, here, first);
    top = select(starts, d[i], top);
    last = select(is_coupled, here, last);
    above = select(is_coupled, d[i], above);
    coupling = select(is_coupled, e[i], coupling);
    bottom = select(is_coupled, d[i + 1], bottom);
    return starts;
  }
  GEMMKIT_INLINE Mask exists() const { return last >= 0; }
  GEMMKIT_INLINE Mask holds(Real i) const { return (first <= i) & (i <= last); }

  Real first{}, last = splat(-2);
  Real top = splat(1);                          // Its first element of d.
  Real above{}, coupling = splat(1), bottom{};  // Its last 2 x 2 block.
};

// Counts each lane's sweeps since it last found a value.
class SweepCounter {
 public:
  GEMMKIT_INLINE void count(const UnreducedBlock& block) {
    sweeps_ = select(block.last == last_, sweeps_ + 1, Real{});
    last_ = block.last;
  }
  GEMMKIT_INLINE Mask exceeds(double sweeps) const { return sweeps_ > sweeps; }

 private:
  Real sweeps_{}, last_{};
};

GEMMKIT_INLINE Real largest_of_band(const Real* d, const Real* e, Index n) {
  Real largest = absolute(d[n - 1]);
  for (Index i = 0; i < n - 1; ++i)
    largest = larger(largest, larger(absolute(d[i]), absolute(e[i])));
  return largest;
}

// How much of e some lane has yet to clear.
GEMMKIT_INLINE Index coupled_length(const Real* e, Index length) {
  while (length > 0 && !any(e[length - 1] != 0)) --length;
  return length;
}

GEMMKIT_INLINE void sweep_tridiagonal(Real* d, Real* e, Index length, const UnreducedBlock& block,
                                      const Basis& basis) {
  // Wilkinson's shift: the eigenvalue of the last 2 x 2 block that is nearer to its corner.
  const Real half_gap = (block.above - block.bottom) * 0.5;
  const Real spread = with_sign_of(Rotation(half_gap, block.coupling).radius, half_gap);
  const Real shift = block.bottom - block.coupling * (block.coupling / (half_gap + spread));
  Real g = block.top - shift, cosine = splat(1), sine = splat(1), moved{};
  for (Index i = 0; i < length; ++i) {
    const Real here = splat(double(i));
    const Mask active = block.holds(here), is_last = here == block.last;
    const Real b = cosine * e[i], diagonal = d[i] - moved;
    const Rotation rotation(active, g, sine * e[i]);
    if (i > 0) e[i - 1] = select(active & (here != block.first), rotation.radius, e[i - 1]);
    const Real r = (d[i + 1] - diagonal) * rotation.sine + (b + b) * rotation.cosine;
    cosine = rotation.cosine;
    sine = select(active, rotation.sine, sine);
    moved = select(active, rotation.sine * r, moved);
    g = select(active, rotation.cosine * r - b, g);
    d[i] = select(active, diagonal + moved, d[i]);
    d[i + 1] = select(is_last, d[i + 1] - moved, d[i + 1]);
    e[i] = select(is_last, g, e[i]);
    basis.rotate(i, rotation);
  }
}

// Returns the lanes that did not converge.
[[gnu::noinline]] Mask diagonalize_tridiagonal(Real* d, Real* e, Index n, const Basis basis) {
  // A graded matrix keeps its small eigenvalues if the sweeps run towards its small end.
  if (const Mask rises = absolute(d[n - 1]) > absolute(d[0]); n > 2 && any(rises)) {
    for (Index i = 0; i < n / 2; ++i) {
      swap_where(rises, d + i, d + n - 1 - i, 1);
      swap_where(rises, e + i, e + n - 2 - i, 2 * i < n - 2);
      basis.exchange(rises, i, n - 1 - i);
    }
  }
  const Real noise = squared(epsilon * largest_of_band(d, e, n));
  SweepCounter counter;
  for (Index length = n - 1, sweeps_left = 30 * n;; --sweeps_left) {
    // An element is negligible beside its neighbours or, if that takes long, beside the matrix.
    const Real floor = select(counter.exceeds(12), noise, splat(0x1p-1022));
    UnreducedBlock block;
    for (Index i = 0; i < length; ++i) {
      const Real bound = epsilon * epsilon / 4 * absolute(d[i] * d[i + 1]) + floor;
      e[i] = select(squared(e[i]) <= bound, Real{}, e[i]);
      block.visit(d, e, i);
    }
    length = coupled_length(e, length);
    if (length == 0 || sweeps_left == 0) return block.exists();
    counter.count(block);
    sweep_tridiagonal(d, e, length, block, basis);
  }
}

// Where it `is_unshifted` this is Demmel and Kahan's sweep, which subtracts nothing. It keeps the
// relative accuracy of small singular values, and moves a zero on the diagonal to the end.
GEMMKIT_INLINE void sweep_bidiagonal(Real* d, Real* e, Index length, const UnreducedBlock& block,
                                     Mask is_unshifted, const Basis& left, const Basis& right) {
  // The shift is the smaller singular value of the last 2 x 2 block.
  const Real above = absolute(block.above), bottom = absolute(block.bottom);
  const Real twice_larger = Rotation(above + bottom, block.coupling).radius +
                            Rotation(above - bottom, block.coupling).radius;
  const Real shift = (above + above) * (bottom / twice_larger);
  const Real top = select(is_unshifted, splat(1), block.top);
  const Real shifted_top = (absolute(top) - shift) * (with_sign_of(splat(1), top) + shift / top);
  Real f = select(is_unshifted, block.top, shifted_top), cosine = splat(1), sine = splat(1);
  for (Index i = 0; i < length; ++i) {
    const Real here = splat(double(i));
    const Mask active = block.holds(here);
    const Real beside = cosine * e[i];
    const Rotation columns(active, f, select(is_unshifted, e[i], sine * e[i]));
    const Real cleared = select(is_unshifted, sine * columns.radius, columns.radius);
    if (i > 0) e[i - 1] = select(active & (here != block.first), cleared, e[i - 1]);
    const Real diagonal = select(is_unshifted, cosine * columns.radius,
                                 columns.cosine * d[i] + columns.sine * beside);
    const Real upper = select(is_unshifted, Real{}, columns.cosine * beside - columns.sine * d[i]);
    const Real next = columns.cosine * d[i + 1];

    const Rotation rows(active, diagonal, columns.sine * d[i + 1]);
    const Real new_upper = rows.cosine * upper + rows.sine * next;
    d[i] = select(active, rows.radius, d[i]);
    d[i + 1] = select(active, rows.cosine * next - rows.sine * upper, d[i + 1]);
    e[i] = select(here == block.last, new_upper, e[i]);
    f = select(active, select(is_unshifted, next, new_upper), f);
    cosine = rows.cosine;
    sine = select(active, rows.sine, sine);
    right.rotate(i, columns);
    left.rotate(i, rows);
  }
}

// For an upper bidiagonal matrix. Returns the lanes that did not converge.
[[gnu::noinline]] Mask diagonalize_bidiagonal(Real* d, Real* e, Index n, const Basis left,
                                              const Basis right) {
  SweepCounter counter;
  for (Index length = n - 1, sweeps_left = 100 * n;; --sweeps_left) {
    // Within a tight cluster the shifts are no more exact than e is small.
    const Real tolerance = select(counter.exceeds(12), splat(16 * epsilon), splat(2 * epsilon));
    UnreducedBlock block;
    // `estimate` follows the smallest singular value of the rows so far, as in LAPACK's bdsqr.
    Real estimate = absolute(d[0]), smallest = splat(1), largest = splat(1);
    for (Index i = 0; i < length; ++i) {
      const Real size = absolute(e[i]), below = absolute(d[i + 1]);
      const Real neighbour = larger(estimate, select(e[i + 1] == 0, below, Real{}));
      const Mask is_kept = size > tolerance * neighbour + 0x1p-1000;
      e[i] = select(is_kept, e[i], Real{});
      const Mask starts = block.visit(d, e, i);
      smallest = select(starts, estimate, smallest);
      largest = select(starts, estimate, largest);
      estimate = select(is_kept, below * (estimate / (estimate + size + 0x1p-1022)), below);
      smallest = select(is_kept, smaller(smallest, estimate), smallest);
      largest = select(is_kept, larger(largest, larger(size, below)), largest);
    }
    length = coupled_length(e, length);
    if (length == 0 || sweeps_left == 0) return block.exists();
    counter.count(block);
    sweep_bidiagonal(d, e, length, block, smallest * double(100 * n) <= largest, left, right);
  }
}

// Batcher's merge exchange, whose comparisons are the same for every lane. Equal values stay.
[[gnu::noinline]] void sort_values(Real* d, Index n, bool descends, const Basis first,
                                   const Basis second) {
  Index half = 1;
  while (2 * half < n) half *= 2;
  for (Index bit = half; bit > 0; bit /= 2) {
    Index distance = bit, wanted = 0;
    for (Index span = half; span >= bit; span /= 2) {
      for (Index i = 0, j = distance; j < n; ++i, ++j) {
        if ((i & bit) != wanted) continue;
        const Mask is_reversed = descends ? d[i] < d[j] : d[j] < d[i];
        swap_where(is_reversed, d + i, d + j, 1);
        first.exchange(is_reversed, i, j);
        second.exchange(is_reversed, i, j);
      }
      distance = span - bit;
      wanted = bit;
    }
  }
}

}  // namespace
}  // namespace gemmkit::lanewise
