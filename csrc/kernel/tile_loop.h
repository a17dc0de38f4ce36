// The microkernel: the loops along k around a Tile, for operands that are packed or in place.
#pragma once

#include "kernel/tile.h"

namespace gemmkit {

// The rows of A while a loop runs along them. An offset counts up to zero, so that one instruction
// both advances all rows and ends the loop. With `Moves`, the pointers advance instead and each
// serves three rows, where registers are too few for more.
template <class Isa, int Rows, bool Moves>
class LhsRows {
 public:
  GEMMKIT_INLINE LhsRows(const Byte* first, Index row_stride, Index length)
      : row_stride_(row_stride), offset_(-length) {
    const Byte* row = Moves ? first : first + length;
    GEMMKIT_UNROLL
    for (int p = 0; p < pointers; ++p, row += shared * row_stride) rows_[p] = row = pinned(row);
  }

  // The addresses of all rows, `ahead` bytes on.
  GEMMKIT_INLINE auto at(Index ahead) const {
    return [this, ahead](int i) GEMMKIT_INLINE_LAMBDA {
      return rows_[i / shared] + (Moves ? i % shared * row_stride_ : offset_) + ahead;
    };
  }

  GEMMKIT_INLINE void advance(Index bytes) {
    offset_ += bytes;
    if constexpr (Moves) {
      // Or GCC adds every displacement to it beforehand, and runs out of registers.
      row_stride_ = pinned(row_stride_);
      GEMMKIT_UNROLL
      for (int p = 0; p < pointers; ++p) rows_[p] = pinned(rows_[p] + bytes);
    }
  }

  // Minus the bytes that are left.
  GEMMKIT_INLINE Index offset() const { return offset_; }
  // Or GCC works out where a loop left it, with a division.
  GEMMKIT_INLINE void pin_offset() { offset_ = pinned(offset_); }

 private:
  static constexpr int shared = Moves ? 3 : 1, pointers = ceil_div(Rows, shared);

  // Pinning a member itself can keep the whole object in memory.
  GEMMKIT_INLINE static auto pinned(auto value) {
    Isa::pin(value);
    return value;
  }

  const Byte* rows_[pointers];
  Index row_stride_, offset_;
};

template <class F, int Rows, int Vectors, bool Masked>
class TileLoop {
  using S = typename F::S;
  using Isa = typename S::Isa;
  using Sums = Tile<F, Rows, Vectors>;

 public:
  [[gnu::noinline]] static void run(const TileRun& run, const Output& output) {
    const Edge edge = edge_of(run);
    const Index length = run.steps * run.a_step;
    for_each_tile(
        run, output, [&](Index n, const Byte* a, const Byte* b, Byte* c) GEMMKIT_INLINE_LAMBDA {
          if (run.c_ahead) prefetch_output<Rows, Vectors * Sums::bytes>(c + run.c_ahead, output);
          const Prefetches prefetches = prefetches_of(run, n, a);
          const auto warm_row = [end = prefetches.warm + length](int steps, Index offset)
                                    GEMMKIT_INLINE_LAMBDA {
                                      if (warms_rows && steps == unroll)
                                        __builtin_prefetch(end + offset, 0, 2);
                                    };
          Sums tile;
          tile.begin(run, n, edge);
          if (prefetches.in_every_step)
            accumulate_prefetching(tile, run, a, b, prefetches, edge);
          else if constexpr (!F::has_segments)
            accumulate(tile, run, Lhs(a, run.a_row, length), b, edge, unrolls(run), warm_row);
          tile.conclude(run, output, n, c, edge);
        });
  }

