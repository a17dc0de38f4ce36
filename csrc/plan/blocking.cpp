// The blocks that the caches hold, and the order of the tiles within one.
#include "plan/cost.h"
#include "plan/step.h"

namespace gemmkit {
namespace {

class Blocking : public PlanStep {
 public:
  using PlanStep::PlanStep;

  void choose() {
    s_.mc = job_.m, s_.nc = s_.task_cols = job_.n, s_.depth_step = kc_;
    if (dots_)
      block_for_dots();
    else if (s_.streams_rhs)
      s_.nc = whole_tiles(in_.caches.l1d / 2 / (job_.m * size_of(kernels_.accumulator)));
    else if (plan_.route == Route::direct)
      s_.sweep_down = !is_bound_by_stores();
    else if (plan_.route == Route::deep_k)
      block_for_deep_k();
    else if (has_few_rows() || keeps_lhs_cached())
      block_for_streaming();
    else
      block_for_caches();
    apply_forced();
    bound_tasks();
    s_.fixed_size = !dots_ && kernels_.fixed_kernel(job_.k, job_.n) &&
                    (job_.m == job_.k || job_.m > s_.tile_rows) && job_.m >= job_.k &&
                    job_.n <= s_.tile_cols && job_.k <= min(kc_, s_.depth_step) && s_.sweep_down &&
                    &job_.tiles(s_) == &kernels_.tiles && !s_.aligns_rhs &&
                    job_.has_plain_output() && !job_.epilogue;
    if (s_.fixed_size) s_.nc = s_.task_cols = job_.n;
  }

 private:
  // Then each prepacked panel can come from memory once and meet every row of A.
  bool keeps_lhs_cached() const {
    return job_.packed_b && !s_.pack_rhs &&
           double(job_.m) * double(job_.k) * double(size_of(kernels_.lhs)) <= double(rhs_budget());
  }

  bool has_wide_tiles() const {
    return s_.tile_cols * size_of(kernels_.accumulator) > 2 * cache_line;
  }
  Index rhs_budget() const { return in_.caches.l2 * 5 / 8; }
  Index whole_tiles(Index cols) const {
    return max<Index>(round_down(cols, s_.tile_cols), s_.tile_cols);
  }

  // Then C is best written in the order in which it lies.
  bool is_bound_by_stores() const {
    const double row = bytes_of(1, job_.n, job_.c.type);
    if (!in_.caches.has_near_l3 || row * double(job_.m) <= double(in_.caches.l1d)) return false;
    if (has_narrow_near_tiles() && job_.k <= 32 && job_.n > 2 * s_.tile_cols &&
        stack_bytes(job_.m, job_.n, job_.c.type) > fast_cache_bytes())
      return true;
    return job_.k <= (row > 4096 ? 16 : 4) && job_.n > 4 * s_.tile_cols;
  }

  // The block of B stays in L2 while strips of A pass over it.
  void block_for_caches() {
    // Shallow chunks, such as strict mode's, go several to a block.
    const Index chunks = max<Index>(1, best_depth(job_, in_.caches) / kc_);
    s_.depth_step = kc_ * ceil_div(ceil_div(job_.k, kc_), ceil_div(job_.k, kc_ * chunks));
    s_.nc = in_.knobs.nc_reg_panels > 0
                ? in_.knobs.nc_reg_panels * s_.tile_cols
                : whole_tiles(rhs_budget() / (min(s_.depth_step, job_.k) * rhs_size()));
    // A narrow B fits deeper still, and A is then read in longer runs.
    if (!s_.pack_lhs) s_.depth_step *= max<Index>(1, s_.nc / round_up(job_.n, s_.tile_cols));
    s_.sweep_down = prefers_columns_of_tiles();
  }

