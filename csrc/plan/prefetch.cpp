// What the kernels fetch ahead of its use.
#include "plan/step.h"
#include "problem/packed_layout.h"

namespace gemmkit {
namespace {

class PrefetchStep : public PlanStep {
 public:
  using PlanStep::PlanStep;

  // A prefetch costs an instruction, so there is none for an operand in the fast cache.
  void choose() {
    if (plan_.route == Route::direct) return choose_for_stack();
    const auto is_far = [&](Index rows, Index cols, DType type, bool is_reread = false) {
      return stack_bytes(rows, cols, type) >
             (is_reread ? cpu_.reread_l2 * l2() + cpu_.reread_l3 * l3() : fast_cache());
    };

    const bool rereads_rhs = !dots_ && job_.m > cpu_.reread_min_tiles * s_.tile_rows;
    const bool wants_rhs = reads_in_passes() || (!s_.pack_rhs && !s_.streams_rhs &&
                                                 is_far(job_.k, job_.n, job_.b.type, rereads_rhs));
    const Index ahead = forced_or(in_.forced.rhs_lookahead, wants_rhs ? rhs_lookahead() : 0);
    s_.rhs_lookahead = clamp(ahead, -largest_block, largest_block);
    s_.prefetch_lhs =
        forced_or(in_.forced.prefetch_lhs, is_far(job_.m, job_.k, job_.a.type, !s_.pack_lhs) &&
                                               job_.m > s_.tile_rows && wants_lhs_prefetch());
    const bool is_c_far =
        stack_bytes(job_.m, job_.n, job_.c.type) > cpu_.unprefetched_c_fast * fast_cache();
    // A C of one tile's width is a single stream, whose stores stall only beside a far A.
    const bool is_followed = job_.n <= s_.tile_cols && !s_.prefetch_lhs;
    s_.prefetch_c =
        forced_or(in_.forced.prefetch_c, is_c_far && job_.c.has_contiguous_rows() && !is_followed);
  }

 private:
  // Only a stack without large gaps is worth it. If it might be in a cache, the route has to look.
  void choose_for_stack() {
    const double step =
        double(magnitude(job_.inner.a) + magnitude(job_.inner.b) + magnitude(job_.inner.c));
    if (job_.inner.size == 1 || s_.fixed_size || step > 2 * operand_bytes(job_)) return;
    const double bytes = double(job_.products) * step;
    const bool is_far = bytes > cpu_.cached_stack_l3 * l3();
    s_.may_be_cached = !is_far && bytes > cpu_.probed_stack_l1 * l1() && runs_direct(job_, plan_) &&
                       in_.forced.prefetch_lhs == PlanOverrides::unset;
    s_.prefetch_lhs = forced_or(in_.forced.prefetch_lhs, is_far || s_.may_be_cached);
  }

  // The hardware follows a few long streams by itself, and prefetching those only slows them.
  Index rhs_lookahead() const {
    const Matrix& b = job_.b;
    if (job_.packed_b) {
      if (!s_.sweep_down) return 0;
      if (job_.packed_b->bits) return panel_lookahead;
      if (rhs_bytes() <= cpu_.panel_prefetch_l3 * l3()) return 0;
      if (cpu_.panel_lookahead_bytes) return Index(cpu_.panel_lookahead_bytes);
      return span_steps * kernels_.group * bytes_per_depth(*job_.packed_b);
    }
    if (reads_in_passes())
      return job_.n * b.col_stride > cpu_.page_bytes ? Index(cpu_.pass_lookahead_bytes)
                                                     : s_.depth_step * b.row_stride;
    if (s_.symmetric) return 0;  // B is A.
    const Index tile_bytes = s_.tile_cols * b.col_stride;
    const Index later_columns = max<Index>(cpu_.dot_lookahead_bytes, tile_bytes);
    if (dots_)
      return job_.m > cpu_.dot_unprefetched_rows || rhs_bytes() > cpu_.dot_unprefetched_l3 * l3()
                 ? later_columns
                 : 0;
    if (s_.transposes_rhs)  // It prefetches whole columns, and any gaps between them.
      return job_.k <= kc_ && 0 < b.col_stride && b.col_stride <= 2 * job_.k * b.row_stride
                 ? later_columns
                 : 0;
    if (plan_.route == Route::deep_k || has_few_tiles())
      return min<Index>(s_.depth_step, cpu_.column_lookahead_rows) * b.row_stride;
    if (job_.m <= cpu_.few_rows) return Index(cpu_.few_rows_lookahead_bytes);
    return tile_bytes > cpu_.wide_tile_bytes ? Index(cpu_.wide_lookahead_rows) * b.row_stride
                                             : Index(cpu_.narrow_lookahead_bytes);
  }

  bool wants_lhs_prefetch() const {
    if (!s_.pack_lhs && magnitude(job_.a.col_stride) > cache_line)
      return plan_.route == Route::deep_k;
    // The hardware follows long rows that are read once, and short ones that are one stream.
    const Index run = min(s_.depth_step, job_.k) * size_of(job_.a.type);
    return run >= cpu_.lhs_prefetch_min_bytes && (job_.n > s_.tile_cols || run < cpu_.page_bytes);
  }
};

}  // namespace

void choose_prefetch(const PlanInputs& inputs, Plan& plan) { PrefetchStep(inputs, plan).choose(); }

}  // namespace gemmkit
