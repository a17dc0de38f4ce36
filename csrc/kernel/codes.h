// Codes times codes: each group's sum is exact in integers, and is then scaled and added in
// float32. No multiplication is fused, so every ISA has the same bits in either mode.
#pragma once

#include "core/code_kernels.h"
#include "kernel/largest.h"

namespace gemmkit {

template <class Isa, int Bits>
class CodeFamily {
  using W = Simd<Isa, uint32_t>;
  using F = Simd<Isa, float>;
  using Words = typename Isa::Words;
  using Floats = typename Isa::Floats;
  using Shorts = VectorOf<int16_t, 2 * W::lanes>;
  static constexpr int vectors = Isa::tile_vectors, bytes = sizeof(Words),
                       row_bytes = vectors * bytes;

  // A lane multiplies four bytes at once; or adds their pairs in 16 bits, which eight steps of
  // 4-bit codes cannot overflow; or takes the even and the odd bytes as 16-bit numbers.
  static constexpr bool has_dot = sizeof(typename Isa::DotLhs) == 1;
  static constexpr bool adds_pairs = !has_dot && Bits == 4 && Isa::has_byte_pairs;
  static constexpr int lhs_bytes = has_dot || adds_pairs ? 1 : 2;

 public:
  static constexpr CodeTiles tiles() {
    constexpr int rows = min((Isa::registers - vectors - 3) / vectors, 6);
    CodeTiles set{
        rows, lhs_bytes, Bits == 8 && same<typename Isa::DotRhs, int8_t>, quantize<4>, {}};
    for_each_size<rows>([&]<int Rows> { set.tiles[Rows] = multiply<Rows>; });
    return set;
  }

  static constexpr Index word_at(GroupWord word, int row, int rows) {
    return 4 * (static_cast<int>(word) * rows + row);
  }

  // So many consecutive k of a row lie `Together`: 4, or 8 for kernel/paired_codes.h.
  template <int Together>
  static void quantize(const QuantizeRun& run) {
    constexpr float whole = 0x1.8p23f;  // Adding it rounds to an integer, left in the low bits.
    const Index step = 4 * lhs_bytes * run.rows;
    Byte* strip = run.strip;
    for (Index first = 0; first < run.depth; first += run.group) {
      const Index length = min(run.group, run.depth - first);
      const auto load = [&](Index k) GEMMKIT_INLINE_LAMBDA {
        const Byte* p = run.values + 4 * (first + k);
        return W::lanes <= 8 || k + W::lanes <= length ? W::load(p)
                                                       : W::template load<uint32_t, true>(p, 8);
      };
      // As integers, magnitudes keep their order, and infinity and NaN come last.
      Words sizes{}, sum{};
      for (Index k = 0; k < length; k += W::lanes) sizes = larger(sizes, load(k) & 0x7fffffff);
      sizes = largest_lane<W>(sizes);
      const bool is_finite = sizes[0] < 0x7f800000, has_codes = is_finite && sizes[0] > 0;
      Byte* to = strip + word_at(GroupWord::count, 0, run.rows) + Together * lhs_bytes * run.row;
      for (Index k = 0; k < length; k += W::lanes) {
        Words codes{};
        if (has_codes)
          codes = Words(Floats(load(k)) / Floats(sizes) * 127 + whole) - Words(F::splat(whole));
        sum += codes;
        const auto narrow = W::template to<uint8_t>(codes);
        const auto quads = VectorOf<uint32_t, W::lanes / 4>(narrow);
        GEMMKIT_UNROLL
        for (int quad = 0; quad < W::lanes / 4; ++quad) {
          if (k + 4 * quad == length) break;
          store_quad(to, quads[quad]);
          to += Together == 4 ? step : (k + 4 * quad) % 8 == 0 ? 4 : 2 * step - 4;
        }
      }
      const auto total = static_cast<int32_t>(add_lanes<W>(sum)[0]);
      const float scale = is_finite ? Floats(sizes)[0] / 127 : __builtin_nanf("");
      write(strip + word_at(GroupWord::scale, run.row, run.rows), scale);
      write(strip + word_at(GroupWord::start, run.row, run.rows), total * run.code_shift);
      write(strip + word_at(GroupWord::weighted_sum, run.row, run.rows), scale * float(total));
      strip += word_at(GroupWord::count, 0, run.rows) + length / 4 * step;
    }
  }

 private:
  GEMMKIT_INLINE static void store_quad(Byte* to, uint32_t quad) {
    if constexpr (lhs_bytes == 1) return write(to, quad);
    const auto codes = VectorOf<int8_t, 4>(quad);
    write(to, VectorOf<int16_t, 4>{codes[0], codes[2], codes[1], codes[3]});
  }

