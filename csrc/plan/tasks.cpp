#include "plan/tasks.h"

#include "plan/blocks.h"

namespace gemmkit {
namespace {

// The side of C that a grid cuts first.
enum class Cut { rows, cols, both };

class Cutter {
 public:
  Cutter(const PlanInputs& in, const Plan& whole, int workers, Offer offer)
      : in_(in), job_(in.job), whole_(whole), workers_(workers), offer_(offer) {}

  void offer_all() const {
    const Index coarse = round_up(max(least_tasks(whole_), time_slices()), workers_);
    const double bytes = double(job_.products) * operand_bytes(job_);
    const bool alternates =
        gains_by_alternating(in_, bytes, workers_) && !is_triangle() && is_bound_by(bytes);
    const Index fine = max(max(coarse, most_tasks(in_, whole_, workers_)),
                           alternates ? tasks_for_alternating(in_, bytes, workers_) : 1);
    const bool has_stack_to_share =
        job_.products >= 4 * workers_ || (job_.products >= coarse && job_.products % workers_ == 0);
    if (has_stack_to_share) {
      offer_grid(Cut::both, fine, alternates);
    } else if (can_share_lhs()) {
      offer_shared_lhs();
    } else {
      const Cut best = offer_each_direction(coarse);
      if (fine > coarse) offer_grid(best, fine, alternates);
      if (can_share_chunks()) offer_chunks(alternates);
    }
  }

 private:
  bool is_triangle() const { return job_.computed_part(whole_.schedule) != Triangle::all; }

  // Whether reading them from L3 would take a good part of the time.
  bool is_bound_by(double bytes) const {
    return 4 * bytes > whole_.seconds * in_.model.cpu.l3_gbps * 1e9;
  }

  // In a long product a worker may lose its CPU to another program for milliseconds. The others
  // must then find something to take over, which the cost model cannot see.
  Index time_slices() const {
    return Index(min(whole_.seconds / 1e-3, double(workers_ > 1 ? workers_ * oversample(in_) : 1)));
  }

  // A chunk's sums should be fewer than the elements that it reads.
  bool can_share_chunks() const {
    const Index kc = whole_.arithmetic.kc;
    return workers_ > 1 && job_.k > kc && min(job_.m, job_.n) <= kc && !job_.packed_a &&
           !job_.packed_b;
  }

  // Returns the cheapest.
  Cut offer_each_direction(Index tasks) const {
    Cut best = job_.m > job_.n ? Cut::rows : Cut::cols;
    // A cut across the short side reads the larger operand again. That can pay only if the sums are
    // so short that C is larger still.
    const bool is_oblong = max(job_.m, job_.n) / 8 >= min(job_.m, job_.n) &&
                           min(job_.m, job_.n) <= job_.k && job_.k > 16 &&
                           max(row_tiles_, col_tiles_) >= 4 * tasks;
    if (is_oblong || tasks <= least_rows_ * least_cols_) {
      offer_grid(best, tasks, false);
      return best;
    }
    if (row_tiles_ > 1 && offer_grid(Cut::rows, tasks, false)) best = Cut::rows;
    if ((col_tiles_ > 1 || row_tiles_ == 1) && offer_grid(Cut::cols, tasks, false))
      best = Cut::cols;
    if (tasks >= 4 && offer_grid(Cut::both, tasks, false)) best = Cut::both;
    return best;
  }

  // At least `count` parts, within the bounds of the blocks.
  void set_grid(Cut cut, Index count, Schedule& s) const {
    const auto rest = [&](Index done, Index least, Index most) {
      return min(most, least * ceil_div(count, done * least));
    };
    s.row_tasks = least_rows_;
    s.col_tasks = least_cols_;
    if (cut == Cut::both) {
      // Tasks that are nearest to square read the least of A and B.
      const double aspect = double(job_.m) / double(job_.n);
      for (Index rows = 2;
           double(rows) * double(rows) <= 2 * aspect * double(count) && rows <= count; rows *= 2)
        if (count % rows == 0) s.row_tasks = clamp(rows, least_rows_, row_tiles_);
    }
    if (cut != Cut::rows) s.col_tasks = rest(s.row_tasks, least_cols_, col_tiles_);
    s.row_tasks = rest(s.col_tasks, s.row_tasks, row_tiles_);
    s.col_tasks = rest(s.row_tasks, s.col_tasks, col_tiles_);
  }

