// kernel/codes.h for an instruction that multiplies two rows by two columns. It has the same bits.
#pragma once

#include "core/paired_outline.h"
#include "kernel/codes.h"
#include "kernel/paired_sums.h"

namespace gemmkit {

template <class Isa, int Bits>
class PairedCodeFamily {
  using Ordinary = CodeFamily<Isa, Bits>;
  using W = Simd<Isa, uint32_t>;
  using F = Simd<Isa, float>;
  using Words = typename Isa::Words;
  using Floats = typename Isa::Floats;
  static constexpr int vectors = Isa::tile_vectors, bytes = sizeof(Words);
  static constexpr int row_bytes = vectors * bytes, rows = paired_code_outline(Bits).rows;

 public:
  static constexpr CodeTiles tiles() {
    CodeTiles set = paired_code_outline(Bits);
    set.quantize = Ordinary::template quantize<8>;
    for_each_size<rows>([&]<int Rows> { set.tiles[Rows] = Strip<Rows>::multiply; });
    return set;
  }

 private:
  template <int Rows>
  struct Strip {
    using Sums = PairedSums<Isa, Rows, vectors>;

    // The float32 sums wait in L1, where a pair of rows keeps the order of its integer ones.
    static void multiply(const CodeRun& shared_run) {
      const CodeRun run = shared_run;  // So that a store cannot be taken to change it.
      __builtin_memset(run.sums, 0, Rows * row_bytes);
      const Byte *a = run.strip, *b = run.panel;
      for (Index left = run.depth; left > 0; left -= run.group) {
        const Byte *const words = a, *const scales = b;
        __builtin_prefetch(b + 2048);
        a += Ordinary::word_at(GroupWord::count, 0, Rows);
        b += row_bytes << run.has_offsets;
        Sums sums;
        sums.for_each([&](Words& x, int pair, int) GEMMKIT_INLINE_LAMBDA {
          x = row_words(words, GroupWord::start, pair);
          if (Sums::is_lone(pair)) x &= Words{~0u, 0, ~0u, 0};
        });
        Index steps = min(left, run.group) / 8;
        do step(a, b, sums);
        while (--steps);
        add_scaled(run.sums, scales, words, GroupWord::scale,
                   [&](Floats factor, int i, int v) GEMMKIT_INLINE_LAMBDA {
                     const Words exact =
                         Sums::is_lone(i / 2) ? sums.of_row(i, v) : sums.sum[i / 2][2 * v + i % 2];
                     return __builtin_convertvector(typename F::Bits(exact), Floats) * factor;
                   });
        if (run.has_offsets)
          add_scaled(run.sums, scales + row_bytes, words, GroupWord::weighted_sum,
                     [](Floats factor, int, int) GEMMKIT_INLINE_LAMBDA { return factor; });
      }
      put_in_rows(run.sums);
    }

    // Eight k.
    GEMMKIT_INLINE static void step(const Byte*& a, const Byte*& b, Sums& sums) {
      constexpr int step_bytes = row_bytes * Bits / 4;
      GEMMKIT_UNROLL
      for (int line = 0; line < step_bytes; line += cache_line) __builtin_prefetch(b + 2048 + line);
      Words lhs[Sums::row_pairs];
      GEMMKIT_UNROLL
      for (int p = 0; p < Sums::row_pairs; ++p) {
        const Byte* const first = a + p * bytes;
        lhs[p] = Sums::is_lone(p) ? Sums::load_pair(first, first) : W::load(first);
      }
      GEMMKIT_UNROLL
      for (int v = 0; v < vectors; ++v) {
        if constexpr (Bits == 8) {
          sums.add(lhs, 2 * v, W::load(b + 2 * v * bytes));
          sums.add(lhs, 2 * v + 1, W::load(b + (2 * v + 1) * bytes));
        } else {
          const auto stored = read<VectorOf<uint8_t, bytes>>(b + v * bytes);
          sums.add(lhs, 2 * v, Words(stored & 15));
          sums.add(lhs, 2 * v + 1, Words(stored >> 4));
        }
      }
      a += 8 * Rows;
      b += step_bytes;
    }

    // A word of each row of a pair, in the lanes of that row's sums.
    GEMMKIT_INLINE static Words row_words(const Byte* words, GroupWord word, int pair) {
      const Byte* const first = words + Ordinary::word_at(word, 2 * pair, Rows);
      if (Sums::is_lone(pair)) return W::splat(read<uint32_t>(first));
      const Words both = W::load(first);  // The strip has more than 8 bytes after any word.
      return W::template shuffle<pick::zip<4, 0>>(both, both);
    }

    // Adds term(column's factor * row's word, i, v) to the `v`-th vector of line `i` of the totals.
    GEMMKIT_INLINE static void add_scaled(Byte* totals, const Byte* factors, const Byte* words,
                                          GroupWord word, auto term) {
      Floats of_rows[Sums::row_pairs];
      GEMMKIT_UNROLL
      for (int p = 0; p < Sums::row_pairs; ++p) of_rows[p] = Floats(row_words(words, word, p));
      GEMMKIT_UNROLL
      for (int v = 0; v < vectors; ++v) {
        const Words four = W::load(factors + v * bytes);
        const Words twice[] = {Isa::template halves_of<0>(four, four),
                               Isa::template halves_of<1>(four, four)};
        GEMMKIT_UNROLL
        for (int i = 0; i < Rows; ++i) {
          const Floats of_cols = Floats(Sums::is_lone(i / 2) ? four : twice[i % 2]);
          Byte* const total = totals + i * row_bytes + v * bytes;
          F::store(total, F::load(total) + term(of_cols * of_rows[i / 2], i, v));
        }
      }
    }

    GEMMKIT_INLINE static void put_in_rows(Byte* totals) {
      GEMMKIT_UNROLL
      for (int n = 0; n < Rows / 2 * vectors; ++n) {
        Byte* const upper = totals + n / vectors * 2 * row_bytes + n % vectors * bytes;
        const Words left = W::load(upper), right = W::load(upper + row_bytes);
        W::store(upper, Isa::template halves_of<0>(left, right));
        W::store(upper + row_bytes, Isa::template halves_of<1>(left, right));
      }
    }
  };
};

}  // namespace gemmkit
