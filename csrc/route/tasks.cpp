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

// The workers pack each block of A together, and then each multiplies it by its own blocks of B.
void run_with_shared_lhs(const Job& job, const Plan& plan, const Subproblem& product, Byte* scratch,
                         Executor& executor) {
  constexpr Index band = 32;
  const Schedule& s = plan.schedule;
  const Index lhs_row = plan.scratch.lhs_row, row_parts = plan.tasks / s.col_tasks;
  for (Index block = 0; block < s.row_tasks; ++block) {
    const Span rows = part_of(job.m, s.tile_rows, s.row_tasks, block);
    const auto part = [&](Index unit, Index count, Index index) {
      const Span within = part_of(rows.size(), unit, count, index);
      return Span{rows.begin + within.begin, rows.begin + within.end};
    };
    const auto packed = [&](Span some) { return scratch + (some.begin - rows.begin) * lhs_row; };
    for (Index k = 0; k < job.k; k += s.depth_step) {
      if (executor.wants_stop(0)) return;
      const Span depth{k, min(job.k, k + s.depth_step)};
      const Index bands = min<Index>(ceil_div(rows.size(), band), 2 * s.workers);
      for_each_task(executor, s.workers, bands, [&](Index task, int) {
        const Span some = part(band, bands, task);
        pack_lhs_block(job, product.a, some, depth, packed(some), lhs_row);
      });
      for_each_task(executor, s.workers, plan.tasks, [&](Index task, int worker) {
        const Region region{part(s.tile_rows, row_parts, task % row_parts),
                            region_of(job, s, task / row_parts * s.row_tasks).cols};
        CancelPoller poller(executor, worker);
        if (region.rows.size() > 0)
          run_blocked(job, plan, product, region, depth, worker_scratch(plan, scratch, worker),
                      poller, packed(region.rows));
      });
    }
  }
}

// Every row of a grid of tasks would pack the same B again, so the workers first pack it together.
void run_with_shared_rhs(const Job& job, const Plan& plan, Byte* scratch, Executor& executor) {
  constexpr Index band = 64;  // A multiple of every family's group.
  const Schedule& s = plan.schedule;
  const Index panel = plan.scratch.rhs_panel, row = s.tile_cols * size_of(job.kernels->rhs);
  Byte* const packed = scratch + plan.scratch.shared_rhs;
  Subproblem product(job, job.locate(0));
  // B is read in long runs, whichever way it lies.
  const Index panels = ceil_div(job.n, s.tile_cols), bands = ceil_div(job.k, band),
              pieces = 2 * s.workers;
  const bool by_rows = job.b.has_contiguous_rows() && !job.packed_b;
  const Index down = min(bands, by_rows ? pieces : ceil_div(pieces, panels));
  const Index along = min(panels, ceil_div(pieces, down));
  for_each_task(executor, s.workers, down * along, [&](Index task, int) {
    const Span depth = part_of(job.k, band, down, task % down),
               cols = part_of(job.n, s.tile_cols, along, task / down);
    pack_rhs_block(job, product.b, depth, cols,
                   {packed + cols.begin / s.tile_cols * panel + depth.begin * row,
                    job.kernels->group * row, s.tile_cols, panel});
  });
  product.shared_rhs = packed;
  if (s.shared_lhs) return run_with_shared_lhs(job, plan, product, scratch, executor);
  for_each_task(executor, s, plan.tasks, [&](Index task, int worker) {
    CancelPoller poller(executor, worker);
    run_blocked(job, plan, product, region_of(job, s, task), product.depth,
                worker_scratch(plan, scratch, worker), poller);
  });
}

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
  } else if (plan.arithmetic.quantizes_lhs) {
    run_each(run_quantized);
  } else if (s.split_k_slots > 0) {
    run_each(run_deep_k);
  } else if (s.shared_rhs) {
    run_with_shared_rhs(job, plan, scratch, executor);
  } else if (s.shared_lhs) {
    run_each(run_with_shared_lhs);
  } else {
    for_each_task(executor, s, plan.tasks, [&](Index task, int worker) {
      run_task(job, plan, task, worker_scratch(plan, scratch, worker),
               CancelPoller(executor, worker));
    });
  }
  if (s.symmetric) mirror(job, s.workers, executor);
}

}  // namespace gemmkit
