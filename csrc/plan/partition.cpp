#include "plan/step.h"

namespace gemmkit {
namespace {

// Tasks stay under about a quarter of a second, so that an interrupt is noticed.
constexpr double max_task_cycles = 6e8;

Index smallest_factor(Index x) {
  for (Index factor = 2; factor * factor <= x; ++factor)
    if (x % factor == 0) return factor;
  return x;
}

class PartitionStep : PlanStep {
 public:
  using PlanStep::PlanStep;

  void choose(int threads) {
    s_.workers = static_cast<int>(
        clamp<Index>(forced_or(in_.forced.workers, useful_workers(threads)), 1, max_threads));
    const bool is_whole = s_.mc >= job_.m && s_.task_cols >= job_.n;
    s_.task_products = job_.products;
    const double share = bytes() / s_.workers;
    // Each jump backwards restarts the prefetches of a stack, which most of it must then outweigh.
    const double most =
        job_.products > 1 && plan_.route == Route::direct ? 2 : cpu_.alternate_max_l2;
    s_.alternates = share > cpu_.alternate_min_l2 * l2() && share < most * l2() &&
                    bytes() > cycles() * double(job_.products) && !is_triangular();
    if (s_.across)
      cut_across();
    else if (s_.workers > 1 || s_.alternates || !is_whole ||
             cycles() * double(job_.products) > max_task_cycles)
      cut();
    s_.is_brief = s_.workers > 1 && (cycles() + cycles_beside_sums()) * double(job_.products) +
                                            bytes() / cpu_.far_bytes_per_cycle <
                                        cpu_.wake_cycles;
    lay_out_scratch();
  }

 private:
  bool is_triangular() const { return job_.computed_part(s_) != Triangle::all; }
  // Of the multiply-adds of one product.
  double cycles() const { return work_ * 2 / double(kernels_.lanes * sum_size()); }
  double bytes() const { return double(job_.products) * operand_bytes(job_); }
  Index oversample() const {
    return job_.packed_a || job_.packed_b ? in_.knobs.packed_oversample
                                          : in_.knobs.parallel_oversample;
  }

  // Storing, calling and packing take most of the time of a shallow or tiny product.
  double cycles_beside_sums() const {
    if (s_.across && plan_.route == Route::direct) return across_cycles(in_, job_.inner);
    const double finishing = job_.epilogue             ? cpu_.epilogue_cycles
                             : job_.has_plain_output() ? cpu_.store_cycles
                                                       : cpu_.converting_store_cycles;
    return m_ * double(count_of(job_.n, kernels_.lanes)) * finishing +
           (runs_direct(job_, plan_) ? cpu_.direct_product_cycles : cpu_.next_product_cycles) +
           (s_.pack_lhs ? packing_cycles(in_, job_.a, job_.m, job_.k) : 0) +
           (s_.pack_rhs ? packing_cycles(in_, job_.b, job_.k, job_.n) : 0);
  }

  Index useful_workers(int threads) const {
    if (threads == 1) return 1;
    const double work = (work_ * cpu_.sum_work + cpu_.work_per_cycle * cycles_beside_sums()) *
                        double(job_.products);
    double workers = 1;
    if (work >= double(in_.knobs.parallel_threshold))
      workers = work / double(in_.knobs.par_mnk_per_worker);
    if (bytes() >= double(in_.knobs.gemv_parallel_bytes))
      workers = max(workers, 2 * bytes() / double(max<Index>(in_.knobs.gemv_parallel_bytes, 1)));
    // A worker beyond the CPUs only makes the tasks smaller.
    if (const double cpus = in_.caches.cpus; cpus > 0 && workers > cpus)
      workers = cpus + (workers - cpus) / cpu_.shares_per_spare_worker;
    return static_cast<Index>(clamp(workers, 1.0, double(threads)));
  }

