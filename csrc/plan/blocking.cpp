// The blocks that the caches hold, and the order of the tiles within one.
#include "plan/step.h"

namespace gemmkit {
namespace {

class BlockingStep : public PlanStep {
 public:
  using PlanStep::PlanStep;

  void choose() {
    s_.mc = job_.m, s_.nc = s_.task_cols = job_.n, s_.depth_step = kc_;
    if (dots_)
      block_for_dots();
    else if (s_.streams_rhs)
      s_.nc = whole_tiles(cols_of_sums(job_.m * sum_size()));
    else if (plan_.route == Route::direct)
      s_.sweep_down = true;
    else if (plan_.route == Route::deep_k)
      block_for_deep_k();
    else if (has_few_rows() || keeps_lhs_cached())
      block_for_streaming();
    else
      block_for_caches();
    if (reads_in_passes())
      s_.depth_step = min(kc_, round_up(2 * in_.knobs.k_stream_max, kernels_.group));
    apply_forced();
    bound_tasks();
    s_.fixed_size = !dots_ && kernels_.has_fixed_size(job_.k, job_.n) &&
                    (job_.m == job_.k || job_.m > s_.tile_rows) && job_.m >= job_.k &&
                    job_.n <= s_.tile_cols && job_.k <= min(kc_, s_.depth_step) && s_.sweep_down &&
                    &job_.tiles(s_) == &kernels_.tiles && !s_.aligns_rhs &&
                    job_.has_plain_output() && !job_.epilogue && job_.c_part == Triangle::all;
    if (s_.fixed_size) s_.nc = s_.task_cols = job_.n;
  }

 private:
  // If all of A stays in L2, each prepacked panel comes from memory only once.
  bool keeps_lhs_cached() const {
    return job_.packed_b && !s_.pack_rhs &&
           bytes_of(job_.m, job_.k, kernels_.lhs) <= double(rhs_budget());
  }

  Index of_l2(double share) const { return share_of(in_.caches.l2, share); }
  Index rhs_budget() const { return of_l2(cpu_.rhs_block_l2); }
  // Partial sums belong in L1, unless that cuts the rows of B into less than a page.
  Index cols_of_sums(Index column_bytes) const {
    return max(share_of(in_.caches.l1d, cpu_.sums_l1) / column_bytes,
               Index(cpu_.page_bytes) / sum_size());
  }
  Index whole_tiles(Index cols) const {
    return max<Index>(round_down(cols, s_.tile_cols), s_.tile_cols);
  }

  // The columns of B that fit in `bytes` at this depth.
  Index block_cols(Index bytes, Index depth) const {
    return whole_tiles(bytes / (depth * rhs_size()));
  }

  // Such a C is best written row by row.
  bool is_bound_by_stores() const {
    const double row = bytes_of(1, job_.n, job_.c.type);
    if (row * double(job_.m) <= cpu_.store_bound_min_l1 * l1()) return false;
    return job_.k <= (row > cpu_.page_bytes ? cpu_.long_rows_store_bound_max_k
                                            : cpu_.store_bound_max_k) &&
           job_.n > cpu_.store_bound_min_tiles * s_.tile_cols;
  }

  // Shallow chunks, such as strict mode's, go several to a block.
  Index deep_step() const {
    const Index chunks = max<Index>(1, best_depth(in_) / kc_);
    return kc_ * ceil_div(ceil_div(job_.k, kc_), ceil_div(job_.k, kc_ * chunks));
  }

  // The block of B stays in L2 while strips of A pass over it.
  void block_for_caches() {
    s_.depth_step = deep_step();
    s_.nc = in_.knobs.nc_reg_panels > 0 ? in_.knobs.nc_reg_panels * s_.tile_cols
                                        : block_cols(rhs_budget(), min(s_.depth_step, job_.k));
    // A narrow B fits deeper still, and A is then read in longer runs.
    if (!s_.pack_lhs) s_.depth_step *= max<Index>(1, s_.nc / round_up(job_.n, s_.tile_cols));
    s_.sweep_down = prefers_columns_of_tiles();
  }