  // A small product would spend as long on asking for what a plain run lacks as on its sums.
  GEMMKIT_INLINE static void run_if_plain(const TileRun& run, const Output& output) {
    if constexpr (Rows <= F::outline().rows[Vectors])
      if (!run.is_plain(output)) [[unlikely]]
        return TileLoop::run(run, output);
    GEMMKIT_ASSERT(run.is_plain(output));
    const Edge edge = edge_of(run);
    const Index length = run.steps * run.a_step;
    const bool is_unrolled = unrolls(run), is_unscaled = output.is_unscaled();
    const Lookahead* const later = run.lookahead;
    const Byte* ahead = later ? later->a : nullptr;
    const auto look_ahead = [&ahead, later](int steps, Index) GEMMKIT_INLINE_LAMBDA {
      if (!ahead) [[likely]]
        return;
      // A step of a single vector uses up a line of B, or half of one.
      const int turns = Vectors == 1 ? steps : min(steps, 2);
      GEMMKIT_UNROLL
      for (int turn = 0; turn < turns; ++turn) {
        __builtin_prefetch(ahead);
        __builtin_prefetch(ahead + later->to_b);
        __builtin_prefetch(ahead + later->to_c);
        ahead += steps / turns * later->pace;
      }
    };
    for_each_tile(
        run, output, [&](Index, const Byte* a, const Byte* b, Byte* c) GEMMKIT_INLINE_LAMBDA {
          if (run.c_ahead) [[unlikely]]
            prefetch_output<Rows, Vectors * Sums::bytes>(c + run.c_ahead, output);
          Sums tile;
          tile.clear();
          accumulate(tile, run, Lhs(a, run.a_row, length), b, edge, is_unrolled, look_ahead);
          if (is_unscaled) [[likely]]
            tile.store_unscaled(c, output.to.row_stride, edge);
          else
            tile.store(output, c, edge);
        });
    if (ahead) run.lookahead->a = ahead;
  }

 private:
  static constexpr Index contiguous = sizeof(typename S::Scalar) * F::parts;  // A step of packed A.
  static constexpr int sums = Rows * Vectors * F::parts;
  static constexpr int rhs_lines =
      ceil_div(Vectors * Sums::vector_cols * F::group * F::rhs_bits / 8, cache_line);

  static constexpr bool holds_lhs = F::by_lane && sums + Rows + 1 <= 32;
  // Enough that the loop's own instructions are few beside the multiply-adds, and no more: a small
  // product finds its code cold.
  static constexpr int unroll = [] {
    if (holds_lhs) return Sums::vector_cols;
    const bool is_crowded = Masked && sums + 4 >= Isa::registers;
    if (!Isa::unrolls_tiles || !F::is_one_instruction || is_crowded) return 1;
    return sums > 16 ? 2 : 4;
  }();
  // Only large products prefetch rows of A, and they run on the wide tiles.
  static constexpr bool warms_rows = Vectors > 1 && 2 < Rows&& Rows <= max_tile_rows;
  using Lhs = LhsRows<Isa, Rows, (Rows > max_tile_rows)>;

  // Only a row of less than one vector reads B through a mask. A padded B needs none, but its C
  // does.
  GEMMKIT_INLINE static Edge edge_of(const TileRun& run) {
    const Index tail = run.cols * F::parts - (Vectors - 1) * S::lanes;
    GEMMKIT_ASSERT(run.count > 0 && run.steps > 0 && tail > 0 && tail <= S::lanes);
    if (F::padded || Masked) return {static_cast<int>(tail)};
    return {S::lanes, Vectors > 1 ? S::lanes - tail : 0};
  }

  struct Prefetches {
    const Byte* warm;  // A row of A for a later tile, or else this tile's first.
    Index a_ahead, b_ahead;
    bool in_every_step = false;
  };

  // For the `n`-th tile of a run. Tiles that share an operand prefetch it once.
  GEMMKIT_INLINE static Prefetches prefetches_of(const TileRun& run, Index n, const Byte* a) {
    Prefetches p{.warm = a,
                 .a_ahead = n == 0 || run.a_next ? run.a_ahead : 0,
                 .b_ahead = n == 0 || run.b_next ? run.b_ahead : 0};
    // Tiles that share a strip of A each bring one row of the next strip, starting from its last.
    if (run.a_ahead && !run.a_next && n < Rows) p.warm += run.a_ahead + (Rows - 1 - n) * run.a_row;
    // Along k, the hardware follows each row from its start; across k, every step needs help.
    if (p.a_ahead && !run.a_gain && magnitude(run.a_step) <= 2 * contiguous) {
      prefetch_starts_of_rows(a + p.a_ahead, run.a_row);
      p.a_ahead = 0;
    }
    p.in_every_step = F::has_segments || (p.a_ahead | p.b_ahead) || run.a_step == 0;
    return p;
  }

  GEMMKIT_INLINE static bool unrolls(const TileRun& run) {
    return run.a_step == contiguous && run.steps >= unroll;
  }

