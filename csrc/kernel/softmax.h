#pragma once

#include "core/softmax_kernels.h"
#include "kernel/activation.h"
#include "kernel/largest.h"
#include "kernel/pack.h"

namespace gemmkit {

template <class Isa>
class Softmax {
  using S = Simd<Isa, float>;
  using Vector = typename S::Vector;
  using Integers = typename S::Bits;
  static constexpr int bytes = sizeof(Vector);
  static constexpr float hidden = -__builtin_inff();

 public:
  static constexpr SoftmaxKernels kernels() {
    return {score, exponentiate, normalize, pack_real<Simd<Isa, uint32_t>, uint8_t>};
  }

 private:
  template <int... Lane>
  GEMMKIT_INLINE static Integers lane_numbers(Sequence<Lane...>) {
    return Integers{Lane...};
  }

  // A hidden score is chosen, not computed, so that a NaN behind a mask does no harm.
  static void score(const SoftmaxBlock& shared_block, float scale, const ScoreMask& shared_mask) {
    const SoftmaxBlock block = shared_block;  // So that a store cannot be taken to change them.
    const ScoreMask mask = shared_mask;
    for (int v = 0; v < block.vectors; ++v) {
      const Integers cols = lane_numbers(UpTo<S::lanes>{}) + v * S::lanes;
      Vector peak = S::load(block.peaks + v * bytes);
      for (Index row = 0, at = v * bytes; row < block.rows; ++row, at += block.vectors * bytes) {
        Vector x = S::load(block.data + at) * scale;
        if (mask.data) {
          const Vector term = mask.is_per_row ? S::splat(read<float>(mask.data + 4 * row))
                                              : S::load(mask.data + at);
          if (mask.is_bool)
            x = Integers(term) == 0 ? S::splat(hidden) : x;
          else
            x = term == hidden ? term : x + term;
        }
        if (row > mask.diagonal) x = cols < int32_t(row - mask.diagonal) ? S::splat(hidden) : x;
        S::store(block.data + at, x);
        peak = larger(peak, x);
      }
      S::store(block.peaks + v * bytes, peak);
    }
  }

  static void exponentiate(const SoftmaxBlock& shared_block) {
    const SoftmaxBlock block = shared_block;
    for (int v = 0; v < block.vectors; ++v) {
      Vector peak = S::load(block.peaks + v * bytes), total = S::load(block.totals + v * bytes);
      peak = peak == hidden ? Vector{} : peak;
      Byte* p = block.data + v * bytes;
      for (Index left = block.rows; left > 0; --left, p += block.vectors * bytes) {
        const Vector weight = Activations<S>::exp_of_minus(peak - S::load(p));
        S::store(p, weight);
        total += weight;
      }
      S::store(block.totals + v * bytes, total);
    }
  }

  static void normalize(const SoftmaxBlock& shared_block) {
    const SoftmaxBlock block = shared_block;
    for (int v = 0; v < block.vectors; ++v) {
      // A total is at least 1, unless every key is hidden.
      const Vector factor = 1 / larger(S::load(block.totals + v * bytes), S::splat(1));
      Vector alarm{};
      Byte* p = block.data + v * bytes;
      for (Index left = block.rows; left > 0; --left, p += block.vectors * bytes) {
        const Vector x = S::load(p) * factor + 0;  // A hidden key can decide the sign of a zero.
        S::store(p, x);
        alarm += x - x;
      }
      S::store(block.peaks + v * bytes, alarm);
    }
  }
};

}  // namespace gemmkit
