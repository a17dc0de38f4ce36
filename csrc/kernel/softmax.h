// The kernels that core/softmax_kernels.h describes. Each takes a copy of its block, so that the
// compiler need not fear that a store changes it.
#pragma once

#include "core/softmax_kernels.h"
#include "kernel/activation.h"
#include "kernel/largest.h"
#include "kernel/pack.h"

namespace gemmkit {

template <class Isa>
class Softmax {
  using S = Simd<Isa, float>;
  using Wide = Simd<Isa, double>;
  using Vector = typename S::Vector;
  using Integers = typename S::Bits;
  static constexpr int bytes = sizeof(Vector);
  static constexpr int together = Isa::registers == 32 ? 4 : 1;  // With fewer, they would spill.

 public:
  static constexpr SoftmaxKernels kernels() {
    return {score,
            exponentiate,
            find_cuts,
            split,
            carry,
            normalize,
            pack_real<Simd<Isa, uint32_t>, uint8_t>};
  }

 private:
  template <int... Lane>
  GEMMKIT_INLINE static Integers lane_numbers(Sequence<Lane...>) {
    return Integers{Lane...};
  }

  // Where vector `v` of an array with one value for each column begins.
  template <class T>
  GEMMKIT_INLINE static Byte* lanes_of(const T* values, int v) {
    return reinterpret_cast<Byte*>(const_cast<T*>(values + v * S::lanes));
  }

  // The lanes of a float32 vector in float64.
  struct Doubles {
    typename Wide::Vector low, high;

    GEMMKIT_INLINE void add(const Byte* floats) {
      low += Wide::template load<float>(floats);
      high += Wide::template load<float>(floats + bytes / 2);
    }
    GEMMKIT_INLINE void round_into(Byte* floats) const {
      write(floats, Wide::template to<float>(low));
      write(floats + bytes / 2, Wide::template to<float>(high));
    }
    GEMMKIT_INLINE static Doubles load(const Byte* p) {
      return {Wide::load(p), Wide::load(p + bytes)};
    }
    GEMMKIT_INLINE void store(Byte* p) const {
      Wide::store(p, low);
      Wide::store(p + bytes, high);
    }
  };

  // A hidden score is chosen, not computed, so that a NaN behind a mask does no harm.
  static void score(const SoftmaxBlock& shared_block, float scale, const ScoreMask& shared_mask,
                    SoftmaxLanes& lanes) {
    const SoftmaxBlock block = shared_block;
    const ScoreMask mask = shared_mask;
    const Vector hidden = S::splat(hidden_score);
    for (int v = 0; v < block.vectors; ++v) {
      const Integers cols = lane_numbers(UpTo<S::lanes>{}) + v * S::lanes;
      Vector peak = S::load(lanes_of(lanes.peaks, v));
      for (Index row = 0; row < block.rows; ++row) {
        const Index at = (row * block.vectors + v) * bytes;
        Vector x = S::load(block.data + at) * scale;
        if (mask.data) {
          const Vector term = mask.is_per_row ? S::splat(read<float>(mask.data + 4 * row))
                                              : S::load(mask.data + at);
          if (mask.is_bool)
            x = Integers(term) == 0 ? hidden : x;
          else
            x = term == hidden ? term : x + term;
        }
        if (row > mask.diagonal) x = cols < int32_t(row - mask.diagonal) ? hidden : x;
        S::store(block.data + at, x);
        peak = larger(peak, x);
      }
      S::store(lanes_of(lanes.peaks, v), peak);
    }
  }

