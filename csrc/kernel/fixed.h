// Products of a Size x Size A and a Size x Cols B along a stack, fully unrolled.
#pragma once

#include "kernel/tile.h"

namespace gemmkit {

// The shortest vectors that hold a row. Lanes that are masked off still cost time where they reach
// into another cache line.
template <class S, int Bytes>
using SimdForRow =
    If<(2 * Bytes > S::Isa::bytes || S::Isa::bytes == 16), S,
       Simd<NarrowedIsa<typename S::Isa, Bytes <= 16 ? 16 : 32>, typename S::Scalar>>;

template <int Bytes, int ForWriting>
GEMMKIT_INLINE void prefetch_lines(const Byte* p) {
  Portable<16>::pin(p);
  GEMMKIT_UNROLL
  for (int line = 0; line < Bytes; line += cache_line) __builtin_prefetch(p + line, ForWriting);
}

template <class F, int Size, int Cols>
void multiply_fixed(const TileRun& shared_run, const Output& shared_output) {
  constexpr int vector_cols = F::S::lanes / F::parts, vectors = ceil_div(Cols, vector_cols);
  constexpr int tail = (Cols - (vectors - 1) * vector_cols) * F::parts;
  constexpr int max_rows = max(1, F::S::Isa::registers / 2 / (vectors * F::parts));
  constexpr int rows = Size <= max_rows                        ? Size
                       : Size % 2 == 0 && Size / 2 <= max_rows ? Size / 2
                                                               : 1;
  constexpr int a_bytes = Size * Size * F::rhs_bits / 8, c_bytes = a_bytes / Size * Cols;
  // Masked loads do not train AMD's prefetchers. A page ahead also hides the misses of the TLB.
  constexpr Index ahead = ceil_div(4096, a_bytes);
  // Copies, so that a store to C cannot be taken to change them.
  const TileRun run = shared_run;
  const Output output = shared_output;
  GEMMKIT_ASSERT(!output.finish && run.steps == Size && run.cols == Cols);
  const bool is_unscaled = output.is_unscaled();
  const Byte *a = run.a, *b = run.b;
  Byte* c = output.to.at(run.row, run.col);
  for (Index left = run.count; left > 0;
       --left, a += run.a_next, b += run.b_next, c += run.c_next) {
    if (left > ahead) {
      prefetch_lines<a_bytes, 0>(a + ahead * run.a_next);
      prefetch_lines<c_bytes, 0>(b + ahead * run.b_next);
      prefetch_lines<c_bytes, 1>(c + ahead * run.c_next);
    }
#pragma GCC unroll 1
    for (int i = 0; i < Size; i += rows) {
      Tile<F, rows, vectors> tile;
      tile.clear();
      // Pinned, or the compiler would keep every address of a product in a variable of its own.
      const Byte *column = a + i * run.a_row, *rhs = b;
      GEMMKIT_UNROLL
      for (int k = 0; k < Size; ++k, column += run.a_step, rhs += run.b_step) {
        F::S::Isa::pin(column);
        F::S::Isa::pin(rhs);
        tile.template step<tail != F::S::lanes>(F{}, rows_from(column, run.a_row), rhs, {tail});
      }
      tile.collapse(run, i, 0);
      const Byte* to = c + i * output.to.row_stride;
      F::S::Isa::pin(to);
      if (is_unscaled) [[likely]]
        tile.store_unscaled(const_cast<Byte*>(to), output.to.row_stride, {tail});
      else
        tile.store(output, const_cast<Byte*>(to), {tail});
    }
  }
}

template <template <class...> class FamilyOver, class S, int Largest>
constexpr void add_fixed_sizes(FamilyKernels& kernels) {
  constexpr int element = FamilyOver<S>::rhs_bits / 8;
  for_each_size<Largest - 1>([&]<int Less> {
    constexpr int size = Less + 1;
    kernels.fixed[size][0] = multiply_fixed<FamilyOver<SimdForRow<S, size * element>>, size, size>;
    kernels.fixed[size][1] = multiply_fixed<FamilyOver<SimdForRow<S, element>>, size, 1>;
  });
}

}  // namespace gemmkit