  // Eight k of one tile.
  template <int Rows>
  GEMMKIT_INLINE static void step(const Byte*& a, const Byte*& b, Words (&sums)[Rows][vectors]) {
    constexpr uint32_t mask = ((1 << Bits) - 1) * (lhs_bytes == 1 ? 0x01010101u : 0x00010001u);
    constexpr Index lookahead = 2048;
    GEMMKIT_UNROLL
    for (int line = 0; line < row_bytes * Bits / 4; line += cache_line)
      __builtin_prefetch(b + lookahead + line);
    GEMMKIT_UNROLL
    for (int pass = 0; pass < 2 * lhs_bytes; ++pass) {
      const int quad = pass / lhs_bytes, odd = pass % lhs_bytes;
      Words rhs[vectors];
      GEMMKIT_UNROLL
      for (int v = 0; v < vectors; ++v) {
        const Words stored = W::load(b + (Bits == 8 ? quad * row_bytes : 0) + v * bytes);
        rhs[v] = stored >> (8 * odd + (Bits == 4 ? 4 * quad : 0)) & mask;
        Isa::hold(rhs[v]);
      }
      GEMMKIT_UNROLL
      for (int i = 0; i < Rows; ++i) {
        const Words lhs = W::splat(read<uint32_t>(a + 4 * ((quad * Rows + i) * lhs_bytes + odd)));
        GEMMKIT_UNROLL
        for (int v = 0; v < vectors; ++v) {
          if constexpr (adds_pairs)
            sums[i][v] = Words(Shorts(sums[i][v]) + Shorts(Isa::dot_byte_pairs(lhs, rhs[v])));
          else
            sums[i][v] = Isa::dot(lhs, rhs[v], sums[i][v]);
          Isa::hold(sums[i][v]);  // Or the compiler would add the products as a tree, and spill.
        }
      }
      Isa::pin(b);  // Or it would keep the stored codes for the next pass, likewise.
    }
    a += 8 * lhs_bytes * Rows;
    b += row_bytes * Bits / 4;
  }

  template <int Rows>
  GEMMKIT_INLINE static void sum_group(const Byte* words, const Byte*& a, const Byte*& b,
                                       Index steps, Words (&sums)[Rows][vectors]) {
    GEMMKIT_UNROLL
    for (int n = 0; n < Rows * vectors; ++n)
      sums[n / vectors][n % vectors] =
          W::splat(read<uint32_t>(words + word_at(GroupWord::start, n / vectors, Rows)));
    if constexpr (!adds_pairs) {
      do step(a, b, sums);
      while (--steps);
    } else {
      for (; steps > 0; steps -= 4) {
        Words pairs[Rows][vectors] = {};
        for (Index left = min<Index>(steps, 4); left > 0; --left) step(a, b, pairs);
        GEMMKIT_UNROLL
        for (int n = 0; n < Rows * vectors; ++n) {
          Words& sum = sums[n / vectors][n % vectors];
          sum = Isa::dot(pairs[n / vectors][n % vectors], W::splat(0x00010001), sum);
        }
      }
    }
  }

  // The float32 sums wait in L1, which leaves all the registers to the integer ones.
  template <int Rows>
  static void multiply(const CodeRun& shared_run) {
    const CodeRun run = shared_run;  // So that a store cannot be taken to change it.
    const auto for_each_sum = [&](auto update) GEMMKIT_INLINE_LAMBDA {
      GEMMKIT_UNROLL
      for (int n = 0; n < Rows * vectors; ++n)
        F::store(run.sums + n * bytes,
                 update(F::load(run.sums + n * bytes), n / vectors, n % vectors));
    };
    __builtin_memset(run.sums, 0, Rows * row_bytes);
    const Byte *a = run.strip, *b = run.panel;
    for (Index left = run.depth; left > 0; left -= run.group) {
      const Byte *const words = a, *const scales = b;
      __builtin_prefetch(b + 2048);
      a += word_at(GroupWord::count, 0, Rows);
      b += row_bytes << run.has_offsets;
      Words sums[Rows][vectors];
      sum_group(words, a, b, min(left, run.group) / 8, sums);
      Floats factors[vectors];
      float row_words[Rows];
      const auto load_factors = [&](const Byte* p, GroupWord word) GEMMKIT_INLINE_LAMBDA {
        GEMMKIT_UNROLL
        for (int v = 0; v < vectors; ++v) factors[v] = F::load(p + v * bytes);
        GEMMKIT_UNROLL
        for (int i = 0; i < Rows; ++i) row_words[i] = read<float>(words + word_at(word, i, Rows));
      };
      load_factors(scales, GroupWord::scale);
      for_each_sum([&](Floats total, int i, int v) GEMMKIT_INLINE_LAMBDA {
        const Floats exact = __builtin_convertvector(typename F::Bits(sums[i][v]), Floats);
        return total + exact * (factors[v] * row_words[i]);
      });
      if (!run.has_offsets) continue;
      load_factors(scales + row_bytes, GroupWord::weighted_sum);
      for_each_sum([&](Floats total, int i, int v)
                       GEMMKIT_INLINE_LAMBDA { return total + factors[v] * row_words[i]; });
    }
  }
};

}  // namespace gemmkit
