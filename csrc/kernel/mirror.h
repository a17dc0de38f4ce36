// Writes out a symmetric or Hermitian square of which one triangle is stored.
#pragma once

#include "core/blas_kernels.h"
#include "kernel/transpose.h"
#include "kernel/update.h"

namespace gemmkit {

template <class Isa, class T, int Parts>
class MirrorKernel {
  static constexpr int size = Parts * sizeof(T);
  using S = Simd<Isa, If<size == 4, float, double>>;  // A copy moves bits only.
  using Vector = typename S::Vector;
  static constexpr int lanes = size == 16 ? 1 : S::lanes;

 public:
  // By squares of vectors, each of which is stored as it is and transposed. Those on the diagonal
  // and at the edge go by elements, so that nothing else is read.
  static void kernel(const MirrorRun& shared_run) {
    const MirrorRun run = shared_run;  // So that a store cannot be taken to change it.
    const bool by_rows = run.lower.col_stride == size;
    const bool by_cols = run.lower.row_stride == size;
    if (lanes == 1 || !(by_rows || by_cols)) return copy_elements(run, 0, run.size, 0);
    const Index whole = round_down(run.size, lanes);
    for (Index line = 0; line < whole; line += lanes) {
      copy_elements(run, line, line + lanes, line);
      if constexpr (lanes > 1) {
        const Index stride = by_rows ? run.lower.row_stride : run.lower.col_stride;
        for (Index at = by_rows ? 0 : line + lanes; at < (by_rows ? line : whole); at += lanes)
          copy_square(run, stride, line, at, by_rows ? run.conj_lower : run.conj_upper,
                      by_rows ? run.conj_upper : run.conj_lower);
      }
    }
    copy_elements(run, whole, run.size, 0);
  }

 private:
  GEMMKIT_INLINE static Vector conjugated(Vector v, bool conj) {
    if constexpr (Parts == 2) {
      using Floats = Simd<Isa, T>;
      const auto signs = splat_pair<Floats>(0, conj ? -0.0 : 0.0);
      return Vector(typename S::Bits(v) ^ typename S::Bits(signs));
    }
    return v;
  }

  // The source is `lanes` contiguous lines, `stride` apart, from `line` on and from their element
  // `at` on.
  GEMMKIT_INLINE static void copy_square(const MirrorRun& run, Index stride, Index line, Index at,
                                         bool conj_straight, bool conj_turned) {
    Vector square[lanes];
    const Byte* from = run.lower.data + line * stride + at * size;
    Byte* to = run.whole + line * run.whole_row + at * size;
    GEMMKIT_UNROLL
    for (int i = 0; i < lanes; ++i, from += stride, to += run.whole_row) {
      square[i] = S::load(from);
      S::store(to, conjugated(square[i], conj_straight));
    }
    transpose<S>(square);
    to = run.whole + at * run.whole_row + line * size;
    GEMMKIT_UNROLL
    for (int i = 0; i < lanes; ++i, to += run.whole_row)
      S::store(to, conjugated(square[i], conj_turned));
  }

  // The triangle's rows from `top` to `end`, from column `left` on.
  GEMMKIT_INLINE static void copy_elements(const MirrorRun& run, Index top, Index end, Index left) {
    const auto put = [](Byte* to, const Byte* from, bool conj) GEMMKIT_INLINE_LAMBDA {
      write(to, read<T>(from));
      if constexpr (Parts == 2) {
        const T imag = read<T>(from + sizeof(T));
        write(to + sizeof(T), conj ? -imag : imag);
      }
    };
    for (Index i = top; i < end; ++i) {
      for (Index j = left; j <= i; ++j) {
        put(run.whole + j * run.whole_row + i * size, run.lower.at(i, j), run.conj_upper);
        put(run.whole + i * run.whole_row + j * size, run.lower.at(i, j), run.conj_lower);
      }
    }
  }
};

}  // namespace gemmkit
