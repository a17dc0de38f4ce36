// kernel/stream.h for 8-bit operands: the rows of B are interleaved in registers, and never packed.
#pragma once

#include "core/kernel_table.h"
#include "simd/shuffles.h"

namespace gemmkit {

// Interleaving works within 16-byte blocks. That leaves the columns of each vector of bytes out of
// order, and their sums stay so until the end. Row `Rows` of the sums is that of B's own columns.
template <class F, int Rows>
class Int8Stream {
  using S = typename F::S;
  using Isa = typename S::Isa;
  using Vector = typename S::Vector;
  static constexpr int span = Isa::bytes, group = F::group, vectors = span / S::lanes;
  using Bytes = VectorOf<uint8_t, span>;

 public:
  static const Byte* kernel(const StreamRun& run) { return Int8Stream(run).multiply(); }

 private:
  GEMMKIT_INLINE explicit Int8Stream(const StreamRun& run)
      : run_(run), flip_(run.zero_points.flips_rhs ? Bytes{} + 0x80 : Bytes{}) {}

  GEMMKIT_INLINE const Byte* multiply() const {
    for (int i = 0; i <= Rows; ++i)
      for (Index col = 0; col < round_up(run_.cols, span); col += S::lanes)
        S::store(sums_at(i, col), Vector{});
    Index k = 0;
    for (; k + 8 <= run_.depth; k += 8) add_rows<8 / group, false>(k);
    for (; k < run_.depth; k += group) add_rows<1, true>(k);
    for (int i = 0; i < Rows; ++i)
      for (Index col = 0; col < run_.cols; col += span) put_in_order(i, col);
    return run_.sums;
  }

  GEMMKIT_INLINE Byte* sums_at(int row, Index col) const {
    return run_.sums + row * run_.sums_row + 4 * col;
  }

  template <int Groups, bool Ragged>
  GEMMKIT_INLINE void add_rows(Index k) const {
    Vector lhs[Rows][Groups];
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * Groups; ++n)
      lhs[n / Groups][n % Groups] =
          F::load_lhs(run_.a + n / Groups * run_.a_row + (k / group + n % Groups) * run_.a_step, 0);
    for (Index col = 0; col < run_.cols; col += span) {
      const int count = static_cast<int>(min<Index>(span, run_.cols - col));
      Bytes rows[Groups][group];
      const Byte* b = run_.b + k * run_.b_step + col;
      GEMMKIT_UNROLL
      for (int r = 0; r < Groups * group; ++r) {
        const Byte* p = b + r * run_.b_step;
        rows[r / group][r % group] =
            flip_ ^ (Ragged && k + r >= run_.depth ? flip_
                     : count == span ? read<Bytes>(p)
                                     : Isa::template load_first<uint8_t, span>(p, count, flip_));
      }
      Vector rhs[Groups][vectors];
      GEMMKIT_UNROLL
      for (int g = 0; g < Groups; ++g) {
        interleave(rows[g]);
        GEMMKIT_UNROLL
        for (int v = 0; v < vectors; ++v)
          rhs[g][v] = F::load_rhs(reinterpret_cast<const Byte*>(rows[g]), v);
      }
      GEMMKIT_UNROLL
      for (int i = 0; i <= Rows; ++i) {
        if (i == Rows && !run_.zero_points.lhs_shift) break;
        GEMMKIT_UNROLL
        for (int v = 0; v < vectors; ++v) {
          Vector sum = S::load(sums_at(i, col + v * S::lanes));
          GEMMKIT_UNROLL
          for (int g = 0; g < Groups; ++g)
            sum = F::multiply_add(i < Rows ? lhs[i % Rows][g] : S::splat(F::ones), rhs[g][v], sum);
          S::store(sums_at(i, col + v * S::lanes), sum);
        }
      }
    }
  }

  // Block `b` of vector `q` then holds the `q`-th part of the columns that block `b` had.
  GEMMKIT_INLINE static void interleave(Bytes (&rows)[group]) {
    using P = Simd<Isa, uint8_t>;
    GEMMKIT_UNROLL
    for (int round = 0; round < group / 2; ++round) {
      Bytes zipped[group];
      GEMMKIT_UNROLL
      for (int i = 0; i < group / 2; ++i) {
        zipped[2 * i] = P::template shuffle<pick::zip<16, 0>>(rows[i], rows[i + group / 2]);
        zipped[2 * i + 1] = P::template shuffle<pick::zip<16, 1>>(rows[i], rows[i + group / 2]);
      }
      GEMMKIT_UNROLL
      for (int i = 0; i < group; ++i) rows[i] = zipped[i];
    }
  }

  GEMMKIT_INLINE void put_in_order(int row, Index col) const {
    constexpr int blocks = span / 16, piece = 4 * 16 / group;
    const uint32_t term = run_.zero_points.row_sums ? run_.zero_points.row_sums[row] : 0;
    Vector sums[vectors];
    GEMMKIT_UNROLL
    for (int v = 0; v < vectors; ++v)
      sums[v] = S::load(sums_at(row, col + v * S::lanes)) + term +
                S::load(sums_at(Rows, col + v * S::lanes)) * run_.zero_points.lhs_shift;
    GEMMKIT_UNROLL
    for (int n = 0; n < group * blocks; ++n)
      __builtin_memcpy(sums_at(row, col) + (n % blocks * group + n / blocks) * piece,
                       reinterpret_cast<const Byte*>(sums) + n * piece, piece);
  }

  const StreamRun run_;  // A copy, so that a store cannot be taken to change it.
  const Bytes flip_;
};

}  // namespace gemmkit
