// The scratch of the blocked loops.
#include "plan/tasks.h"

namespace gemmkit {

void lay_out_blocks(const Job& job, Plan& plan) {
  if (runs_direct(job, plan)) return;
  const FamilyKernels& kernels = *job.kernels;
  const Schedule& s = plan.schedule;
  ScratchLayout& layout = plan.scratch;
  const bool has_dots = plan.arithmetic.form == Form::dot;
  const Index depth = count_of(min(s.depth_step, job.k), kernels.group) * kernels.group;
  const Index sum_size = size_of(kernels.accumulator), rhs_size = size_of(kernels.rhs);
  const auto take = [&](Index bytes) {
    const Index offset = layout.worker_bytes;
    layout.worker_bytes += round_up(bytes, cache_line);
    return offset;
  };

  if (s.shared_rhs) {
    layout.rhs_panel = odd_lines(round_up(job.k, kernels.group) * s.tile_cols * rhs_size);
  } else if (s.pack_rhs) {
    layout.rhs_panel = odd_lines(depth * (has_dots ? 1 : s.tile_cols) * rhs_size);
    take(layout.rhs_panel * (has_dots ? s.nc : ceil_div(s.nc, s.tile_cols)));
  }
  if (s.pack_lhs) {
    layout.lhs_row = odd_lines(depth * size_of(kernels.lhs));
    if (s.shared_lhs)
      layout.shared_bytes = layout.lhs_row * s.mc;
    else
      layout.lhs = take(layout.lhs_row * s.mc);
  }
  if (stages(job, plan)) {
    layout.staging_row = odd_lines(s.task_cols * sum_size);
    layout.staging = take(layout.staging_row * s.mc);
  }
  if (keeps_partial_sums(plan)) {
    const Index cols = round_up(s.task_cols, s.tile_cols) + kernels.lanes;
    layout.partial_sums = take(s.mc * cols * sum_size * kernels.parts);
  }
  if (s.streams_rhs) {
    layout.stream_row = odd_lines(s.nc * sum_size + 4 * widest_vector);
    layout.partial_sums = take(layout.stream_row * (s.tile_rows + 1));
  }
  if (needs_zero_point_row_sums(job)) layout.zero_point_row_sums = take(4 * s.mc + widest_vector);
  if (needs_zero_point_col_sums(job)) layout.zero_point_col_sums = take(4 * s.nc + widest_vector);
  if (s.split_k_slots) layout.shared_bytes = bytes_of_slots(job, s);
  if (s.shared_rhs) {
    layout.shared_rhs = layout.shared_bytes;
    layout.shared_bytes += layout.rhs_panel * s.panels_per_group(ceil_div(job.n, s.tile_cols));
  }
}

}  // namespace gemmkit
