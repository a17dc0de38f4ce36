// The drivers. Each is compiled once, for the baseline, and reaches kernels through the table.
#pragma once

#include "core/host.h"
#include "route/subproblem.h"

namespace gemmkit {

// Runs a planned Job on `scratch`, which has plan.scratch_bytes(). See tasks.cpp.
void run_job(const Job& job, const Plan& plan, Byte* scratch, Executor& executor);

// C = epilogue(beta * C), for a Job without a sum.
void run_scale(const Job& job, CancelPoller poller);

// For a bool C: whether a short search has settled every element. If not, C holds anything.
bool finds_true_terms(const Job& job, const Plan& plan, Executor& executor);

// `count` products from `at` on, for a Plan that `runs_direct`.
void run_direct(const Job& job, const Plan& plan, const StackAxis& at, Index count,
                const Region& region);

// Whether a sample of a stack's A and B is in a cache now.
bool is_cached(const Job& job, Executor& executor);

// `count` products from `at` on, for a Plan that `runs_as_pairs`.
void run_pairs(const Job& job, const Plan& plan, const StackAxis& at, Index count,
               CancelPoller& poller);

// Sums the chunks of one such product's `depth`, at most `dot_cols` of them, each to a row of
// `sums`.
void sum_chunks_as_pairs(const Job& job, const Plan& plan, const Subproblem& product, Span depth,
                         const Matrix& sums, CancelPoller& poller);

// `stack.size` products from `first` on, for a Plan that runs `across`.
void run_across(const Job& job, const Plan& plan, const Subproblem& first, const StackAxis& stack,
                Byte* scratch, CancelPoller& poller);

// The five loops, over `depth` of one region. `shared_lhs` is its block of A, if that is packed
// already.
void run_blocked(const Job& job, const Plan& plan, const Subproblem& product, const Region& region,
                 Span depth, Byte* scratch, CancelPoller& poller, const Byte* shared_lhs = nullptr);

// The same for `count` whole products from `at` on.
void run_blocked(const Job& job, const Plan& plan, const StackAxis& at, Index count,
                 const Region& region, Byte* scratch, CancelPoller& poller);

// One product whose chunks are shared out among the workers.
void run_deep_k(const Job& job, const Plan& plan, const Subproblem& product, Byte* scratch,
                Executor& executor);

// One product by Strassen's or the three-product scheme, as its Plan says.
void run_scheme(const Job& job, const Plan& plan, const Subproblem& product, Byte* scratch,
                Executor& executor);

// Whether the operands' magnitudes are even enough for such a scheme to stay accurate.
bool is_safe_for_fast_math(const Job& job, const Plan& plan, const Subproblem& product,
                           Byte* scratch, Executor& executor);

// One product by weights that quantise A.
void run_quantized(const Job& job, const Plan& plan, const Subproblem& product, Byte* scratch,
                   Executor& executor);

// All the tasks of a Plan that is `on_matrix_unit`.
void run_on_matrix_unit(const Job& job, const Plan& plan, Byte* scratch, Executor& executor);

// Runs body(task, worker) for every task.
template <class Body>
void for_each_task(Executor& executor, int workers, Index tasks, const Body& body) {
  if (tasks == 1) return body(0, 0);
  executor.run(
      static_cast<int>(min<Index>(workers, tasks)), tasks,
      [](const void* context, Index task, int worker) {
        (*static_cast<const Body*>(context))(task, worker);
      },
      &body);
}

// The same, in the order that `alternates` asks for.
template <class Body>
void for_each_task(Executor& executor, const Schedule& s, Index tasks, const Body& body) {
  if (!s.alternates || !executor.reverse_next_pass())
    return for_each_task(executor, s.workers, tasks, body);
  const Index runs = min<Index>(s.workers, tasks);
  for_each_task(executor, s.workers, tasks, [&](Index task, int worker) {
    const Index run = task * runs / tasks;
    body(ceil_div(tasks * run, runs) + ceil_div(tasks * (run + 1), runs) - 1 - task, worker);
  });
}

// Runs body(group, piece, worker) for every piece of every group's shared area. Empty tasks fill
// up each group's run, so that its pieces begin on its own workers.
template <class Body>
void for_each_shared_piece(Executor& executor, const Schedule& s, Index pieces, const Body& body) {
  const Index run = s.groups == 1 ? pieces : max(pieces, s.workers_per_group());
  for_each_task(executor, s.workers, s.groups * run, [&](Index task, int worker) {
    if (task % run < pieces) body(task / run, task % run, worker);
  });
}

inline Byte* worker_scratch(const Plan& plan, Byte* scratch, int worker) {
  return scratch + plan.worker_offset(worker);
}

// Bring blocks of A and B, prepacked ones too, into the form that the family's kernels read.
void pack_lhs_block(const Job& job, const Matrix& a, Span rows, Span depth, Byte* target,
                    Index target_row);
// The same for the columns of B, as the dot form reads them.
void pack_rhs_columns(const Job& job, const Matrix& b, Span cols, Span depth, Byte* target,
                      Index target_col);
void pack_rhs_block(const Job& job, const Matrix& b, Span depth, Span cols, const Panels& target);
// A in such panels, as a matrix unit reads it.
void pack_lhs_columns(const Job& job, const Matrix& a, Span rows, Span depth, const Panels& target);

// Tells a run that starts at depth `k` of a quantised panel where its scales are.
void locate_scales(const Packed& packed, Index k, TileRun& run);

}  // namespace gemmkit