  void cut() {
    row_tiles_ = ceil_div(job_.m, s_.tile_rows), col_tiles_ = ceil_div(job_.n, s_.tile_cols);
    s_.row_tasks = ceil_div(row_tiles_, ceil_div(s_.mc, s_.tile_rows));
    s_.col_tasks = ceil_div(col_tiles_, ceil_div(s_.task_cols, s_.tile_cols));
    s_.task_products = 1;
    Index wanted = s_.workers > 1 ? s_.workers * oversample() : 1;
    // The next call begins with this call's last task, all of which must still be in L2.
    if (s_.alternates)
      wanted = max(wanted,
                   round_up(Index(bytes() / cpu_.alternate_task_l2) / in_.caches.l2, s_.workers));
    const bool has_stack_to_share = job_.products >= cpu_.stack_products_per_worker * s_.workers ||
                                    job_.products % s_.workers == 0;
    if (plan_.route == Route::deep_k && !has_stack_to_share && job_.k > plan_.arithmetic.kc) {
      split_depth();
    } else if (shares_lhs()) {
      s_.shared_lhs = true;
      // Every block of B is a task, and the rows are cut further only if those are too few.
      s_.col_tasks = min(col_tiles_, round_up(ceil_div(job_.n, s_.nc), s_.workers));
      plan_.tasks = s_.col_tasks * ceil_div(s_.workers, s_.col_tasks);
    } else {
      const Schedule uncut = s_;
      cut_output(wanted, has_stack_to_share);
      if (!has_stack_to_share && job_.k > plan_.arithmetic.kc && !job_.packed_a && !job_.packed_b)
        consider_split_depth(uncut);
    }
    s_.mc = min(job_.m, ceil_div(row_tiles_, s_.row_tasks) * s_.tile_rows);
    s_.task_cols = min(job_.n, ceil_div(col_tiles_, s_.col_tasks) * s_.tile_cols);
    // Equal blocks, so that no thin last one costs a whole pass over A.
    const Index task_tiles = ceil_div(s_.task_cols, s_.tile_cols);
    s_.nc = min(s_.task_cols, ceil_div(task_tiles, ceil_div(s_.task_cols, s_.nc)) * s_.tile_cols);
    s_.workers = static_cast<int>(min<Index>(s_.workers, plan_.tasks));
    s_.shared_rhs = shares_rhs();
    if (in_.cores.per_group > 0 && (s_.shared_lhs || s_.shared_rhs))
      s_.groups = static_cast<int>(ceil_div(s_.workers, in_.cores.per_group));
  }

  void cut_output(Index wanted, bool has_stack_to_share) {
    if (job_.products < wanted && (s_.alternates || !has_stack_to_share))
      refine_grid(is_triangular() ? 2 * wanted : wanted);
    while (task_cycles(s_.row_tasks, s_.col_tasks) > max_task_cycles && split_grid(2, 2, true))
      continue;
    const Index grid = s_.row_tasks * s_.col_tasks;
    if (grid == 1) {
      const double limit = max(1.0, max_task_cycles / (cycles() + cpu_.min_product_cycles));
      s_.task_products = static_cast<Index>(min(limit, double(ceil_div(job_.products, wanted))));
    }
    plan_.tasks = grid * ceil_div(job_.products, s_.task_products);
  }

  // Every part of a grid reads all of k again, and chunks do not. But their sums go through the
  // cache, and the workers meet twice for each round of slots. The bits are the same.
  void consider_split_depth(const Schedule& uncut) {
    const Schedule by_grid = s_;
    const Index grid_tasks = plan_.tasks;
    const double grid_cycles = total_cycles(s_.row_tasks, s_.col_tasks);
    s_ = uncut;
    split_depth();
    const Index chunks = ceil_div(job_.k, plan_.arithmetic.kc), grid = s_.row_tasks * s_.col_tasks;
    const double sums = double(job_.m * chunk_row_bytes(job_));
    const double task = task_cycles(s_.row_tasks, s_.col_tasks) / double(chunks) +
                        cpu_.task_cycles + sums / double(grid) / cpu_.split_k_bytes_per_cycle;
    const auto round = [&](Index slots) {
      return (double(ceil_div(slots * grid, s_.workers)) + cpu_.last_task_wait) * task +
             cpu_.split_k_round_cycles;
    };
    const Index slots = s_.split_k_slots, rest = chunks % slots;
    const double cycles = double(chunks / slots) * round(slots) + (rest ? round(rest) : 0);
    const bool fits = sums * double(slots) <= s_.workers * l2();
    if (!fits || cycles * double(job_.products) >= grid_cycles)
      s_ = by_grid, plan_.tasks = grid_tasks;
  }

  // Each task has whole products or whole chunks, many vectors of them.
  void cut_across() {
    s_.alternates = false;
    const Index wanted = s_.workers > 1 ? s_.workers * oversample() : 1;
    if (plan_.route == Route::deep_k) {
      split_depth();
      plan_.tasks = min(wanted, count_of(s_.split_k_slots, kernels_.lanes));
    } else {
      const double limit = min(max_task_cycles / cycles(), double(ceil_div(job_.products, wanted)));
      s_.task_products = round_up(max<Index>(Index(limit), 1), kernels_.lanes);
      plan_.tasks = ceil_div(job_.products, s_.task_products);
    }
    s_.workers = static_cast<int>(min<Index>(s_.workers, plan_.tasks));
  }