  bool prefers_columns_of_tiles() const {
    const double l2 = double(in_.caches.l2), c_bytes = stack_bytes(job_.m, job_.n, job_.c.type);
    // Unpacked, B is best read a panel at a time.
    if (!s_.pack_rhs && !job_.packed_b && job_.k > 128 &&
        bytes_of(job_.m, job_.k, kernels_.lhs) <= l2)
      return true;
    if (job_.k > kc_) return false;
    if (job_.n <= s_.tile_cols) return true;
    if (job_.k > 128) return false;
    // A row of few and shallow tiles is not worth a call of the kernel each.
    if (job_.n <= 2 * s_.tile_cols)
      return !has_narrow_near_tiles() || operand_bytes(job_) <= fast_cache_bytes();
    if (is_bound_by_stores()) return false;
    // From a near L3, a column of tiles gains more by keeping its B in L1 than it loses on C.
    const bool has_near_c = in_.caches.has_near_l3 && job_.c.row_stride % 1024 != 0 &&
                            c_bytes <= fast_cache_bytes() / 2;
    // Across a mesh, wide tiles gain if several rows of C share a page.
    const Index stride = magnitude(job_.c.row_stride);
    const bool has_short_rows = !in_.caches.has_near_l3 && has_wide_tiles() && job_.k <= 16 &&
                                job_.m > job_.n && stride <= 2560 && stride % 2048 != 0;
    if (!has_narrow_near_tiles())
      return has_near_c || has_short_rows || (job_.k <= 32 && c_bytes <= l2);
    // Narrow tiles lose more, unless the rows are short or the sums long.
    return has_near_c && (job_.n <= 6 * s_.tile_cols ? job_.k <= 8 || c_bytes <= l2
                                                     : job_.k > 64 && c_bytes <= 2 * l2);
  }

  // B comes from memory once, in the order in which it is stored.
  void block_for_streaming() {
    s_.sweep_down = job_.m > s_.tile_rows;
    if (s_.transposes_rhs) return;
    const bool by_rows =
        !job_.packed_b && magnitude(job_.b.col_stride) <= magnitude(job_.b.row_stride);
    if (!by_rows) {
      if (s_.pack_rhs)
        s_.nc = whole_tiles(in_.caches.l2 / 8 / (min(kc_, job_.k) * rhs_size()));
      else if (!s_.pack_lhs || job_.m * job_.k * size_of(kernels_.lhs) <= rhs_budget())
        s_.depth_step = round_up(job_.k, kc_), s_.sweep_down = true;
      return;
    }
    s_.aligns_rhs = !s_.pack_rhs && job_.n >= 4 * s_.tile_cols &&
                    job_.b.row_stride % (kernels_.lanes * job_.b.col_stride) == 0;
    // Near caches deliver a tile's columns from top to bottom faster than sums can be carried.
    const double bytes = bytes_of(job_.k, job_.n, job_.b.type);
    const bool is_cached = bytes <= double(in_.caches.l2);
    if (in_.caches.has_near_l3 && !s_.pack_rhs &&
        (has_wide_tiles() || has_narrow_near_tiles() ? bytes <= fast_cache_bytes() : is_cached))
      return;
    if (has_narrow_near_tiles()) {
      if (s_.pack_rhs)
        s_.nc = whole_tiles(rhs_budget() / (min(kc_, job_.k) * rhs_size()));
      else
        s_.depth_step = min(kc_, ceil_div(in_.knobs.k_stream_max, 2) * kernels_.group);
      return;
    }
    // More rows than the hardware can follow pay only if each visit takes several lines of them.
    const Index lines = plan_.route == Route::gemv
                            ? 1
                            : ceil_div(s_.tile_cols * size_of(kernels_.accumulator), cache_line);
    const Index streams =
        in_.knobs.k_stream_max * max<Index>(lines, in_.caches.has_near_l3 ? 2 : 1) * kernels_.group;
    if (s_.pack_rhs || (!is_cached && job_.k > in_.knobs.k_stream_max))
      s_.depth_step = min(kc_, streams);
    else if (s_.sweep_down && job_.k > 2 * streams)  // The later tiles then find B in L1.
      s_.depth_step = min(kc_, ceil_div(streams, 2));
    if (s_.pack_rhs) s_.nc = whole_tiles(in_.caches.l2 / 8 / (s_.depth_step * rhs_size()));
  }