  static void exponentiate(const SoftmaxBlock& shared_block, SoftmaxLanes& lanes) {
    const SoftmaxBlock block = shared_block;
    const Index row_bytes = block.vectors * bytes;
    for (int v = 0; v < block.vectors; ++v) {
      Byte* const first = block.data + v * bytes;
      Byte* const end = first + block.rows * row_bytes;
      Vector peak = S::load(lanes_of(lanes.peaks, v));
      peak = peak == hidden_score ? Vector{} : peak;
      Doubles total = Doubles::load(lanes_of(lanes.totals, v));
      Integers terms = read<Integers>(lanes_of(lanes.terms, v));
      // An exponential is one long chain, so several take turns.
      const auto weigh = [&]<int Rows>(Byte* p) GEMMKIT_INLINE_LAMBDA {
        Vector weights[Rows];
        GEMMKIT_UNROLL
        for (int i = 0; i < Rows; ++i)
          weights[i] = Activations<S>::exp_of_minus(peak - S::load(p + i * row_bytes));
        GEMMKIT_UNROLL
        for (int i = 0; i < Rows; ++i) S::store(p + i * row_bytes, weights[i]);
      };
      Byte* p = first;
      for (; end - p >= together * row_bytes; p += together * row_bytes)
        weigh.template operator()<together>(p);
      for (; p != end; p += row_bytes) weigh.template operator()<1>(p);
      // In a loop of their own, the conversions read memory and need no shuffle.
      for (p = first; p != end; p += row_bytes) {
        total.add(p);
        terms = S::load(p) != 0 ? terms + 1 : terms;
      }
      total.store(lanes_of(lanes.totals, v));
      write(lanes_of(lanes.terms, v), terms);
    }
  }

  static void find_cuts(const SoftmaxBlock& shared_block, const int32_t* counts, int32_t* cuts) {
    const SoftmaxBlock block = shared_block;
    for (int v = 0; v < block.vectors; ++v) {
      Integers left = read<Integers>(lanes_of(counts, v));
      Integers cut = Integers{} + int32_t(block.rows);
      for (Index row = block.rows; row-- > 0;) {
        const Vector weight = S::load(block.data + (row * block.vectors + v) * bytes);
        cut = left > 0 ? cut - 1 : cut;
        left = weight != 0 ? left - 1 : left;
      }
      write(lanes_of(cuts, v), cut);
    }
  }

  static void split(const SoftmaxBlock& shared_block, Index first, const int32_t* cuts,
                    Byte* later) {
    const SoftmaxBlock block = shared_block;
    for (int v = 0; v < block.vectors; ++v) {
      const Integers cut = read<Integers>(lanes_of(cuts, v)) - int32_t(first);
      for (Index row = 0; row < block.rows; ++row) {
        const Index at = (row * block.vectors + v) * bytes;
        const Vector x = S::load(block.data + at);
        S::store(block.data + at, cut > int32_t(row) ? x : Vector{});
        S::store(later + at, cut > int32_t(row) ? Vector{} : x);
      }
    }
  }

  static void carry(const SoftmaxBlock& shared_block, const int32_t* counts, Byte* wide) {
    const SoftmaxBlock block = shared_block;
    for (int v = 0; v < block.vectors; ++v) {
      const Integers count = read<Integers>(lanes_of(counts, v));
      for (Index row = 0; row < block.rows; ++row) {
        const Index at = (row * block.vectors + v) * bytes;
        const Vector x = S::load(block.data + at);
        alignas(bytes) Byte moved[bytes];
        S::store(moved, count > 0 ? x : Vector{});
        S::store(block.data + at, count > 0 ? Vector{} : x);
        Doubles sum = Doubles::load(wide + 2 * at);
        sum.add(moved);
        sum.store(wide + 2 * at);
      }
    }
  }

  static void normalize(const SoftmaxBlock& shared_block, const Byte* wide, SoftmaxLanes& lanes) {
    const SoftmaxBlock block = shared_block;
    // In a pass of its own: a load waits long for two stores that it spans.
    for (Index at = 0; wide && at < block.rows * block.vectors * bytes; at += bytes) {
      Doubles sum = Doubles::load(wide + 2 * at);
      sum.add(block.data + at);
      sum.round_into(block.data + at);
    }
    for (int v = 0; v < block.vectors; ++v) {
      alignas(bytes) Byte total[bytes];
      Doubles::load(lanes_of(lanes.totals, v)).round_into(total);
      // A total is at least 1, unless every key is hidden.
      const Vector factor = 1 / larger(S::load(total), S::splat(1));
      Vector alarm{};
      for (Index row = 0; row < block.rows; ++row) {
        const Index at = (row * block.vectors + v) * bytes;
        // A hidden key can decide the sign of a zero.
        const Vector x = S::load(block.data + at) * factor + 0;
        S::store(block.data + at, x);
        alarm += x - x;
      }
      S::store(lanes_of(lanes.peaks, v), alarm);
    }
  }
};

}  // namespace gemmkit