  bool shares_lhs() const {
    return s_.workers > 1 && s_.pack_lhs && job_.products == 1 && plan_.route == Route::blocked &&
           job_.n >= 2 * s_.nc && !keeps_partial_sums(plan_) && !stages(job_, plan_) &&
           work_ >= double(in_.knobs.shared_lhs_mnk);
  }

  // It has to stay in one L3, and takes no more than the blocks in the workers' L2 would.
  bool shares_rhs() const {
    const Index copies = plan_.tasks / s_.col_tasks * (s_.shared_lhs ? s_.row_tasks : 1);
    return s_.pack_rhs && !dots_ && job_.products == 1 && !s_.split_k_slots &&
           copies >= cpu_.shared_rhs_copies && 64 * work_ >= double(in_.knobs.shared_lhs_mnk) &&
           bytes_of(job_.k, job_.n, kernels_.rhs) <= min(l3() / 2, s_.workers * l2());
  }

  void split_depth() {
    const Index chunks = ceil_div(job_.k, plan_.arithmetic.kc);
    const Index held = share_of(s_.workers * in_.caches.l2, cpu_.split_k_slots_l2) /
                       (job_.m * chunk_row_bytes(job_));
    const bool has_slot_each = 2 * held >= s_.workers || s_.across;
    s_.split_k_slots = min(
        chunks, has_slot_each ? round_up(max<Index>(held, 1), s_.workers) : max<Index>(held, 2));
    while (!s_.across && 2 * s_.split_k_slots * s_.row_tasks * s_.col_tasks <= s_.workers &&
           split_grid(2, 2, true))
      continue;
    plan_.tasks = s_.split_k_slots * s_.row_tasks * s_.col_tasks;
  }

  // The time of the largest task of a grid. Each task packs, or at least reads, its own A and B.
  double task_cycles(Index row_tasks, Index col_tasks) const {
    const Index rows = min(job_.m, ceil_div(row_tiles_, row_tasks) * s_.tile_rows);
    const Index cols = min(job_.n, ceil_div(col_tiles_, col_tasks) * s_.tile_cols);
    const double lhs = bytes_of(rows, job_.k, job_.a.type),
                 rhs = bytes_of(job_.k, cols, job_.b.type);
    const double speed =
        bytes() <= fast_cache() ? cpu_.fast_bytes_per_cycle : cpu_.far_bytes_per_cycle;
    // An A that is read in place is read again for each block of B in any case.
    const double passes = s_.pack_lhs ? 1 : double(ceil_div(cols, s_.nc)) * cpu_.lhs_pass_share;
    // Where two tasks meet within a contiguous row or column of C, they share a line of the cache.
    const bool lies_by_cols = job_.c.has_contiguous_cols() && !job_.c.has_contiguous_rows();
    const Index shared_lines = lies_by_cols ? (row_tasks > 1) * cols : (col_tasks > 1) * rows;
    // Cutting the rows of B makes the hardware prefetcher restart on each of them.
    const bool cuts_streams = !job_.packed_b && plan_.arithmetic.form == Form::chain &&
                              job_.b.has_contiguous_rows() && plan_.route != Route::direct;
    const double seams = cpu_.shared_line_cycles * double(shared_lines) +
                         (col_tasks > 1 && cuts_streams ? cpu_.stream_restart_cycles * k_ : 0);
    const double packed = cpu_.packed_bytes_per_cycle;
    return cycles() * (double(rows) / m_) * (double(cols) / n_) + (lhs * passes + rhs) / speed +
           seams + (s_.pack_lhs ? packing_cycles(in_, job_.a, rows, job_.k) + lhs / packed : 0) +
           (s_.pack_rhs ? packing_cycles(in_, job_.b, job_.k, cols) + rhs / packed : 0) +
           cpu_.task_cycles;
  }

  // Workers never run quite alike, so part of one task is spent waiting for the last.
  double total_cycles(Index row_tasks, Index col_tasks) const {
    const double rounds = double(ceil_div(row_tasks * col_tasks * job_.products, s_.workers));
    const double mean_over_largest = double(row_tiles_) / double(round_up(row_tiles_, row_tasks)) *
                                     double(col_tiles_) / double(round_up(col_tiles_, col_tasks));
    const double wait = is_triangular() ? cpu_.symmetric_last_task_wait : cpu_.last_task_wait;
    return (1 + (rounds - 1) * mean_over_largest + wait) * task_cycles(row_tasks, col_tasks);
  }