  // The slices of both operands stay in L1 while every tile passes over them.
  void block_for_deep_k() {
    s_.sweep_down = true;
    s_.depth_step = min(
        kc_,
        max<Index>(64, round_down(in_.caches.l1d * 2 / 3 / ((job_.m + job_.n) * rhs_size()), 32)));
    const bool rereads_far = job_.m > s_.tile_rows && magnitude(job_.a.col_stride) > cache_line &&
                             operand_bytes(job_) > double(in_.caches.l2);
    if ((job_.a.has_contiguous_rows() && job_.m > 1) ||
        (in_.caches.has_near_l3 && !(has_narrow_near_tiles() && rereads_far)))
      s_.depth_step = min<Index>(kc_, 1024);
  }

  // With more rows than a tile takes, the block of B is read again, from L2.
  void block_for_dots() {
    if (s_.pack_rhs || job_.m > s_.tile_rows)
      s_.nc = whole_tiles((s_.pack_rhs ? in_.caches.l1d : in_.caches.l2 / 8) /
                          (min(kc_, job_.k) * rhs_size()));
  }

  // A sweep down takes only the tallest.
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
    if (kernels_.zero_point_row_sums) plan_.arithmetic.kc = s_.depth_step;
  }

  // Whatever a task keeps in scratch has to fit a cache, however large the product.
  void bound_tasks() {
    const Index depth = min(s_.depth_step, job_.k), size = size_of(kernels_.accumulator);
    if (s_.streams_rhs) s_.nc = min(s_.nc, whole_tiles(largest_block / 16));
    if (s_.pack_rhs && (job_.n > 1024 || depth > 1024))
      s_.nc = min(s_.nc, whole_tiles(largest_block / depth));
    if (needs_zero_point_col_sums(job_) && !s_.streams_rhs)
      s_.nc = min(s_.nc, whole_tiles(rhs_budget() / depth));
    s_.nc = min(s_.nc, job_.n);
    Index rows = job_.m;
    if (in_.knobs.mc_reg_panels > 0 && plan_.route != Route::direct)
      rows = in_.knobs.mc_reg_panels * s_.tile_rows;
    else if (s_.pack_lhs ||
             needs_zero_point_row_sums(job_))  // In L3 if it meets several blocks of B.
      rows = (job_.n > s_.nc ? min(in_.caches.l3 / 4, 4 * in_.caches.l2) : in_.caches.l2 / 4) /
             (depth * size_of(kernels_.lhs));
    else if (s_.sweep_down && job_.n > s_.tile_cols && job_.m > job_.n &&
             plan_.route != Route::direct && plan_.route != Route::deep_k)
      rows =
          in_.caches.l2 / 2 / ((depth + job_.n) * size);  // Each column of tiles reads them again.
    // Each block of A packs B again.
    if (s_.pack_lhs && s_.pack_rhs && in_.knobs.mc_reg_panels == 0) rows = max<Index>(rows, 240);
    rows = forced_or(in_.forced.mc, rows);
    if (s_.pack_lhs || needs_zero_point_row_sums(job_))
      rows = min(rows, largest_block / max<Index>(depth, 64));
    if (keeps_partial_sums(plan_) || stages(job_, plan_)) {
      rows = clamp<Index>(rows, s_.tile_rows, 1024);
      const Index row_bytes = min(rows, job_.m) * size * kernels_.parts;
      // Carried sums belong in L1, unless that cuts the rows of B into less than a page.
      const Index cols = keeps_partial_sums(plan_)
                             ? max(in_.caches.l1d / 2 / row_bytes, 4096 / size)
                             : max(in_.caches.l2 / row_bytes, min<Index>(s_.nc, 1024));
      s_.task_cols = min(job_.n, whole_tiles(cols));
    }
    if (rows < job_.m) s_.mc = max<Index>(round_down(rows, s_.tile_rows), s_.tile_rows);
  }
};

}  // namespace

void choose_blocks(const PlanInputs& inputs, Plan& plan) { Blocking(inputs, plan).choose(); }

}  // namespace gemmkit
