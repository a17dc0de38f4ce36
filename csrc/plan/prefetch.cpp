// What the kernels fetch ahead of its use.
#include "plan/packed_layout.h"
#include "plan/step.h"

namespace gemmkit {
namespace {

class Prefetch : public PlanStep {
 public:
  using PlanStep::PlanStep;

  // A prefetch costs an instruction, so there is none for what is near anyway.
  void choose() {
    if (plan_.route == Route::direct) return;
    const auto is_far = [&](Index rows, Index cols, DType type, bool from_l3 = false) {
      return stack_bytes(rows, cols, type) >
             (from_l3 && has_narrow_near_tiles() ? double(in_.caches.l2) : fast_cache_bytes());
    };

    const bool rereads_rhs = !dots_ && job_.m > 2 * s_.tile_rows;
    const Index ahead =
        s_.pack_rhs || s_.streams_rhs || !is_far(job_.k, job_.n, job_.b.type, rereads_rhs)
            ? 0
            : rhs_lookahead();
    s_.rhs_lookahead =
        clamp(forced_or(in_.forced.rhs_lookahead, ahead), -largest_block, largest_block);
    s_.prefetch_lhs =
        forced_or(in_.forced.prefetch_lhs, is_far(job_.m, job_.k, job_.a.type, !s_.pack_lhs) &&
                                               job_.m > s_.tile_rows && wants_lhs_prefetch());
    s_.prefetch_c = forced_or(in_.forced.prefetch_c, is_far(job_.m, job_.n, job_.c.type) &&
                                                         job_.c.has_contiguous_rows() &&
                                                         job_.n > s_.tile_cols && !streams_c());
  }

 private:
  // The hardware keeps ahead of a shallow row of tiles that each store one line to a row.
  bool streams_c() const { return has_narrow_near_tiles() && !s_.sweep_down && job_.k <= 32; }

  // The hardware follows a few long streams by itself, and prefetching those only slows them.
  Index rhs_lookahead() const {
    constexpr Index few_rows = 4;
    const Matrix& b = job_.b;
    if (job_.packed_b) {
      if (!s_.sweep_down) return 0;
      if (in_.caches.has_near_l3 && !job_.packed_b->bits) {
        const bool is_in_memory = bytes_of(job_.k, job_.n, b.type) > double(in_.caches.l3);
        return is_in_memory && has_narrow_near_tiles() ? panel_lookahead : 0;
      }
      return job_.packed_b->bits ? panel_lookahead
                                 : span_steps * kernels_.group * bytes_per_depth(*job_.packed_b);
    }
    if (s_.symmetric) return 0;  // B is A.
    if (dots_)
      return job_.m > (has_narrow_near_tiles() ? 1 : few_rows)
                 ? max<Index>(2048, s_.tile_cols * b.col_stride)
                 : 0;
    if (plan_.route == Route::deep_k || job_.n <= 2 * s_.tile_cols)
      return min<Index>(s_.depth_step, 64) * b.row_stride;
    if (job_.m <= few_rows) return in_.caches.has_near_l3 ? 4 * cache_line : 0;
    return s_.tile_cols * b.col_stride > 2 * cache_line ? 8 * b.row_stride : 4 * cache_line;
  }

  bool wants_lhs_prefetch() const {
    if (!s_.pack_lhs && magnitude(job_.a.col_stride) > cache_line)
      return plan_.route == Route::deep_k;
    // The hardware follows long rows that are read once, and short ones that are one stream.
    const Index run = min(s_.depth_step, job_.k) * size_of(job_.a.type);
    return job_.n > s_.tile_cols || (run < 4096 && run >= 2 * cache_line);
  }
};

}  // namespace

void choose_prefetch(const PlanInputs& inputs, Plan& plan) { Prefetch(inputs, plan).choose(); }

}  // namespace gemmkit