  // Calls prefetch(steps, offset) before every few steps. The offset along A counts up to zero.
  GEMMKIT_INLINE static void accumulate(Sums& tile, const TileRun& run, Lhs lhs, const Byte* b,
                                        Edge edge, bool is_unrolled, auto prefetch) {
    const Index b_step = run.b_step;
    if constexpr (unroll > 1 || holds_lhs) {
      if (is_unrolled) [[likely]] {
        do {
          prefetch(unroll, lhs.offset());
          unrolled_steps(tile, lhs, b, b_step, edge);
          lhs.advance(unroll * contiguous);
          lhs.pin_offset();
        } while (GEMMKIT_LONG_LOOP(lhs.offset() <= -unroll * contiguous));
        if (lhs.offset() == 0) return;
      }
    }
    const Index a_step = run.a_step;
    do {
      prefetch(1, lhs.offset());
      tile.template step<Masked>(F{}, lhs.at(0), b, edge);
      b += b_step;
      lhs.advance(a_step);
    } while (GEMMKIT_LONG_LOOP(lhs.offset()));
  }

  GEMMKIT_INLINE static void unrolled_steps(Sums& tile, const Lhs& lhs, const Byte*& b,
                                            Index b_step, Edge edge) {
    if constexpr (holds_lhs) {
      tile.template steps_by_lane<Masked>(lhs.at(0), b, b_step, edge);
    } else {
      GEMMKIT_UNROLL
      for (int u = 0; u < unroll; ++u) {
        tile.template step<Masked>(F{}, lhs.at(u * contiguous), b, edge);
        b += b_step;
        Isa::pin(b);
      }
    }
  }

  // For an operand that comes from memory while this tile reads it.
  GEMMKIT_INLINE static void accumulate_prefetching(Sums& tile, const TileRun& run, const Byte* a,
                                                    const Byte* b, const Prefetches& prefetches,
                                                    Edge edge) {
    const Index a_row = run.a_row, a_step = run.a_step, b_step = run.b_step;
    const Index b_ahead = prefetches.b_ahead;
    Index a_ahead = prefetches.a_ahead;
    // Memory delivers several streams faster than one. So a contiguous B is prefetched a span at a
    // time, from all of its pages in turn: the even steps take one half of them, the odd the other.
    constexpr Index span = rhs_lines * cache_line * span_steps, page = span_steps / 2 * cache_line;
    const bool by_pages = !F::has_segments && b_step == rhs_lines * cache_line && b_ahead == span;
    const Index spacing = by_pages ? page : cache_line;
    const Index two_paces = by_pages ? cache_line : 2 * b_step;
    LhsRows<Isa, Rows, true> lhs(a, a_row, 0);
    F family;
    for (Index left = run.steps; left > 0;) {
      Index steps = family.next_segment(run, b, left);
      if (by_pages) steps = min(steps, span_steps);
      left -= steps;
      const Byte* ahead = b + b_ahead;
      Index pace = by_pages ? span / 2 : b_step;
      do {
        if (b_ahead) {
          GEMMKIT_UNROLL
          for (int line = 0; line < rhs_lines; ++line)
            __builtin_prefetch(ahead + line * spacing, 0, 2);
          ahead += pace;
          pace = two_paces - pace;
        }
        if (a_ahead) {
          __builtin_prefetch(lhs.at(a_ahead)(0), 0, 2);
          a_ahead += run.a_gain;
        }
        tile.template step<Masked>(family, lhs.at(0), b, edge);
        lhs.advance(a_step);
        b += b_step;
      } while (GEMMKIT_LONG_LOOP(--steps));
    }
  }

  GEMMKIT_INLINE static void prefetch_starts_of_rows(const Byte* row, Index stride) {
#pragma GCC unroll 1
    for (int i = 0; i < Rows; ++i, row += stride) {
      GEMMKIT_UNROLL
      for (int line = 0; line < 3; ++line) __builtin_prefetch(row + line * cache_line, 0, 2);
    }
  }
};

template <class F, int Rows, int Vectors>
void multiply_tiles(const TileRun& run, const Output& output) {
  const auto launch = [&]<bool Masked>() GEMMKIT_INLINE_LAMBDA {
    if constexpr (F::outline().has_plain_runs())
      TileLoop<F, Rows, Vectors, Masked>::run_if_plain(run, output);
    else
      TileLoop<F, Rows, Vectors, Masked>::run(run, output);
  };
  if constexpr (Vectors == 1 && !F::padded)
    if (run.cols * F::parts < F::S::lanes) return launch.template operator()<true>();
  launch.template operator()<false>();
}

// Every tile that fits the registers is instantiated, so that each remainder has its own.
template <class F>
constexpr TileSet tiles_of() {
  TileSet set = F::outline();
  for_each_size<F::outline().max_vectors>([&]<int Vectors> {
    for_each_size<F::outline().tallest(Vectors)>(
        [&]<int Rows> { set.tiles[Vectors][Rows] = multiply_tiles<F, Rows, Vectors>; });
  });
  return set;
}

}  // namespace gemmkit
