// The int32 sums of a tile, for an instruction that multiplies two rows by two columns over eight
// k.
#pragma once

#include "simd/vector.h"

namespace gemmkit {

// A vector of sums belongs to two rows and two columns. A lone last row would leave half of that
// instruction idle, so it takes the dot product, and each of its sums has two lanes.
template <class Isa, int Rows, int Vectors>
struct PairedSums {
  using Words = typename Isa::Words;
  static constexpr int row_pairs = (Rows + 1) / 2, col_pairs = 2 * Vectors;
  static_assert(Isa::bytes == 16);

  Words sum[row_pairs][col_pairs];

  static constexpr bool is_lone(int pair) { return 2 * pair + 1 == Rows; }

  // Eight bytes from each of two places.
  GEMMKIT_INLINE static Words load_pair(const Byte* first, const Byte* second) {
    using Halves = VectorOf<uint64_t, 2>;
    return Words(Halves{read<uint64_t>(first), read<uint64_t>(second)});
  }

  // One step of a pair of columns. A lone row is in both halves of its vector.
  GEMMKIT_INLINE void add(const Words (&rows)[row_pairs], int col_pair, Words cols) {
    GEMMKIT_UNROLL
    for (int p = 0; p < row_pairs; ++p) {
      Words& x = sum[p][col_pair];
      x = is_lone(p) ? Isa::dot(rows[p], cols, x) : Isa::multiply_pairs(rows[p], cols, x);
    }
  }

  // The sums of row `i` in the four columns of vector `v`.
  GEMMKIT_INLINE Words of_row(int i, int v) const {
    const Words left = sum[i / 2][2 * v], right = sum[i / 2][2 * v + 1];
    if (is_lone(i / 2)) return Isa::add_neighbours(left, right);
    return i % 2 ? Isa::template halves_of<1>(left, right)
                 : Isa::template halves_of<0>(left, right);
  }

  // Calls visit(its sum, pair of rows, pair of columns).
  GEMMKIT_INLINE void for_each(auto visit) {
    GEMMKIT_UNROLL
    for (int n = 0; n < row_pairs * col_pairs; ++n)
      visit(sum[n / col_pairs][n % col_pairs], n / col_pairs, n % col_pairs);
  }
};

}  // namespace gemmkit