  bool offer_grid(Cut cut, Index tasks, bool alternates) const {
    Plan plan = whole_;
    Schedule& s = plan.schedule;
    s.alternates = alternates;
    const bool shares_stack = job_.products >= min<Index>(tasks, 4 * workers_);
    set_grid(
        cut,
        shares_stack ? 1 : ceil_div(is_triangle() && tasks > 1 ? 2 * tasks : tasks, job_.products),
        s);
    const Index grid = s.row_tasks * s.col_tasks;
    s.task_products = grid == 1 ? ceil_div(job_.products, tasks) : 1;
    plan.tasks = grid * ceil_div(job_.products, s.task_products);
    return finish(plan);
  }

  // Every part of a grid reads all of k again, and chunks do not. But their sums go through the
  // cache, and the workers meet twice for each round of slots. The bits are the same.
  void offer_chunks(bool alternates) const {
    Plan plan = whole_;
    Schedule& s = plan.schedule;
    s.alternates = alternates;
    s.task_products = 1;
    s.split_k_slots = slots_for_chunks(in_, plan, workers_);
    if (double(bytes_of_slots(job_, s)) > 2.0 * workers_ * double(in_.model.caches.l2)) return;
    set_grid(Cut::both, max<Index>(workers_ / s.split_k_slots, 1), s);
    plan.tasks = s.split_k_slots * s.row_tasks * s.col_tasks;
    finish(plan);
  }

  // Workers meet for each block of a shared A, and would all wait there for a slow core.
  bool can_share_lhs() const {
    const Schedule& s = whole_.schedule;
    return workers_ > 1 && s.pack_lhs && job_.products == 1 && whole_.route == Route::blocked &&
           job_.n >= 2 * s.nc && !keeps_partial_sums(whole_) && !stages(job_, whole_) &&
           work_of_sums(job_) >= double(in_.knobs.shared_lhs_mnk) &&
           in_.model.slow_workers(workers_) == 0;
  }

  // Workers pack each block of A together. Every block of B is then a task, and the rows are cut
  // further only if those are too few.
  void offer_shared_lhs() const {
    Plan plan = whole_;
    Schedule& s = plan.schedule;
    s.shared_lhs = true;
    s.task_products = 1;
    s.groups = groups_of(in_, workers_);
    s.row_tasks = min(row_tiles_, round_up(least_rows_, s.groups));
    const Index together = ceil_div(workers_, s.row_groups());  // On one block of A.
    s.col_tasks = min(col_tiles_, round_up(ceil_div(job_.n, s.nc), together));
    plan.tasks = s.row_groups() * s.col_tasks * ceil_div(together, s.col_tasks);
    finish(plan);
  }

  // It has to stay in one L3, and takes no more than the blocks in the workers' L2 would.
  bool shares_rhs(const Plan& plan) const {
    const Schedule& s = plan.schedule;
    const Caches& caches = in_.model.caches;
    if (!s.pack_rhs || plan.arithmetic.form == Form::dot || job_.products > 1 || s.split_k_slots)
      return false;
    const Index copies =
        s.shared_lhs ? plan.tasks / s.col_tasks * s.row_tasks / s.row_groups() : s.row_tasks;
    const Index panels = s.panels_per_group(col_tiles_);
    return copies >= 4 * s.row_groups() &&
           64 * work_of_sums(job_) >= double(in_.knobs.shared_lhs_mnk) &&
           bytes_of(job_.k, panels * s.tile_cols, job_.kernels->rhs) <=
               double(min(caches.l3 / 2, s.workers_per_group() * caches.l2));
  }

  bool finish(Plan& plan) const {
    Schedule& s = plan.schedule;
    fit_blocks_to_grid(job_, row_tiles_, col_tiles_, s);
    s.workers = static_cast<int>(min<Index>(workers_, plan.tasks));
    s.groups = groups_of(in_, s.workers);
    s.shared_rhs = shares_rhs(plan);
    if (!s.shared_lhs && !s.shared_rhs) s.groups = 1;
    return offer_(plan);
  }