  bool prefers_columns_of_tiles() const {
    const bool is_deep = job_.k > cpu_.sweep_max_k;
    // A B that is not packed is best read a panel at a time.
    if (!s_.pack_rhs && !job_.packed_b && is_deep && bytes_of(job_.m, job_.k, kernels_.lhs) <= l2())
      return true;
    if (job_.k > kc_) return false;
    if (has_few_tiles()) return !is_deep || job_.n <= s_.tile_cols;
    // With C in a fast cache, keeping a panel of B in L1 gains more than the jumps through C lose.
    return job_.k <= cpu_.near_c_max_k && job_.n <= cpu_.near_c_tiles * s_.tile_cols &&
           !is_bound_by_stores() && !aliases(job_.c.row_stride, cpu_.aliasing_bytes) &&
           stack_bytes(job_.m, job_.n, job_.c.type) <= cpu_.near_c_fast * fast_cache();
  }

  // B comes from memory once, in the order in which it is stored.
  void block_for_streaming() {
    s_.sweep_down = job_.m > s_.tile_rows;
    if (job_.packed_b || s_.transposes_rhs ||
        magnitude(job_.b.col_stride) > magnitude(job_.b.row_stride)) {
      if (s_.pack_rhs) {
        s_.depth_step = deep_step();
        s_.nc = block_cols(of_l2(cpu_.thin_rhs_block_l2), min(s_.depth_step, job_.k));
      } else if (!s_.pack_lhs || job_.m * job_.k * size_of(kernels_.lhs) <= rhs_budget()) {
        s_.depth_step = round_up(job_.k, kc_), s_.sweep_down = true;
      }
      return;
    }
    s_.aligns_rhs = !s_.pack_rhs && job_.n >= cpu_.align_min_tiles * s_.tile_cols &&
                    job_.b.row_stride % (kernels_.lanes * job_.b.col_stride) == 0;
    // From a fast cache, reading a tile's columns at full depth beats keeping partial sums.
    if (!s_.pack_rhs && rhs_bytes() <= cpu_.full_depth_fast * fast_cache()) return;
    const Index max_rows = in_.knobs.k_stream_max;
    if (const Index divisor = Index(cpu_.fixed_stream_divisor)) {
      if (s_.pack_rhs) {
        s_.nc = block_cols(rhs_budget(), min(kc_, job_.k));
      } else {
        s_.depth_step = min(kc_, ceil_div(max_rows, divisor) * kernels_.group);
        s_.sweep_down &= has_few_tiles();  // A column of such shallow tiles is not worth a call.
      }
      return;
    }
    // More rows than the hardware can follow pay only if each visit takes several lines of them.
    const Index lines =
        plan_.route == Route::gemv ? 1 : ceil_div(s_.tile_cols * sum_size(), cache_line);
    const Index streams = max_rows * max<Index>(lines, cpu_.min_stream_lines) * kernels_.group;
    if (s_.pack_rhs || (rhs_bytes() > l2() && job_.k > max_rows))
      s_.depth_step = min(kc_, streams);
    else if (s_.sweep_down && job_.k > 2 * streams)  // The later tiles then find B in L1.
      s_.depth_step = min(kc_, ceil_div(streams, 2));
    if (s_.pack_rhs) s_.nc = block_cols(of_l2(cpu_.thin_rhs_block_l2), s_.depth_step);
  }

  // The slices of both operands stay in L1 while every tile passes over them.
  void block_for_deep_k() {
    s_.sweep_down = true;
    const Index slice =
        share_of(in_.caches.l1d, cpu_.resident_l1) / ((job_.m + job_.n) * rhs_size());
    Index step = max<Index>(cpu_.deep_min_step, round_down(slice, 32));
    const bool rereads_far = job_.m > s_.tile_rows && magnitude(job_.a.col_stride) > cache_line &&
                             operand_bytes(job_) > cpu_.deep_reread_l2 * l2();
    if (job_.a.has_contiguous_rows() && job_.m > 1)
      step = Index(cpu_.deep_step);
    else if (cpu_.deep_strided_step && !rereads_far)
      step = Index(cpu_.deep_strided_step);
    s_.depth_step = min(kc_, step);
  }