  // Cuts the rows or the columns finer by one of these factors, whichever is best, if that helps.
  bool split_grid(Index factor, Index other_factor, bool regardless) {
    double best = regardless ? 1e300 : total_cycles(s_.row_tasks, s_.col_tasks);
    const Index row_tasks = s_.row_tasks, col_tasks = s_.col_tasks;
    const auto consider = [&](Index rows, Index cols) {
      rows = min(rows, row_tiles_), cols = min(cols, col_tiles_);
      if (rows == row_tasks && cols == col_tasks) return;
      const double cycles = total_cycles(rows, cols);
      if (cycles < best) best = cycles, s_.row_tasks = rows, s_.col_tasks = cols;
    };
    consider(row_tasks * factor, col_tasks), consider(row_tasks, col_tasks * factor);
    if (other_factor != factor)
      consider(row_tasks * other_factor, col_tasks), consider(row_tasks, col_tasks * other_factor);
    return s_.row_tasks != row_tasks || s_.col_tasks != col_tasks;
  }

  // Cuts until the workers have equal numbers of tasks, and further while that saves time.
  void refine_grid(Index wanted) {
    for (Index tasks; (tasks = s_.row_tasks * s_.col_tasks * job_.products) < wanted;) {
      const Index lacking = s_.workers / greatest_common_divisor(s_.workers, tasks);
      const Index factor = lacking > 1 ? smallest_factor(lacking) : 2;
      if (!split_grid(factor, lacking == 1 && 3 * tasks <= wanted ? 3 : factor, tasks < s_.workers))
        return;
    }
  }

  void lay_out_scratch() {
    if (runs_direct(job_, plan_)) return;
    ScratchLayout& layout = plan_.scratch;
    const Index depth = count_of(min(s_.depth_step, job_.k), kernels_.group) * kernels_.group;
    const Index size = sum_size();
    Index end = 0;
    const auto take = [&](Index bytes) {
      return (end += round_up(bytes, cache_line)) - round_up(bytes, cache_line);
    };
    if (s_.shared_rhs) {
      layout.rhs_panel = odd_lines(round_up(job_.k, kernels_.group) * s_.tile_cols * rhs_size());
    } else if (s_.pack_rhs) {
      layout.rhs_panel = odd_lines(depth * (dots_ ? 1 : s_.tile_cols) * size_of(kernels_.rhs));
      take(layout.rhs_panel * (dots_ ? s_.nc : ceil_div(s_.nc, s_.tile_cols)));
    }
    if (s_.pack_lhs) {
      layout.lhs_row = odd_lines(depth * size_of(kernels_.lhs));
      if (s_.shared_lhs)
        layout.shared_bytes = layout.lhs_row * s_.mc;
      else
        layout.lhs = take(layout.lhs_row * s_.mc);
    }
    if (stages(job_, plan_)) {
      layout.staging_row = odd_lines(s_.task_cols * size);
      layout.staging = take(layout.staging_row * s_.mc);
    }
    if (keeps_partial_sums(plan_))
      layout.partial_sums = take(s_.mc * (round_up(s_.task_cols, s_.tile_cols) + kernels_.lanes) *
                                 size * kernels_.parts);
    if (s_.streams_rhs) {
      layout.stream_row = odd_lines(s_.nc * size + 4 * widest_vector);
      layout.partial_sums = take(layout.stream_row * (s_.tile_rows + 1));
    }
    if (needs_zero_point_row_sums(job_))
      layout.zero_point_row_sums = take(4 * s_.mc + widest_vector);
    if (needs_zero_point_col_sums(job_))
      layout.zero_point_col_sums = take(4 * s_.nc + widest_vector);
    if (s_.split_k_slots)
      layout.shared_bytes = (s_.split_k_slots + 1) * job_.m * chunk_row_bytes(job_);
    if (s_.shared_rhs)
      layout.shared_rhs = layout.shared_bytes,
      layout.shared_bytes += layout.rhs_panel * s_.panels_per_group(col_tiles_);
    layout.worker_bytes = s_.across ? 4 * across_bytes : end;
  }

  const double m_ = double(job_.m), n_ = double(job_.n), k_ = double(job_.k);
  // In float32 multiply-adds: a narrow C still costs whole vectors.
  const double work_ =
      m_ * k_ *
      (dots_ || s_.across ? n_ : double(count_of(job_.n, kernels_.lanes) * kernels_.lanes)) *
      kernels_.cycles * double(sum_size()) / (2 * kernels_.group);
  Index row_tiles_ = 1, col_tiles_ = 1;
};

}  // namespace

void partition(const PlanInputs& inputs, int threads, Plan& plan) {
  PartitionStep(inputs, plan).choose(threads);
}

}  // namespace gemmkit