  const PlanInputs& in_;
  const Job& job_;
  const Plan& whole_;
  const int workers_;
  const Offer offer_;
  const Index row_tiles_ = ceil_div(job_.m, whole_.schedule.tile_rows);
  const Index col_tiles_ = ceil_div(job_.n, whole_.schedule.tile_cols);
  const Index least_rows_ = whole_.schedule.row_tasks, least_cols_ = whole_.schedule.col_tasks;
};

// Where two tasks meet within a contiguous row or column of C, each core's prefetcher takes lines
// from the other. Longer sums leave time to fetch them back.
double seams_of(const Loops& l) {
  constexpr double hiding_depth = 8;
  const bool by_cols = l.job.c.has_contiguous_cols() && !l.job.c.has_contiguous_rows();
  const double cuts = min(by_cols ? l.row_tasks : l.col_tasks, double(l.s.workers)) - 1;
  const double length = (by_cols ? l.rows : l.cols) * l.c_size;
  const double lines = l.c.seam * length / (length + l.c.overshoot);
  return lines * cuts * (by_cols ? l.n : l.m) * hiding_depth / (hiding_depth + l.depth);
}

}  // namespace

void offer_cuts(const PlanInputs& in, const Plan& whole, int workers, Offer offer) {
  Cutter(in, whole, workers, offer).offer_all();
}

Index slots_for_chunks(const PlanInputs& in, const Plan& plan, int workers) {
  const Job& job = in.job;
  const Index held = workers * in.model.caches.l2 / 4 / job.m / chunk_row_bytes(job);
  const bool has_slot_each = 2 * held >= workers;
  const Index slots = has_slot_each ? round_up(max<Index>(held, 1), workers) : max<Index>(held, 2);
  return min(ceil_div(job.k, plan.arithmetic.kc), slots);
}

void count_tasks(const Loops& l, Work& work) {
  const Schedule& s = l.s;
  const Constants& c = l.c;
  const double products = work.products = double(l.job.products);
  const double grid = l.row_tasks * l.col_tasks;
  const double tasks =
      s.split_k_slots && !s.across ? products * l.chunks * grid : double(l.plan.tasks);
  const bool is_direct = runs_direct(l.job, l.plan);
  work.serial_cycles = c.call + (is_direct && products == 1 && !l.job.transposed ? 0 : c.driver);
  if (!is_direct || tasks > 1) work.bookkeeping_cycles += tasks * c.block / products;
  if (s.split_k_slots) {
    // The chunks' sums are added to C by few workers, if the C is small.
    const double adding = l.chunks * (c.finish_call + l.m * l.vectors * c.finish_vector);
    work.serial_cycles += products * adding;
  }
  if (s.symmetric) work.packing_cycles += l.m * l.vectors / 2 * 4 * c.transpose;
  if (s.workers == 1) return;

  Sharing& sharing = work.sharing;
  sharing.workers = s.workers;
  sharing.wakes = !s.is_brief;
  sharing.tasks = tasks;
  const double part = l.rows * l.cols / (l.m * l.n);
  if (s.split_k_slots) {
    sharing.largest_task =
        s.across ? 1 / tasks : part * min(1.0, double(l.plan.arithmetic.kc) / l.k) / products;
    sharing.meetings = 2 * products * parts_of(Index(l.chunks), s.split_k_slots);
    sharing.shared_lines = products * l.chunks * l.m * l.n * l.sum_size / cache_line / 8;
  } else if (s.shared_lhs) {
    sharing.largest_task = 1 / tasks;
    sharing.meetings = 2 * l.row_tasks / double(s.row_groups()) * l.depth_blocks + s.shared_rhs;
  } else {
    sharing.largest_task = min(1.0, part * double(s.task_products) / products / l.computed);
    sharing.meetings = 1 + s.shared_rhs + s.symmetric;
    sharing.shared_lines = products < s.workers ? seams_of(l) * l.depth_blocks : 0;
  }
}

}  // namespace gemmkit
