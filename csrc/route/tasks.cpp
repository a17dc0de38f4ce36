// Hands the tasks of a Plan to the workers.
#include "generated/run.h"
#include "route/routes.h"

namespace gemmkit {
namespace {

void run_task(const Job& job, const Plan& plan, Index task, Byte* scratch, CancelPoller poller) {
  const Schedule& s = plan.schedule;
  const Index grid = s.row_tasks * s.col_tasks,
              first = (grid == 1 ? task : task / grid) * s.task_products;
  const Index end = min(job.products, first + s.task_products);
  const Region region = region_of(job, s, grid == 1 ? 0 : task % grid);
  for (Index index = first, count = 1; index < end && !poller.has_stopped(); index += count) {
    const StackAxis at = job.locate(index);
    count = min(at.size, end - index);
    if (plan.generated || runs_direct(job, plan)) {
      const Index work =
          region.rows.size() * region.cols.size() * min(job.k, CancelPoller::interval);
      if (count * work > CancelPoller::interval) count = ceil_div(CancelPoller::interval, work);
      if (poller.stops_before(count * work)) return;
      plan.generated ? run_generated(job, plan, at, count, region, scratch, poller)
                     : run_direct(job, plan, at, count, region);
    } else if (s.across) {
      run_across(job, plan, Subproblem(job, at), {count, job.inner.a, job.inner.b, job.inner.c},
                 scratch, poller);
    } else if (runs_as_pairs(job, plan)) {
      run_pairs(job, plan, at, count, poller);
    } else {
      run_blocked(job, plan, at, count, region, scratch, poller);
    }
  }
}

// A product whose workers share packed blocks. A task reads the copy of the group that it was dealt
// to, whichever worker runs it.
class SharedProduct {
 public:
  SharedProduct(const Job& job, const Plan& plan, const Subproblem& product, Byte* scratch,
                Executor& executor)
      : job_(job), plan_(plan), product_(product), scratch_(scratch), executor_(executor) {}

  void run() const {
    if (s_.shared_rhs) pack_rhs();
    if (!s_.shared_lhs) return multiply_whole_depth();
    for (Index round = 0; round < rounds_; ++round)
      for (Index k = 0; k < job_.k; k += s_.depth_step) {
        if (executor_.wants_stop(0)) return;
        const Span depth{k, min(job_.k, k + s_.depth_step)};
        pack_lhs(round, depth);
        multiply_packed_lhs(round, depth);
      }
  }

 private:
  // Every row of a grid of tasks would pack the same B again, so the workers first pack it
  // together.
  void pack_rhs() const {
    constexpr Index band = 64;  // A multiple of every family's group.
    const Index panel = plan_.scratch.rhs_panel;
    const Index row = s_.tile_cols * size_of(job_.kernels->rhs);
    const Index panels = s_.panels_per_group(ceil_div(job_.n, s_.tile_cols));
    const Index pieces = 2 * s_.workers_per_group();
    // B is read in long runs, whichever way it lies.
    const bool by_rows = job_.b.has_contiguous_rows() && !job_.packed_b;
    const Index down = min(ceil_div(job_.k, band), by_rows ? pieces : ceil_div(pieces, panels));
    const Index along = min(panels, ceil_div(pieces, down));
    for_each_shared_piece(executor_, s_, down * along, [&](Index group, Index piece, int) {
      const Span all = cols_of(group);
      const Span cols = part_of(all, s_.tile_cols, along, piece / down);
      const Span depth = part_of(job_.k, band, down, piece % down);
      if (cols.size() == 0) return;
      Byte* const target = rhs_of(group) + (cols.begin - all.begin) / s_.tile_cols * panel;
      pack_rhs_block(job_, product_.b, depth, cols,
                     {target + depth.begin * row, job_.kernels->group * row, s_.tile_cols, panel});
    });
  }

  void multiply_whole_depth() const {
    for_each_task(executor_, s_, plan_.tasks, [&](Index task, int worker) {
      multiply(task * s_.groups / plan_.tasks, region_of(job_, s_, task), product_.depth, nullptr,
               worker);
    });
  }

  void pack_lhs(Index round, Span depth) const {
    constexpr Index band = 32;
    const Index bands = min(ceil_div(rows_of(0, round).size(), band), 2 * s_.workers_per_group());
    for_each_shared_piece(executor_, s_, bands, [&](Index group, Index piece, int) {
      const Span block = rows_of(group, round);
      const Span rows = part_of(block, band, bands, piece);
      if (rows.size() > 0)
        pack_lhs_block(job_, product_.a, rows, depth, lhs_of(group, rows.begin - block.begin),
                       plan_.scratch.lhs_row);
    });
  }

  // Each task multiplies its group's block of A, or a part of it, by its own blocks of B.
  void multiply_packed_lhs(Index round, Span depth) const {
    const Index parts = ceil_div(plan_.tasks, row_groups_ * s_.col_tasks);
    const Index tasks = row_groups_ * s_.col_tasks * parts;
    for_each_task(executor_, s_.workers, tasks, [&](Index task, int worker) {
      const Index group = task / parts * col_groups_ / s_.col_tasks;
      const Span block = rows_of(group, round);
      const Span rows = part_of(block, s_.tile_rows, parts, task % parts);
      if (rows.size() > 0)
        multiply(group, {rows, cols_of_task(task / parts % s_.col_tasks)}, depth,
                 lhs_of(group, rows.begin - block.begin), worker);
    });
  }

