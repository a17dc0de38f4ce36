// A symmetric matrix times a vector, in one pass over its stored triangle: each element serves its
// own row and, mirrored, its column's. Lanes are those of 64 bytes on every ISA, and so are the
// bits.
#pragma once

#include "core/blas_kernels.h"
#include "kernel/update.h"

namespace gemmkit {

template <class S, int Parts>
class SymmetricColumns {
  using T = typename S::Scalar;
  using Vector = typename S::Vector;
  static constexpr int bytes = sizeof(Vector), vectors = widest_vector / bytes;
  static constexpr Index size = Parts * sizeof(T), group = 4 / Parts;

 public:
  static void kernel(const SymmetricRun& shared_run) {
    const SymmetricRun run = shared_run;  // So that a store cannot be taken to change it.
    for (Index first = run.first; first < run.end; first += group) {
      const Index end = min(first + group, run.end);
      const Index top = run.is_lower ? end : 0, bottom = run.is_lower ? run.size : first;
      add_square(run, first, end);
      if (end - first == group)
        add_columns<group>(run, first, top, bottom);
      else
        for (Index col = first; col < end; ++col) add_columns<1>(run, col, top, bottom);
    }
  }

 private:
  GEMMKIT_INLINE static T part_at(const Byte* p, int part) { return read<T>(p + part * sizeof(T)); }
  GEMMKIT_INLINE static T multiply_add(T a, T b, T c) {
    return S::multiply_add(S::splat(a), S::splat(b), S::splat(c))[0];
  }

  GEMMKIT_INLINE static void add_square(const SymmetricRun& run, Index first, Index end) {
    for (Index i = first; i < end; ++i) {
      Byte* const y = run.y + i * size;
      T real = part_at(y, 0), imag = part_at(y, Parts - 1);
      for (Index j = first; j < end; ++j) {
        const bool is_stored = (i > j) == run.is_lower;
        const Byte* a = run.a + (is_stored ? i * size + j * run.a_col : j * size + i * run.a_col);
        const Byte* x = run.x + j * size;
        real = multiply_add(part_at(a, 0), part_at(x, 0), real);
        if constexpr (Parts == 2) {
          const T a_imag = i == j ? 0 : is_stored == run.conj ? -part_at(a, 1) : part_at(a, 1);
          real = multiply_add(a_imag, -part_at(x, 1), real);
          imag = multiply_add(a_imag, part_at(x, 0), imag);
          imag = multiply_add(part_at(a, 0), part_at(x, 1), imag);
        }
      }
      write(y, real);
      if constexpr (Parts == 2) write(y + sizeof(T), imag);
    }
  }

  template <int Cols>
  GEMMKIT_INLINE static void add_columns(const SymmetricRun& run, Index first, Index top,
                                         Index bottom) {
    Vector dots[Cols][Parts][vectors] = {}, factors[Cols][Parts];
    const Byte* columns[Cols];
    GEMMKIT_UNROLL
    for (int j = 0; j < Cols; ++j) {
      const Byte* x = run.x + (first + j) * size;
      columns[j] = run.a + (first + j) * run.a_col;
      factors[j][0] = S::splat(part_at(x, 0));
      if constexpr (Parts == 2) factors[j][1] = splat_pair<S>(-part_at(x, 1), part_at(x, 1));
    }
    const Vector signs = splat_pair<S>(1, run.conj ? -1 : 1);
    const auto add = [&](Index offset, int v, int count, auto load) GEMMKIT_INLINE_LAMBDA {
      const Vector x = load(run.x + offset);
      Vector y = load(run.y + offset);
      GEMMKIT_UNROLL
      for (int j = 0; j < Cols; ++j) {
        Vector a = load(columns[j] + offset);
        if constexpr (Parts == 2) a *= signs;
        GEMMKIT_UNROLL
        for (int part = 0; part < Parts; ++part) {
          const Vector turned = part ? swap_pairs<S>(a) : a;
          y = S::multiply_add(turned, factors[j][part], y);
          dots[j][part][v] = S::multiply_add(turned, x, dots[j][part][v]);
        }
      }
      S::store(run.y + offset, y, count);
    };
    Index offset = top * size;
    for (; offset + widest_vector <= bottom * size; offset += widest_vector) {
      GEMMKIT_UNROLL
      for (int v = 0; v < vectors; ++v)
        add(offset + v * bytes, v, S::lanes,
            [](const Byte* p) GEMMKIT_INLINE_LAMBDA { return S::load(p); });
    }
    GEMMKIT_UNROLL
    for (int v = 0; v < vectors; ++v, offset += bytes) {
      const int count = int(min<Index>((bottom * size - offset) / Index{sizeof(T)}, S::lanes));
      if (count > 0)
        add(offset, v, count, [count](const Byte* p) GEMMKIT_INLINE_LAMBDA {
          return S::template load<T, true>(p, count);
        });
    }
    GEMMKIT_UNROLL
    for (int n = 0; n < Cols * Parts; ++n) {
      Vector(&sums)[vectors] = dots[n / Parts][n % Parts];
      GEMMKIT_UNROLL
      for (int half = vectors / 2; half > 0; half /= 2) {
        GEMMKIT_UNROLL
        for (int v = 0; v < half; ++v) sums[v] += sums[v + half];
      }
      if (n % Parts) sums[0] *= splat_pair<S>(-1, 1);  // The mirror image is conjugated.
      // Adding 0 hides which lanes had seen a padding zero.
      Byte* const y = run.y + first * size + n * sizeof(T);
      write(y, read<T>(y) + (add_lanes<S>(sums[0])[0] + 0));
    }
  }
};

}  // namespace gemmkit