  // With more rows than a tile takes, the block of B is read again, from L2.
  void block_for_dots() {
    if (s_.pack_rhs || job_.m > s_.tile_rows)
      s_.nc = block_cols(s_.pack_rhs ? in_.caches.l1d : of_l2(cpu_.thin_rhs_block_l2),
                         min(kc_, job_.k));
  }

  // A sweep down runs only the tallest tile of each width.
  bool has_low_tile() const {
    const Index vectors = count_of(min<Index>(s_.tile_cols, job_.n), kernels_.lanes);
    return s_.tile_rows < min<Index>(job_.m, job_.tiles(s_).rows[vectors]);
  }

  void apply_forced() {
    const PlanOverrides& forced = in_.forced;
    s_.sweep_down = forced_or(forced.sweep_down, s_.sweep_down) && !s_.symmetric && !dots_ &&
                    !s_.streams_rhs && !has_low_tile();
    if (forced.nc != PlanOverrides::unset) s_.nc = whole_tiles(forced.nc);
    if (forced.depth_step != PlanOverrides::unset && !dots_) {
      const Index step = clamp(forced.depth_step, Index{1}, Index{65536});
      s_.depth_step = step < kc_ ? min(kc_, round_up(step, kernels_.group)) : round_down(step, kc_);
    }
    if (job_.k <= s_.depth_step) s_.depth_step = job_.k <= kc_ ? kc_ : round_up(job_.k, kc_);
    // Integer sums can be cut anywhere, and zero points are applied once for each block.
    if (kernels_.takes_zero_points) plan_.arithmetic.kc = s_.depth_step;
  }

  // Whatever a task keeps in scratch has to fit a cache, however large the product.
  void bound_tasks() {
    const Index depth = min(s_.depth_step, job_.k), size = sum_size();
    if (s_.streams_rhs) s_.nc = min(s_.nc, whole_tiles(largest_block / 16));
    if (s_.pack_rhs && max(job_.n, depth) > 1024)  // Spares a small product the division.
      s_.nc = min(s_.nc, whole_tiles(largest_block / depth));
    if (needs_zero_point_col_sums(job_) && !s_.streams_rhs)
      s_.nc = min(s_.nc, whole_tiles(rhs_budget() / depth));
    s_.nc = min(s_.nc, job_.n);
    Index rows = job_.m;
    if (in_.knobs.mc_reg_panels > 0 && plan_.route != Route::direct)
      rows = in_.knobs.mc_reg_panels * s_.tile_rows;
    else if (s_.pack_lhs || needs_zero_point_row_sums(job_))
      rows = (job_.n > s_.nc ? min(share_of(in_.caches.l3, cpu_.reused_lhs_block_l3),
                                   of_l2(cpu_.reused_lhs_block_l2))
                             : of_l2(cpu_.lhs_block_l2)) /
             (depth * size_of(kernels_.lhs));
    else if (s_.sweep_down && job_.n > s_.tile_cols && job_.m > job_.n &&
             plan_.route != Route::direct && plan_.route != Route::deep_k)
      rows = of_l2(cpu_.swept_block_l2) / ((depth + job_.n) * size);
    if (s_.pack_lhs && s_.pack_rhs && in_.knobs.mc_reg_panels == 0)
      rows = max<Index>(rows, cpu_.repacking_min_rows);
    rows = forced_or(in_.forced.mc, rows);
    if (s_.pack_lhs || needs_zero_point_row_sums(job_))
      rows = min(rows, largest_block / max<Index>(depth, 64));
    if (keeps_partial_sums(plan_) || stages(job_, plan_)) {
      rows = clamp<Index>(rows, s_.tile_rows, cpu_.staging_side);
      const Index row_bytes = min(rows, job_.m) * size * kernels_.parts;
      const Index cols = keeps_partial_sums(plan_) ? cols_of_sums(row_bytes)
                                                   : max(of_l2(cpu_.staging_l2) / row_bytes,
                                                         min<Index>(s_.nc, cpu_.staging_side));
      s_.task_cols = min(job_.n, whole_tiles(cols));
    }
    if (rows < job_.m) s_.mc = max<Index>(round_down(rows, s_.tile_rows), s_.tile_rows);
  }
};

}  // namespace

void choose_blocks(const PlanInputs& inputs, Plan& plan) { BlockingStep(inputs, plan).choose(); }

}  // namespace gemmkit