  void multiply(Index group, Region region, Span depth, const Byte* lhs, int worker) const {
    Subproblem product = product_;
    if (s_.shared_rhs) {
      product.shared_rhs = rhs_of(group);
      product.shared_rhs_col = cols_of(group).begin;
    }
    CancelPoller poller(executor_, worker);
    run_blocked(job_, plan_, product, region, depth, worker_scratch(plan_, scratch_, worker),
                poller, lhs);
  }

  // The block of A that a group has in this round. The first group's is the tallest.
  Span rows_of(Index group, Index round) const {
    return part_of(job_.m, s_.tile_rows, s_.row_tasks, group / col_groups_ * rounds_ + round);
  }

  Span cols_of_task(Index col_task) const {
    return region_of(job_, s_, col_task * s_.row_tasks).cols;
  }

  // All columns of a group's tasks. A triangle has them in reverse order.
  Span cols_of(Index group) const {
    const Index part = s_.shared_lhs ? group % col_groups_ : group / row_groups_;
    const Index begin = ceil_div(part * s_.col_tasks, col_groups_);
    const Index end = ceil_div((part + 1) * s_.col_tasks, col_groups_);
    if (begin == end) return {0, 0};
    const Span first = cols_of_task(begin);
    const Span last = cols_of_task(end - 1);
    return {min(first.begin, last.begin), max(first.end, last.end)};
  }

  Byte* lhs_of(Index group, Index row) const {
    return scratch_ + plan_.group_offset(group) + row * plan_.scratch.lhs_row;
  }
  Byte* rhs_of(Index group) const {
    return scratch_ + plan_.group_offset(group) + plan_.scratch.shared_rhs;
  }

  const Job& job_;
  const Plan& plan_;
  const Subproblem& product_;
  Byte* const scratch_;
  Executor& executor_;
  const Schedule& s_ = plan_.schedule;
  const Index row_groups_ = s_.row_groups();
  const Index col_groups_ = s_.col_groups();
  const Index rounds_ = s_.row_tasks / row_groups_;  // Of blocks of a shared A.
};

// Copies the upper triangle of each C onto the lower.
void mirror(const Job& job, int workers, Executor& executor) {
  const Index band = job.kernels->lanes * 2, bands = ceil_div(job.m, band);
  const auto copy = [&](const Matrix& c, Index row, Index col, Index rows, Index cols) {
    job.kernels->pack_lhs(c.transposed().from(row, col), rows, cols,
                          {c.at(row, col), c.row_stride, cols, 0});
  };
  for_each_task(executor, job.m >= 128 || job.products > 1 ? workers : 1, bands * job.products,
                [&](Index task, int) {
                  const Matrix c = moved(job.c, job.locate(task / bands).c);
                  const Index first = task % bands * band, end = min(job.m, first + band);
                  for (Index row = first; row < end; row += job.kernels->lanes) {
                    const Index rows = min<Index>(job.kernels->lanes, end - row);
                    if (row > 0) copy(c, row, 0, rows, row);
                    for (Index i = 1; i < rows; ++i) copy(c, row + i, row, 1, i);
                  }
                });
}

}  // namespace

void run_job(const Job& job, const Plan& plan, Byte* scratch, Executor& executor) {
  const Schedule& s = plan.schedule;
  GEMMKIT_ASSERT(job.c_part == Triangle::all ||
                 (job.m == job.n && !s.symmetric && !plan.generated));
  GEMMKIT_ASSERT(plan.scratch_bytes() == 0 ||
                 reinterpret_cast<uintptr_t>(scratch) % cache_line == 0);
  if (plan.route == Route::scale) return run_scale(job, CancelPoller(executor));
  if (job.c.type == DType::boolean && finds_true_terms(job, plan, executor)) return;
  // Prefetches take a third off a stack that comes from memory, and add a tenth to any other.
  if (s.may_be_cached && !plan.generated && is_cached(job, executor)) {
    Plan warm = plan;
    warm.schedule.prefetch_lhs = warm.schedule.may_be_cached = false;
    return run_job(job, warm, scratch, executor);
  }
  // `run` returns whether to go on.
  const auto for_each_product = [&](auto run) {
    for (Index index = 0; index < job.products; ++index)
      if ((index > 0 && executor.wants_stop(0)) ||
          !run(job, plan, Subproblem(job, job.locate(index)), scratch, executor))
        return false;
    return true;
  };
  const auto run_each = [&](auto run) {
    for_each_product([&](auto&&... arguments) { return run(arguments...), true; });
  };
  if (plan.arithmetic.has_scheme() && for_each_product(is_safe_for_fast_math)) {
    run_each(run_scheme);
  } else if (s.on_matrix_unit) {
    run_on_matrix_unit(job, plan, scratch, executor);
  } else if (plan.arithmetic.quantizes_lhs) {
    run_each(run_quantized);
  } else if (s.split_k_slots > 0) {
    run_each(run_deep_k);
  } else if (s.shared_lhs || s.shared_rhs) {
    run_each([](auto&&... arguments) { SharedProduct(arguments...).run(); });
  } else {
    for_each_task(executor, s, plan.tasks, [&](Index task, int worker) {
      run_task(job, plan, task, worker_scratch(plan, scratch, worker),
               CancelPoller(executor, worker));
    });
  }
  if (s.symmetric) mirror(job, s.workers, executor);
}

}  // namespace gemmkit
